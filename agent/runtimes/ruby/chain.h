#pragma once

#include <vector>

#include "agent/runtimes/ruby/frames.h"
#include "agent/unwind/host_walk.h"

namespace brazier {

// A fiber's Ruby frames, from the kernel or read here.
struct RubyChain {
  struct Frame {
    bz_frame pushed;
    uint64_t within = 0;  // as BZ_RB_WITHIN

    bool entered() const { return (pushed.second & BZ_RB_ENTERED) != 0; }
  };

  std::vector<Frame> frames;  // innermost first
  uint64_t on_stack = 0;      // an address on the native stack that goes with them, or 0
  bool collecting = false;
  bz_heap_tag end = BZ_HEAP_TORN;
};

// Frames at these addresses stand for what has no code.
constexpr uint64_t kUnknownRubyCode = 8, kRubyCollector = 16;

}  // namespace brazier

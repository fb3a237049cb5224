// What an interpreter held at a sample. That may vouch for frames which are read from the heap
// afterwards.
#pragma once

#include <vector>

#include "agent/runtimes/sampled_thread.h"

namespace brazier {

// The state of the host's walk at the native frame with this stack pointer. Null if the kernel
// stepped that one.
const bz_walk* StateAt(const SampledThread& thread, uint64_t sp);

// The words of the native frames that have the stack from `start` to `end`. Those of their callees
// may be left from other calls. The thread must have a copy of its stack.
struct Traces {
  Traces(const SampledThread& thread, uint64_t start, uint64_t end);

  bool Holds(uint64_t word) const;

  std::vector<uint64_t> registers;  // in the innermost of the frames, as far as they are known
  std::vector<uint64_t> all;        // with that part of the stack, sorted
};

}  // namespace brazier

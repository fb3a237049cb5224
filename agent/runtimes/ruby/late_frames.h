// Ruby frames for a sample that has only a copy of the native stack.
//
// They can only be read afterwards. If the thread has not run meanwhile, they are the sample's.
// Otherwise the innermost frame is kept at which the interpreter pointed in the sample, both by its
// address and into its bytecode, and that frame's callers. Nothing shows that these were its
// callers then too, so such a stack is marked. Compiled code points into no bytecode.
#pragma once

#include <optional>

#include "agent/runtimes/ruby/calls.h"
#include "agent/runtimes/ruby/step.h"
#include "agent/runtimes/traces.h"

static inline __u32 bz_rb_recall(bz_env*, bz_rb*, __u64) { return 0; }
static inline void bz_rb_remember(bz_env*, bz_rb*, __u64, __u32) {}

namespace brazier {

class LateRubyFrames {
 public:
  LateRubyFrames(ProcessHandle& process, const bz_rb_settings& ruby)
      : process_(process), ruby_(ruby) {}

  // For a finished native walk. `exact` says that they are surely the sample's.
  std::optional<RubyChain> Find(absl::Span<const bz_frame> native,
                                absl::Span<const RubyCalls::Call> calls, bool whole, bool& exact);

 private:
  struct Reading {
    RubyChain chain;
    struct Place {
      uint64_t address, code, pc;
    };
    std::vector<Place> places;  // of each frame
  };

  uint64_t ContextAmong(const Traces& traces);
  Reading Read(uint64_t context);
  bool IsVouchedFor(const Reading::Place& place, const Traces& traces);
  std::optional<size_t> FindVouchedFor(const Reading& reading, const Traces& traces,
                                       size_t calls_beyond, bool whole);

  ProcessHandle& process_;
  const bz_rb_settings& ruby_;
  bz_rb state_{};
  NameCache::Table<uint64_t, int> contexts_{process_.cache()};  // the last, by thread id
};

}  // namespace brazier

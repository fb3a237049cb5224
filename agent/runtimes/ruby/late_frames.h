// Ruby frames that are read after the sample. That vouches for one at which the interpreter
// pointed, both by its address and into its bytecode. Compiled code points into no bytecode.
#pragma once

#include <optional>

#include "agent/runtimes/late_reader.h"
#include "agent/runtimes/ruby/calls.h"
#include "agent/runtimes/ruby/step.h"
#include "agent/runtimes/traces.h"

static inline __u32 bz_rb_recall(bz_env*, bz_rb*, __u64) { return 0; }
static inline void bz_rb_remember(bz_env*, bz_rb*, __u64, __u32) {}

namespace brazier {

class LateRubyFrames : LateReader<RubyChain> {
 public:
  LateRubyFrames(ProcessHandle& process, const bz_rb_settings& ruby)
      : LateReader({.readings = 3}), process_(process), ruby_(ruby) {}

  // For a finished native walk. `exact` says that they are surely the sample's.
  std::optional<RubyChain> Find(absl::Span<const bz_frame> native,
                                absl::Span<const RubyCalls::Call> calls, bool whole, bool& exact);

 private:
  struct Place {
    uint64_t address, code, pc;
  };

  RubyChain Read() override;
  std::optional<RubyChain> ReadSleeper() override;
  bool CutToSample(RubyChain& chain, size_t call) override;
  bool IsSame(const RubyChain::Frame& a, const RubyChain::Frame& b) const override;

  uint64_t ContextAmong(const Traces& traces);
  RubyChain ReadContext(uint64_t context);
  bool IsVouchedFor(const Place& place, const Traces& traces);

  ProcessHandle& process_;
  const bz_rb_settings& ruby_;
  bz_rb state_{};
  // Of the sample in hand.
  absl::Span<const bz_frame> native_;
  absl::Span<const RubyCalls::Call> calls_;
  bool whole_ = false;
  std::vector<Traces> traces_;  // of each call, once they are needed
  uint64_t context_ = 0;
  std::vector<Place> places_;                                   // of each frame that was last read
  NameCache::Table<uint64_t, int> contexts_{process_.cache()};  // the last, by thread id
};

}  // namespace brazier

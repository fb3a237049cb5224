// Perl frames that are read after the sample. The loop and the functions of ops often have the
// running op in a register, and the sample then vouches for the code that the op is part of.
#pragma once

#include <vector>

#include "agent/runtimes/late_reader.h"
#include "agent/runtimes/perl/calls.h"
#include "agent/runtimes/perl/reader.h"

namespace brazier {

struct PerlChain {
  struct Frame : bz_pl_frame {
    bz_frame pushed;  // as the kernel would; only its kind and entry until it is identified
  };

  std::vector<Frame> frames;  // innermost first
  bz_heap_tag end = BZ_HEAP_TORN;
};

class LatePerlFrames : LateReader<PerlChain> {
 public:
  // `code` is the interpreter's, where it is loaded.
  LatePerlFrames(ProcessHandle& process, const bz_pl_settings& settings, PerlCalls& placement,
                 SymbolPlace code)
      : LateReader({.readings = 3}),
        process_(process),
        settings_(settings),
        placement_(placement),
        code_(code) {}

  // The frames as the kernel pushes them, with no kind, or none. `exact` says that they are surely
  // the sample's. `whole` says that there are no more calls.
  std::vector<bz_frame> Find(PerlCalls::Frames native, absl::Span<const PerlCalls::Call> calls,
                             bool whole, bool& exact);

 private:
  // What is kept only for the sample in hand.
  struct Sample {
    PerlCalls::Frames native;
    absl::Span<const PerlCalls::Call> calls;
    bool whole;
    PerlReader reader;
    uint64_t interpreter = 0;
  };

  PerlChain Read() override;
  bool CutToSample(PerlChain& chain, size_t call) override;
  bool Identify(PerlChain& chain) override;
  bool IsSame(const PerlChain::Frame& a, const PerlChain::Frame& b) const override {
    return a.kind == b.kind && a.code == b.code;
  }

  std::vector<uint64_t> RegistersOf(size_t first, size_t last) const;
  uint64_t FindInterpreter();
  uint64_t RootOf(uint64_t op);
  bool IdentifyFrame(PerlChain::Frame& frame);

  ProcessHandle& process_;
  const bz_pl_settings& settings_;
  PerlCalls& placement_;
  const SymbolPlace code_;
  Sample* sample_ = nullptr;
  PerlReader::Places places_{process_.cache()};
};

}  // namespace brazier

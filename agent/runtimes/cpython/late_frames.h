// Python frames that are read after the sample. A call of the interpreter keeps pointers to its
// current frame and into that one's code in registers, which the walk restores. The sample vouches
// for a frame if it has both.
#pragma once

#include "agent/runtimes/cpython/chain.h"
#include "agent/runtimes/late_reader.h"
#include "agent/runtimes/placement.h"
#include "agent/runtimes/traces.h"

namespace brazier {

// Stands for the frames of a call of the interpreter that are not known. No code is there.
constexpr uint64_t kUnknownPythonCode = 8;

class LatePythonFrames : LateReader<PythonChain> {
 public:
  LatePythonFrames(ProcessHandle& process, const bz_py_settings& python, HeapPlacement& placement)
      : LateReader({.seeks_depth = true}),
        process_(process),
        python_(python),
        placement_(placement),
        reader_(process, python) {}

  // The frames for a finished native walk, if any could be read. `exact` says that
  // they are surely the sample's.
  std::optional<PythonChain> Find(absl::Span<const bz_frame> frames, uint8_t stop, bool& exact);

 private:
  using Call = HeapPlacement::Call;

  PythonChain Read() override;
  bool CutToSample(PythonChain& chain, size_t call) override;
  bool Identify(PythonChain& chain) override { return reader_.Stamp(chain); }
  bool IsSame(const PythonChain::Frame& a, const PythonChain::Frame& b) const override {
    return a.address == b.address && a.code == b.code;
  }

  bool IsVouchedFor(const PythonChain::Frame& frame, const Traces& traces);
  bool Fits(const PythonChain& chain, size_t first, absl::Span<const Call> calls) const;

  ProcessHandle& process_;
  const bz_py_settings& python_;
  HeapPlacement& placement_;
  PythonChainReader reader_;
  absl::Span<const Call> calls_;                                       // of the sample in hand
  bool whole_ = false;                                                 // there are no more
  NameCache::Table<uint64_t, int> thread_pointers_{process_.cache()};  // guesses, by thread id
};

}  // namespace brazier

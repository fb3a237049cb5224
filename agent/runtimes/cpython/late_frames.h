// Python frames for a sample that has only a copy of the native stack.
//
// They are on the heap, so they can only be read afterwards. If the thread has not run meanwhile,
// they are the sample's. Otherwise the sample must vouch for them: a call of the interpreter keeps
// pointers to its current frame and into that one's code in registers, which the walk restores. The
// innermost frame for which the sample has both is kept, with its callers. Nothing in the sample
// shows that these were its callers then too, so such a stack is marked.
#pragma once

#include "agent/runtimes/cpython/chain.h"
#include "agent/runtimes/placement.h"
#include "agent/runtimes/traces.h"

namespace brazier {

// Stands for the frames of a call of the interpreter that are not known. No code is there.
constexpr uint64_t kUnknownPythonCode = 8;

class LatePythonFrames {
 public:
  LatePythonFrames(ProcessHandle& process, const bz_py_settings& python, HeapPlacement& placement)
      : process_(process), python_(python), placement_(placement), reader_(process, python) {}

  // The frames for a finished native walk, if any could be read. `exact` says that
  // they are surely the sample's.
  std::optional<PythonChain> Find(absl::Span<const bz_frame> frames, uint8_t stop, bool& exact);

 private:
  // A call of the interpreter, and the part of the stack that is its own.
  struct Call {
    uint64_t start, end;

    bool Holds(uint64_t address) const { return address >= start && address < end; }
  };

  std::vector<Call> FindCalls(absl::Span<const bz_frame> native);
  PythonChain Read(const SampledThread& thread);
  bool IsVouchedFor(const PythonChain::Frame& frame, const Traces& traces);
  bool Fits(const PythonChain& chain, size_t first, absl::Span<const Call> calls, bool whole) const;
  std::optional<size_t> CutToSample(const SampledThread& thread, absl::Span<const Call> calls,
                                    bool whole, PythonChain& chain);

  ProcessHandle& process_;
  const bz_py_settings& python_;
  HeapPlacement& placement_;
  PythonChainReader reader_;
  NameCache::Table<uint64_t, int> thread_pointers_{process_.cache()};  // guesses, by thread id
};

}  // namespace brazier

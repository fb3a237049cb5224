#include "agent/runtimes/cpython/late_frames.h"

#include <algorithm>

namespace brazier {
namespace {

constexpr uint64_t kLongestCall = 10;  // bytes of bytecode, with the instruction's cache

}  // namespace

PythonChain LatePythonFrames::Read() {
  const SampledThread& thread = process_.thread();
  const auto read = [&](uint64_t pointer) {
    return reader_.Read(pointer, thread.tid, thread.start.max_depth);
  };
  if (thread.stack->thread_pointer != 0) return read(thread.stack->thread_pointer);
  // A wrong guess gives frames that the sample does not vouch for.
  const uint64_t* guess = thread_pointers_.Find(thread.tid);
  if (guess == nullptr) {
    guess = &thread_pointers_.Insert(thread.tid,
                                     reader_.GuessThreadPointer(thread.start.regs[BZ_REG_SP]));
  }
  PythonChain chain = read(*guess);
  if (chain.frames.empty()) thread_pointers_.Erase(thread.tid);
  return chain;
}

bool LatePythonFrames::IsVouchedFor(const PythonChain::Frame& frame, const Traces& traces) {
  if (frame.code == 0 || !traces.Holds(frame.address)) return false;
  // Before 3.11 the bytecode is apart from the code object, and the interpreter keeps the latter.
  if (python_.minor < 11) return traces.Holds(frame.code);
  // Since then, one call runs many frames, and its part of the stack may point into past ones'
  // code. So a pointer that was spilled there counts only if the frame is still at that
  // instruction.
  const uint64_t place = frame.bytecode + frame.place;
  const auto spilled = std::ranges::lower_bound(traces.all, place);
  if (spilled != traces.all.end() && *spilled - place <= kLongestCall) return true;
  const uint64_t units = process_.memory().Get(frame.code + python_.at.bytes_size);
  return std::ranges::any_of(traces.registers,
                             [&](uint64_t word) { return word - frame.bytecode <= 2 * units; });
}

// Whether the frames from `first` outwards ran in these calls. Unless the native walk is whole,
// there may be frames beyond them.
bool LatePythonFrames::Fits(const PythonChain& chain, size_t first,
                            absl::Span<const Call> calls) const {
  for (const PythonChain::Frame& frame : absl::MakeSpan(chain.frames).subspan(first)) {
    if (calls.empty()) return !whole_;
    if (python_.minor >= 11 && frame.entry == 0) continue;
    if (python_.minor >= 11 && !calls.front().Holds(frame.entry)) return false;
    calls.remove_prefix(1);
  }
  return calls.empty() || chain.end == BZ_HEAP_CUT || chain.several;
}

bool LatePythonFrames::CutToSample(PythonChain& chain, size_t call) {
  const Traces traces(process_.thread(), calls_[call].start, calls_[call].end);
  for (size_t i = 0; i < chain.frames.size(); ++i) {
    if (!IsVouchedFor(chain.frames[i], traces) || !Fits(chain, i, calls_.subspan(call))) continue;
    chain.frames.erase(chain.frames.begin(), chain.frames.begin() + static_cast<ptrdiff_t>(i));
    chain.frames.front().place = BZ_PY_NO_PLACE;
    return true;
  }
  return false;
}

std::optional<PythonChain> LatePythonFrames::Find(absl::Span<const bz_frame> frames, uint8_t stop,
                                                  bool& exact) {
  calls_ = placement_.FindCalls(frames);
  whole_ = stop == BZ_STOP_ROOT;
  std::optional<LateChain<PythonChain>> late = ReadLate(process_.thread(), calls_.size());
  if (!late) return std::nullopt;
  exact = late->exact;
  std::vector<PythonChain::Frame>& found = late->chain.frames;
  for (size_t i = late->unknown_calls; i-- > 0;) {
    found.insert(found.begin(), PythonChain::Frame{{kUnknownPythonCode,
                                                    python_.minor >= 11 ? calls_[i].start : 0}});
  }
  return std::move(late->chain);
}

}  // namespace brazier

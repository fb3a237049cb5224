#include "agent/runtimes/cpython/late_frames.h"

#include <algorithm>

namespace brazier {
namespace {

constexpr uint64_t kLongestCall = 10;  // bytes of bytecode, with the instruction's cache

// The thread runs on while it is read, and a brief function is there for only some of the time.
constexpr int kReadings = 4;

bool EndsWith(const PythonChain& chain, const PythonChain& outer) {
  const auto same = [](const PythonChain::Frame& a, const PythonChain::Frame& b) {
    return a.address == b.address && a.code == b.code;
  };
  return !std::ranges::search(chain.frames, outer.frames, same).empty();
}

}  // namespace

std::vector<LatePythonFrames::Call> LatePythonFrames::FindCalls(absl::Span<const bz_frame> native) {
  placement_.LearnCallers(native);
  std::vector<Call> calls;
  for (size_t i = 0; i < native.size(); ++i) {
    if (!placement_.IsInterpreter(native, i)) continue;
    calls.push_back({native[i].second, HeapPlacement::EndOf(native, i)});
  }
  return calls;
}

PythonChain LatePythonFrames::Read(const SampledThread& thread) {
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

// Whether the frames from `first` outwards ran in these calls. Unless the native walk is `whole`,
// there may be frames beyond them.
bool LatePythonFrames::Fits(const PythonChain& chain, size_t first, absl::Span<const Call> calls,
                            bool whole) const {
  for (const PythonChain::Frame& frame : absl::MakeSpan(chain.frames).subspan(first)) {
    if (calls.empty()) return !whole;
    if (python_.minor >= 11 && frame.entry == 0) continue;
    if (python_.minor >= 11 && !calls.front().Holds(frame.entry)) return false;
    calls.remove_prefix(1);
  }
  return calls.empty() || chain.end == BZ_HEAP_CUT || chain.several;
}

// Drops the frames inside the innermost one that the sample vouches for. Gives that one's call.
std::optional<size_t> LatePythonFrames::CutToSample(const SampledThread& thread,
                                                    absl::Span<const Call> calls, bool whole,
                                                    PythonChain& chain) {
  for (size_t call = 0; call < calls.size(); ++call) {
    const Traces traces(thread, calls[call].start, calls[call].end);
    for (size_t i = 0; i < chain.frames.size(); ++i) {
      if (!IsVouchedFor(chain.frames[i], traces) || !Fits(chain, i, calls.subspan(call), whole)) {
        continue;
      }
      chain.frames.erase(chain.frames.begin(), chain.frames.begin() + static_cast<ptrdiff_t>(i));
      chain.frames.front().place = BZ_PY_NO_PLACE;
      return call;
    }
  }
  return std::nullopt;
}

std::optional<PythonChain> LatePythonFrames::Find(absl::Span<const bz_frame> frames, uint8_t stop,
                                                  bool& exact) {
  const SampledThread& thread = process_.thread();
  const std::vector<Call> calls = FindCalls(frames);
  if (calls.empty() && !thread.was_waiting()) return std::nullopt;
  PythonChain next = Read(thread);
  exact = thread.was_waiting() && reader_.Stamp(next) && thread.HasNotRun();
  if (exact) return next;
  std::optional<PythonChain> best;
  size_t depth = 0;  // of the frames in `best` that are known
  for (int reading = 0; reading < kReadings; ++reading) {
    PythonChain chain = next;
    const size_t read = chain.frames.size();
    const auto call = chain.end != BZ_HEAP_TORN
                          ? CutToSample(thread, calls, stop == BZ_STOP_ROOT, chain)
                          : std::nullopt;
    const bool better = call && chain.frames.size() > depth && reader_.Stamp(chain);
    const PythonChain last = std::exchange(next, Read(thread));
    if (better && EndsWith(next, chain)) {  // a second reading must agree
      depth = chain.frames.size();
      for (size_t i = *call; i-- > 0;)
        chain.frames.insert(
            chain.frames.begin(),
            PythonChain::Frame{{kUnknownPythonCode, python_.minor >= 11 ? calls[i].start : 0}});
      best = std::move(chain);
      if (*call == 0 && depth == read) break;
    }
    if (next.frames.size() == read && EndsWith(next, last)) break;  // it has not moved
  }
  return best;
}

}  // namespace brazier

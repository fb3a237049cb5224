// Frames from the heap, for a sample that has only a copy of the native stack.
//
// They can only be read afterwards. If the thread has not run meanwhile, they are the sample's.
// Otherwise the sample must vouch for them, by what a call of the interpreter held (traces.h). The
// innermost frame that it vouches for is kept, with its callers. Nothing shows that those were its
// callers then too, so such a stack is marked.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "agent/runtimes/sampled_thread.h"
#include "agent/unwind/heap_frames.h"

namespace brazier {

template <typename Chain>
struct LateChain {
  Chain chain;
  size_t unknown_calls = 0;  // of the interpreter, from the innermost: their frames are missing
  bool exact = false;        // it is surely the sample's
};

// Call it once a chain that is not exact has been placed.
inline void MarkReadLate(uint8_t& stop) {
  if (stop == BZ_STOP_ROOT) stop = BZ_STOP_READ_LATE;
}

// A runtime derives from it. A `Chain` has `frames`, innermost first, and a bz_heap_tag `end`.
template <typename Chain>
class LateReader {
 public:
  struct Policy {
    // The thread runs on while it is read, and a brief function is there for only some of the time.
    int readings = 4;
    bool confirms = true;  // the next reading must have the frames that are kept
    // It reads on for more frames of one call, until the thread is found not to have moved.
    bool seeks_depth = false;
  };

  explicit LateReader(Policy policy) : policy_(policy) {}
  virtual ~LateReader() = default;

  // For a finished native walk with this many calls of the interpreter.
  std::optional<LateChain<Chain>> ReadLate(const SampledThread& thread, size_t calls) {
    if (thread.was_waiting()) {
      std::optional<Chain> chain = ReadSleeper();
      if (chain && Identify(*chain) && thread.HasNotRun()) return {{*std::move(chain), 0, true}};
    }
    std::optional<LateChain<Chain>> best;
    std::optional<Chain> next;
    for (int reading = 0; reading < policy_.readings && calls > 0; ++reading) {
      const Chain whole = next ? *std::exchange(next, std::nullopt) : Read();
      Chain chain = whole;
      size_t call = whole.end != BZ_HEAP_TORN ? 0 : calls;
      while (call < calls && !CutToSample(chain, call)) ++call;
      const bool is_deeper = !best || chain.frames.size() > best->chain.frames.size();
      const bool better = call < calls && (is_deeper || !policy_.confirms) && Identify(chain);
      if (policy_.confirms) next = Read();
      if (better && (!next || Holds(*next, chain))) {
        if (!policy_.seeks_depth || (call == 0 && chain.frames.size() == whole.frames.size()))
          calls = call;
        best = {std::move(chain), call};
      }
      if (policy_.seeks_depth && next && next->frames.size() == whole.frames.size() &&
          Holds(*next, whole))
        break;
    }
    return best;
  }

 protected:
  using Link = typename decltype(Chain::frames)::value_type;

  // The thread's frames as they are now.
  virtual Chain Read() = 0;

  // The same, if it can tell without the sample's help which thread's they are.
  virtual std::optional<Chain> ReadSleeper() { return Read(); }

  // Cuts the chain that was last read down to what this call, from the innermost, was running.
  // False, with no change, unless the sample vouches for a frame there.
  virtual bool CutToSample(Chain& chain, size_t call) = 0;

  // Adds what is too costly to read for frames that are not kept. False if that is gone.
  virtual bool Identify(Chain&) { return true; }

  // Whether two readings' frames are one call, wherever in its code that is.
  virtual bool IsSame(const Link&, const Link&) const = 0;

 private:
  bool Holds(const Chain& chain, const Chain& part) const {
    const auto same = [this](const Link& a, const Link& b) { return IsSame(a, b); };
    return !std::ranges::search(chain.frames, part.frames, same).empty();
  }

  const Policy policy_;
};

}  // namespace brazier

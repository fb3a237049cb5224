// Puts Perl's frames in the place of the calls of the interpreter's loop that ran them.
//
// No frame says where its call is, only what would have made one. So the two are paired by their
// order, and by what has called the loop.
#pragma once

#include <vector>

#include "agent/runtimes/perl/build.h"

namespace brazier {

inline bz_pl_entry EntryOf(const bz_frame& frame) {
  return static_cast<bz_pl_entry>(frame.second >> BZ_PL_ENTRY_SHIFT & 3);
}

inline bz_pl_kind KindOf(const bz_frame& frame) {
  return static_cast<bz_pl_kind>(frame.second >> BZ_PL_KIND_SHIFT & 7);
}

class PerlCalls {
 public:
  using Frames = absl::Span<const bz_frame>;  // innermost first

  // The native frames of one call. An eval may start a second loop, which carries the first one on.
  struct Call {
    size_t inner, outer;
    bz_pl_entry entry;
  };

  PerlCalls(const PerlBuild::Places& places, uint64_t bias) : places_(places), bias_(bias) {}

  // Innermost first. Valid until the next call.
  const std::vector<Call>& Find(Frames native);

  // Whether all of a chain is running, in just these calls.
  bool Fits(Frames perl, absl::Span<const Call> calls);

  // Merges a chain into the frames that Find was last given. It marks a stack that lacks some.
  void Place(Frames perl, bz_heap_tag end, std::vector<bz_frame>& frames, uint8_t& stop);

 private:
  // Besides the index of the call that a frame begins.
  enum : int { kWithCaller = -1, kNotRunning = -2, kBeyond = -3 };

  bool IsIn(const bz_frame& frame, absl::Span<const SymbolPlace> places) const;
  bool IsCarriedOn(Frames native, size_t inner, size_t outer) const;
  size_t Pair(Frames perl, absl::Span<const Call> calls, bool from_root);

  const PerlBuild::Places& places_;
  const uint64_t bias_;
  std::vector<Call> calls_;
  std::vector<int> pairs_;  // for each frame
  std::vector<bz_frame> merged_;
};

}  // namespace brazier

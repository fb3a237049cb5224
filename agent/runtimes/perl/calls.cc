#include "agent/runtimes/perl/calls.h"

#include <algorithm>

namespace brazier {
namespace {

constexpr uint64_t kJumpBufferBytes = 200;  // at least

// A call that ends such a block returns to no op either, though no loop was called for it.
bool MayBeLastCall(PerlCalls::Frames perl, size_t index) {
  if (EntryOf(perl[index]) != BZ_PL_CALLED || index + 1 == perl.size()) return false;
  const bz_pl_kind caller = KindOf(perl[index + 1]);
  return caller == BZ_PL_SORT_BLOCK || caller == BZ_PL_PATTERN_BLOCK;
}

size_t SureEntries(PerlCalls::Frames perl, size_t end) {
  size_t count = 0;
  for (size_t i = 0; i < end; ++i)
    count += EntryOf(perl[i]) != BZ_PL_NO_ENTRY && !MayBeLastCall(perl, i) ? 1 : 0;
  return count;
}

}  // namespace

bool PerlCalls::IsIn(const bz_frame& frame, absl::Span<const SymbolPlace> places) const {
  return frame.kind == BZ_STEPPER_NATIVE && std::ranges::any_of(places, [&](SymbolPlace place) {
           return frame.first - bias_ - place.address < place.size;
         });
}

// That is done by `docatch`, which has no symbol in a stripped build. An op's function calls it, or
// jumps to it, and it has a jump buffer.
bool PerlCalls::IsCarriedOn(Frames native, size_t inner, size_t outer) const {
  if (outer - inner != 2 && outer - inner != 3) return false;
  const bz_frame &between = native[inner + 1], &caller = native[inner + 2];
  return IsIn(between, {places_.code}) && !IsIn(between, places_.callers) &&
         IsIn(caller, {places_.code}) && caller.second - between.second >= kJumpBufferBytes;
}

const std::vector<PerlCalls::Call>& PerlCalls::Find(Frames native) {
  calls_.clear();
  for (size_t i = 0; i < native.size(); ++i) {
    if (!IsIn(native[i], places_.loops)) continue;
    if (calls_.empty() || !IsCarriedOn(native, calls_.back().outer, i)) calls_.push_back({i});
    Call& call = calls_.back();
    call.outer = i;
    const Frames callers = native.subspan(i + 1, 2);
    const auto runs = [&](const bz_frame& frame) { return IsIn(frame, {places_.run}); };
    call.entry = !callers.empty() && IsIn(callers[0], places_.callers) ? BZ_PL_CALLED
                 : std::ranges::any_of(callers, runs)                  ? BZ_PL_RUN
                                                                       : BZ_PL_REPEATED;
  }
  return calls_;
}

// A frame is on the chain before its call begins and after that ends, and a sort's between its
// comparisons. So only from the root is the pairing sure. Gives the number of calls that are left.
size_t PerlCalls::Pair(Frames perl, absl::Span<const Call> calls, bool from_root) {
  pairs_.assign(perl.size(), kWithCaller);
  size_t left = calls.size();
  for (size_t turn = 0; turn < perl.size(); ++turn) {
    const size_t index = from_root ? perl.size() - 1 - turn : turn;
    const bz_pl_entry entry = EntryOf(perl[index]);
    if (entry == BZ_PL_NO_ENTRY) continue;
    const size_t next = from_root ? left - 1 : calls.size() - left;
    const bz_pl_entry offered = left != 0 ? calls[next].entry : BZ_PL_NO_ENTRY;
    if (MayBeLastCall(perl, index) &&
        (!from_root || offered != BZ_PL_CALLED || left <= SureEntries(perl, index)))
      continue;
    // A copy of call_sv that the compiler has made has no symbol, so that one takes either.
    if (offered == entry || (entry == BZ_PL_CALLED && offered == BZ_PL_REPEATED)) {
      pairs_[index] = static_cast<int>(next);
      --left;
    } else {
      pairs_[index] = from_root || left != 0 || entry == BZ_PL_RUN ? kNotRunning : kBeyond;
    }
  }
  return left;
}

bool PerlCalls::Fits(Frames perl, absl::Span<const Call> calls) {
  // There is no main program in a thread or a BEGIN block, or where Perl is embedded.
  return Pair(perl, calls, true) == 0 &&
         std::find(pairs_.begin(), pairs_.end() - 1, kNotRunning) == pairs_.end() - 1 &&
         (pairs_.back() != kNotRunning || (perl.size() > 1 && pairs_.end()[-2] != kWithCaller));
}

void PerlCalls::Place(Frames perl, bz_heap_tag end, std::vector<bz_frame>& frames, uint8_t& stop) {
  const Frames native = frames;
  const bool from_root = stop == BZ_STOP_ROOT && end == BZ_HEAP_END;
  const size_t left = Pair(perl, calls_, from_root);
  merged_.clear();
  size_t next = 0, first = 0;  // the first native frame, and Perl's, that is not merged yet
  const auto merge = [&](size_t place, size_t after) {
    merged_.insert(merged_.end(), native.begin() + next, native.begin() + place);
    merged_.insert(merged_.end(), perl.begin() + first, perl.begin() + after);
    next = place;
    first = after;
  };
  bool fits = !from_root || (left <= 1 && left < calls_.size());
  for (size_t i = 0; i < perl.size(); ++i) {
    if (pairs_[i] >= 0) {
      merge(calls_[pairs_[i]].inner, i + 1);
      next = calls_[pairs_[i]].outer + 1;
    } else if (pairs_[i] == kBeyond) {
      merge(native.size(), i + 1);
    } else if (pairs_[i] == kNotRunning && first == i) {
      ++first;
    } else if (pairs_[i] == kNotRunning) {
      fits &= !from_root;
    }
  }
  if (!fits) {
    stop = BZ_STOP_FRAMES_ON_HEAP;
    return;
  }
  // The chain ends within a call, or the native walk does.
  if (first < perl.size())
    merge(left != 0 && !from_root ? calls_[calls_.size() - left].inner : native.size(),
          perl.size());
  if (end != BZ_HEAP_CUT || merged_.empty()) merge(native.size(), first);
  if (end != BZ_HEAP_END) stop = end == BZ_HEAP_CUT ? BZ_STOP_TOO_DEEP : BZ_STOP_FRAMES_ON_HEAP;
  frames.swap(merged_);
}

}  // namespace brazier

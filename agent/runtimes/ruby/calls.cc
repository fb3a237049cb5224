#include "agent/runtimes/ruby/calls.h"

#include <algorithm>

#include "agent/runtimes/generated_code.h"
#include "agent/runtimes/placement.h"

namespace brazier {

bool RubyCalls::IsIn(const bz_frame& frame, SymbolPlace place) const {
  return frame.kind == BZ_STEPPER_NATIVE && frame.first - bias_ - place.address < place.size;
}

bool RubyCalls::IsGenerated(const bz_frame& frame) const {
  return frame.kind == BZ_STEPPER_NATIVE && Covers(generated_, frame.first);
}

const std::vector<RubyCalls::Call>& RubyCalls::Find(absl::Span<const bz_frame> native) {
  calls_.clear();
  for (size_t i = 0; i < native.size(); ++i) {
    if (!IsIn(native[i], places_.entry)) continue;
    const size_t least = calls_.empty() ? 0 : calls_.back().outer + 1;
    size_t inner = i;
    const auto take = [&](const auto& is_wanted) {
      // A helper that the compiler has not inlined may lie between.
      for (size_t at = inner; at-- > least && inner - at <= 2;) {
        if (is_wanted(native[at])) inner = at;
        if (inner == at || !IsIn(native[at], places_.code)) break;
      }
    };
    take([&](const bz_frame& frame) { return IsIn(frame, places_.loop); });
    take([&](const bz_frame& frame) { return IsGenerated(frame); });
    while (inner > least && IsGenerated(native[inner - 1])) --inner;  // ZJIT's code calls itself
    calls_.push_back({inner, i});
  }
  return calls_;
}

// `merged_` has the native frames inside Ruby's innermost. The mark goes outside all of the
// collector's and, if none has a name, innermost: the others are those of what was allocating.
void RubyCalls::MarkCollector(uint8_t kind) {
  const auto outermost = std::find_if(merged_.rbegin(), merged_.rend(), [&](const bz_frame& frame) {
    return std::ranges::any_of(collector_, [&](SymbolPlace place) { return IsIn(frame, place); });
  });
  merged_.insert(outermost.base(), {kRubyCollector, kind, 0});
}

bool RubyCalls::Place(const RubyChain& chain, uint8_t kind, std::vector<bz_frame>& frames,
                      uint8_t& stop) {
  const absl::Span<const bz_frame> native = frames;
  absl::Span<const RubyChain::Frame> ruby = chain.frames;
  absl::Span<const Call> calls = calls_;
  const size_t holder = HeapPlacement::FindHolder(native, chain.on_stack);
  // A thread takes another fiber's context just before its stack.
  bool fits = stop != BZ_STOP_ROOT || holder < native.size();
  if (fits && stop == BZ_STOP_ROOT && chain.end == BZ_HEAP_END) {
    // The innermost frame is pushed before its call begins, and popped before that ends.
    const size_t entered = std::ranges::count_if(ruby, &RubyChain::Frame::entered);
    if (entered == calls.size() + 1 && ruby.front().entered()) {
      ruby.remove_prefix(1);
    } else if (entered + 1 == calls.size()) {
      calls.remove_prefix(1);
    } else {
      fits = entered == calls.size();
    }
  }
  if (!fits) {
    if (!calls.empty()) stop = BZ_STOP_FRAMES_ON_HEAP;
    return false;
  }

  merged_.clear();
  size_t next = 0;  // the first native frame that is not merged yet
  const auto move_to = [&](size_t place) {
    merged_.insert(merged_.end(), native.begin() + next, native.begin() + place);
    next = place;
  };
  for (bool starts_run = true; const RubyChain::Frame& frame : ruby) {
    const bool first = &frame == ruby.begin();
    if (starts_run && !calls.empty()) {
      move_to(calls.front().inner);
      next = calls.front().outer + 1;
      calls.remove_prefix(1);
    } else if (starts_run && (first || stop != BZ_STOP_ROOT)) {
      // Methods in C that no interpreter has called, or frames beyond the end of the native walk.
      move_to(stop == BZ_STOP_ROOT ? holder : native.size());
    }
    if (first && chain.collecting) MarkCollector(kind);
    merged_.push_back({frame.pushed.first, kind, frame.pushed.second & ~uint64_t{BZ_RB_ENTERED}});
    starts_run = frame.entered();
  }
  if (chain.end != BZ_HEAP_CUT || merged_.empty()) move_to(native.size());
  if (chain.end != BZ_HEAP_END)
    stop = chain.end == BZ_HEAP_CUT ? BZ_STOP_TOO_DEEP : BZ_STOP_FRAMES_ON_HEAP;
  frames.swap(merged_);
  return true;
}

}  // namespace brazier

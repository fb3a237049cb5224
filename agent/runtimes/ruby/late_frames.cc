#include "agent/runtimes/ruby/late_frames.h"

#include <algorithm>

#include "agent/runtimes/placement.h"

namespace brazier {
namespace {

constexpr size_t kMaxTriedWords = 128;

}  // namespace

RubyChain LateRubyFrames::ReadContext(uint64_t context) {
  process_.memory().Forget();
  bz_env* env = process_.env();
  RubyChain chain;
  places_.clear();
  if (bz_rb_try_context(env, &state_, context) == 0) return chain;
  chain.on_stack = state_.context.tag;
  const size_t most = process_.thread().start.max_depth;
  for (size_t read = 0; state_.frame < state_.end && read < most; ++read) {
    const uint64_t address = state_.frame;
    if (!bz_rb_read_frame(env, &state_)) return chain;
    if (state_.address == 0) continue;
    chain.frames.push_back({{bz_untagged(state_.address), 0, state_.second}, state_.within});
    places_.push_back({address, state_.control.code, state_.control.pc});
  }
  chain.end = state_.frame < state_.end ? BZ_HEAP_CUT : BZ_HEAP_END;
  return chain;
}

// The interpreter keeps its context at hand. The thread may have gone on to another fiber's since,
// and the perf sampler has no thread pointer.
uint64_t LateRubyFrames::ContextAmong(const Traces& traces) {
  const int tid = process_.thread().tid;
  if (const uint64_t* last = contexts_.Find(tid); last != nullptr && traces.Holds(*last)) {
    if (bz_rb_try_context(process_.env(), &state_, *last) != 0) return *last;
  }
  size_t tried = 0;
  for (const uint64_t word : traces.all) {
    if (word % 8 != 0 || word < 1 << 16 || word >> 48 != 0 || ++tried > kMaxTriedWords) continue;
    if (bz_rb_try_context(process_.env(), &state_, word) != 0) return contexts_.Insert(tid, word);
  }
  return 0;
}

bool LateRubyFrames::IsVouchedFor(const Place& place, const Traces& traces) {
  if (place.pc == 0 || !traces.Holds(place.address)) return false;
  RemoteMemory& memory = process_.memory();
  const auto object = memory.Get<bz_rb_object>(place.code);
  const auto body = memory.Get<bz_rb_body>(bz_rb_body_of(&object));
  return body.size != 0 && std::ranges::any_of(traces.registers, [&](uint64_t word) {
           return word - body.bytecode <= 8 * uint64_t{body.size};
         });
}

RubyChain LateRubyFrames::Read() {
  if (traces_.empty()) {
    for (const RubyCalls::Call& call : calls_) {
      // The interpreter's loop is the innermost frame of a call, unless compiled code is.
      traces_.emplace_back(process_.thread(), native_[call.inner].second,
                           HeapPlacement::EndOf(native_, call.outer));
    }
    context_ = ContextAmong(traces_.back());
  }
  return context_ != 0 ? ReadContext(context_) : RubyChain();
}

std::optional<RubyChain> LateRubyFrames::ReadSleeper() {
  const uint64_t context =
      bz_rb_find_context(process_.env(), &state_, process_.thread().stack->thread_pointer);
  return context != 0 ? std::optional(ReadContext(context)) : std::nullopt;
}

// The frame must also have as many calls of the interpreter from it outwards as the stack has.
bool LateRubyFrames::CutToSample(RubyChain& chain, size_t call) {
  std::vector<RubyChain::Frame>& frames = chain.frames;
  size_t entered = std::ranges::count_if(frames, &RubyChain::Frame::entered);
  const bool comparable = whole_ && chain.end == BZ_HEAP_END;
  for (size_t i = 0; i < frames.size(); ++i) {
    if ((entered == calls_.size() - call || !comparable) &&
        IsVouchedFor(places_[i], traces_[call])) {
      frames.erase(frames.begin(), frames.begin() + static_cast<ptrdiff_t>(i));
      frames.front().pushed.second &= ~uint64_t{BZ_RB_HAS_PLACE | BZ_RB_PLACE};
      return true;
    }
    entered -= frames[i].entered() ? 1 : 0;
  }
  return false;
}

bool LateRubyFrames::IsSame(const RubyChain::Frame& a, const RubyChain::Frame& b) const {
  return a.pushed.first == b.pushed.first && a.pushed.second >> 32 == b.pushed.second >> 32;
}

std::optional<RubyChain> LateRubyFrames::Find(absl::Span<const bz_frame> native,
                                              absl::Span<const RubyCalls::Call> calls, bool whole,
                                              bool& exact) {
  state_.ruby = ruby_;
  native_ = native;
  calls_ = calls;
  whole_ = whole;
  process_.memory().Forget();
  std::optional<LateChain<RubyChain>> late = ReadLate(process_.thread(), calls.size());
  traces_.clear();
  places_ = std::vector<Place>();
  if (!late) return std::nullopt;
  RubyChain& chain = late->chain;
  exact = late->exact;
  if (!exact) chain.on_stack = native[calls.front().inner].second;
  chain.frames.insert(chain.frames.begin(), late->unknown_calls,
                      {{kUnknownRubyCode, 0, BZ_RB_ENTERED}});
  return std::move(chain);
}

}  // namespace brazier

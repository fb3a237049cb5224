#include "agent/runtimes/ruby/late_frames.h"

#include <algorithm>

#include "agent/runtimes/placement.h"

namespace brazier {
namespace {

// The thread runs on while it is read, and a brief method is there for only some of the time.
constexpr int kReadings = 3;
constexpr size_t kMaxTriedWords = 128;

bool EndsWith(const RubyChain& chain, absl::Span<const RubyChain::Frame> outer) {
  const auto code = [](const RubyChain::Frame& frame) {
    return std::pair<uint64_t, uint64_t>(uint64_t{frame.pushed.first}, frame.pushed.second >> 32);
  };
  return !std::ranges::search(chain.frames, outer, {}, code, code).empty();
}

}  // namespace

LateRubyFrames::Reading LateRubyFrames::Read(uint64_t context) {
  process_.memory().Forget();
  bz_env* env = process_.env();
  Reading reading;
  RubyChain& chain = reading.chain;
  if (bz_rb_try_context(env, &state_, context) == 0) return reading;
  chain.on_stack = state_.context.tag;
  const size_t most = process_.thread().start.max_depth;
  for (size_t read = 0; state_.frame < state_.end && read < most; ++read) {
    const uint64_t address = state_.frame;
    if (!bz_rb_read_frame(env, &state_)) return reading;
    if (state_.address == 0) continue;
    chain.frames.push_back({{bz_untagged(state_.address), 0, state_.second}, state_.within});
    reading.places.push_back({address, state_.control.code, state_.control.pc});
  }
  chain.end = state_.frame < state_.end ? BZ_HEAP_CUT : BZ_HEAP_END;
  return reading;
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

bool LateRubyFrames::IsVouchedFor(const Reading::Place& place, const Traces& traces) {
  if (place.pc == 0 || !traces.Holds(place.address)) return false;
  RemoteMemory& memory = process_.memory();
  const auto object = memory.Get<bz_rb_object>(place.code);
  const auto body = memory.Get<bz_rb_body>(bz_rb_body_of(&object));
  return body.size != 0 && std::ranges::any_of(traces.registers, [&](uint64_t word) {
           return word - body.bytecode <= 8 * uint64_t{body.size};
         });
}

// The frame must also have as many calls of the interpreter from it outwards as the stack has.
std::optional<size_t> LateRubyFrames::FindVouchedFor(const Reading& reading, const Traces& traces,
                                                     size_t calls_beyond, bool whole) {
  const std::vector<RubyChain::Frame>& frames = reading.chain.frames;
  size_t entered = std::ranges::count_if(frames, &RubyChain::Frame::entered);
  const bool comparable = whole && reading.chain.end == BZ_HEAP_END;
  for (size_t i = 0; i < frames.size() && reading.chain.end != BZ_HEAP_TORN; ++i) {
    if ((entered == calls_beyond || !comparable) && IsVouchedFor(reading.places[i], traces))
      return i;
    entered -= frames[i].entered() ? 1 : 0;
  }
  return std::nullopt;
}

std::optional<RubyChain> LateRubyFrames::Find(absl::Span<const bz_frame> native,
                                              absl::Span<const RubyCalls::Call> calls, bool whole,
                                              bool& exact) {
  const SampledThread& thread = process_.thread();
  state_.ruby = ruby_;
  process_.memory().Forget();
  if (thread.was_waiting()) {
    const uint64_t context =
        bz_rb_find_context(process_.env(), &state_, thread.stack->thread_pointer);
    if (context != 0) {
      Reading reading = Read(context);
      exact = thread.HasNotRun();
      if (exact) return std::move(reading.chain);
    }
  }
  std::vector<Traces> traces;
  for (const RubyCalls::Call& call : calls) {
    // The interpreter's loop is the innermost frame of a call, unless compiled code is.
    traces.emplace_back(thread, native[call.inner].second,
                        HeapPlacement::EndOf(native, call.outer));
  }
  const uint64_t context = traces.empty() ? 0 : ContextAmong(traces.back());
  if (context == 0) return std::nullopt;

  std::optional<RubyChain> best;
  size_t known = 0, best_call = calls.size();
  Reading next = Read(context);
  for (int i = 0; i < kReadings && best_call != 0; ++i) {
    std::optional<size_t> first;
    size_t call = 0;
    for (; call < best_call && !first; ++call)
      first = FindVouchedFor(next, traces[call], calls.size() - call, whole);
    RubyChain chain = std::exchange(next, Read(context)).chain;
    if (!first) continue;
    chain.frames.erase(chain.frames.begin(), chain.frames.begin() + static_cast<ptrdiff_t>(*first));
    // A second reading must agree.
    if (chain.frames.size() <= known || !EndsWith(next.chain, chain.frames)) continue;
    known = chain.frames.size();
    best_call = call - 1;
    chain.frames.front().pushed.second &= ~uint64_t{BZ_RB_HAS_PLACE | BZ_RB_PLACE};
    chain.frames.insert(chain.frames.begin(), best_call, {{kUnknownRubyCode, 0, BZ_RB_ENTERED}});
    chain.on_stack = native[calls.front().inner].second;
    best = std::move(chain);
  }
  return best;
}

}  // namespace brazier

#include "agent/runtimes/perl/late_frames.h"

#include <algorithm>

#include "agent/runtimes/perl/interpreters.h"
#include "agent/runtimes/traces.h"

namespace brazier {
namespace {

constexpr int kMostLinks = 4096;      // from an op to its root, through later siblings
constexpr size_t kNearestFrames = 3;  // the loop's, an op's function and one more

bool IsBlock(uint8_t kind) { return kind >= BZ_PL_EVAL_BLOCK && kind <= BZ_PL_PATTERN_BLOCK; }

std::vector<bz_frame> Pushed(absl::Span<const PerlChain::Frame> frames) {
  std::vector<bz_frame> pushed(frames.size());
  std::ranges::transform(frames, pushed.begin(), &PerlChain::Frame::pushed);
  return pushed;
}

}  // namespace

// Those that may be addresses.
std::vector<uint64_t> LatePerlFrames::RegistersOf(size_t first, size_t last) const {
  std::vector<uint64_t> words;
  for (const bz_frame& frame : sample_->native.subspan(first, last + 1 - first)) {
    for (const uint64_t word : Traces(process_.thread(), frame.second, frame.second).registers) {
      if (word % 8 == 0 && word >= 1 << 16 && word >> 48 == 0 &&
          std::ranges::count(words, word) == 0)
        words.push_back(word);
    }
  }
  return words;
}

// The loop keeps it at hand, and the perf sampler has no thread pointer.
uint64_t LatePerlFrames::FindInterpreter() {
  const uint64_t own =
      bz_pl_interpreter(process_.env(), &settings_, process_.thread().stack->thread_pointer, false);
  if (own != 0) return own;
  const size_t loop = sample_->calls.back().outer;
  const uint64_t first = process_.memory().Get(settings_.first_interpreter);
  uint64_t found = 0;
  // A thread may have its parent's in a register too.
  for (const uint64_t word : RegistersOf(loop, loop)) {
    if ((found == 0 || found == first) && IsPerlInterpreter(process_.memory(), settings_, word))
      found = word;
  }
  return found;
}

PerlChain LatePerlFrames::Read() {
  process_.memory().Forget();
  PerlChain chain;
  PerlReader& reader = sample_->reader;
  if (!bz_pl_begin(process_.env(), &reader, sample_->interpreter)) return chain;
  while (reader.is_done == 0 && reader.turns < process_.thread().start.max_depth) {
    if (!bz_pl_advance(process_.env(), &reader, reader.turns)) return chain;
    const bz_pl_frame& frame = reader.frame;
    const uint64_t second = frame.kind << BZ_PL_KIND_SHIFT | frame.entry << BZ_PL_ENTRY_SHIFT;
    if (frame.kind != BZ_PL_NOTHING) chain.frames.push_back({frame, {.second = second}});
  }
  chain.end = reader.is_done != 0 ? BZ_HEAP_END : BZ_HEAP_CUT;
  return chain;
}

// The op that all of a sub's or a file's others are under. 0 if this is no op.
uint64_t LatePerlFrames::RootOf(uint64_t op) {
  for (int link = 0; link < kMostLinks; ++link) {
    const auto [next, further, function] = process_.memory().Get<std::array<uint64_t, 3>>(op);
    if (function - code_.address >= code_.size) return 0;
    if (further == 0) return op;
    op = further;
  }
  return 0;
}

bool LatePerlFrames::IdentifyFrame(PerlChain::Frame& frame) {
  PerlReader& reader = sample_->reader;
  reader.frame = frame;
  if (bz_pl_identify(process_.env(), &reader, 0) == BZ_PL_NO_FRAME) return false;
  frame.pushed = {.first = bz_untagged(reader.identity.address),
                  .second = reader.identity.second | frame.entry << BZ_PL_ENTRY_SHIFT};
  return true;
}

bool LatePerlFrames::Identify(PerlChain& chain) {
  sample_->reader.compiled_file = 0;
  return std::ranges::all_of(chain.frames, [&](auto& frame) { return IdentifyFrame(frame); });
}

bool LatePerlFrames::CutToSample(PerlChain& chain, size_t call) {
  const absl::Span<const PerlCalls::Call> calls = sample_->calls;
  const size_t loop = calls[call].inner, least = call > 0 ? calls[call - 1].outer + 1 : 0;
  std::vector<uint64_t> roots =
      RegistersOf(loop - std::min(loop - least, kNearestFrames - 1), loop);
  // What the loop's caller has left there says nothing of how far this call has come.
  const size_t caller = std::min(calls[call].outer + 1, sample_->native.size() - 1);
  for (const uint64_t word : RegistersOf(caller, caller)) std::erase(roots, word);
  for (uint64_t& each : roots) each = RootOf(each);
  std::erase(roots, 0);
  const std::vector<bz_frame> pushed = Pushed(chain.frames);
  for (size_t i = 0; i < pushed.size() && !roots.empty(); ++i) {
    PerlChain::Frame frame = chain.frames[i];
    // A block is part of its caller's code. It is known to run only if it has a call of its own.
    if (frame.kind == BZ_PL_EVAL_BLOCK) continue;
    const uint64_t root = RootOf(IsBlock(frame.kind) ? frame.code : frame.statement);
    if (std::ranges::count(roots, root) == 0 || !sample_->whole || chain.end != BZ_HEAP_END ||
        !placement_.Fits(absl::MakeSpan(pushed).subspan(i), calls.subspan(call)))
      continue;
    // Other code may have been at that address at the sample.
    if (!IdentifyFrame(frame) ||
        !process_.WasThereAtSample(IsBlock(frame.kind) ? frame.code : root,
                                   frame.pushed.second >> BZ_PL_STAMP_SHIFT))
      return false;
    chain.frames.erase(chain.frames.begin(), chain.frames.begin() + static_cast<ptrdiff_t>(i));
    return true;
  }
  return false;
}

std::vector<bz_frame> LatePerlFrames::Find(PerlCalls::Frames native,
                                           absl::Span<const PerlCalls::Call> calls, bool whole,
                                           bool& exact) {
  Sample sample = {native, calls, whole, PerlReader(settings_, &places_)};
  sample_ = &sample;
  process_.memory().Forget();
  const bool has_several = settings_.first_interpreter != 0;
  if (has_several) sample.interpreter = FindInterpreter();
  const auto late = has_several == (sample.interpreter != 0)
                        ? ReadLate(process_.thread(), calls.size())
                        : std::nullopt;
  sample_ = nullptr;
  if (!late) return {};
  exact = late->exact;
  std::vector<bz_frame> heap = Pushed(late->chain.frames);
  if (!exact) heap.front().second &= ~uint64_t{BZ_PL_LINE};
  // One that is of no kind stands for the frames of a call that are not known.
  for (size_t call = late->unknown_calls; call-- > 0;)
    heap.insert(heap.begin(), {.second = uint64_t{calls[call].entry} << BZ_PL_ENTRY_SHIFT});
  heap.push_back({bz_tagged(late->chain.end, 0)});
  return heap;
}

}  // namespace brazier

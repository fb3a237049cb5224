#include "agent/runtimes/php/placement.h"

#include <algorithm>

namespace brazier {
namespace {

bool Is(const bz_frame& frame, uint64_t flag) {
  return bz_tag_of(frame.first) == BZ_HEAP_CODE && (frame.first & flag) != 0;
}

bool IsEntry(const bz_frame& frame) { return Is(frame, BZ_PHP_ENTRY); }

bool IsDelegating(const bz_frame& frame) { return Is(frame, BZ_PHP_DELEGATING); }

// Turns them innermost first, and gives them to the call that runs the generator they wait for.
void OrderGenerators(std::vector<bz_frame>& heap) {
  for (auto first = heap.begin();
       (first = std::find_if(first, heap.end(), IsDelegating)) != heap.end();) {
    const auto end = std::find_if_not(first, heap.end(), IsDelegating);
    std::reverse(first, end);
    if (first != heap.begin() && IsEntry(first[-1])) {
      first[-1].first ^= BZ_PHP_ENTRY;
      end[-1].first |= BZ_PHP_ENTRY;
    }
    first = end;
  }
}

}  // namespace

const std::vector<uint64_t>& PhpPlacement::FindCalls(std::vector<bz_frame>& frames) {
  const auto is_compiled = [&](const bz_frame& frame) {
    return frame.kind == kind_ && frame.first == BZ_PHP_COMPILED;
  };
  const size_t compiled = std::ranges::find_if(frames, is_compiled) - frames.begin();
  is_compiled_ = std::erase_if(frames, is_compiled) > 0;
  const std::vector<HeapPlacement::Call>& calls = placement_.FindCalls(frames);
  has_callee_ = calls.empty() || calls.front().index > 0;
  is_compiled_ &= calls.empty() || compiled <= calls.front().index;
  calls_.clear();
  for (const HeapPlacement::Call& call : calls) calls_.push_back(call.start);
  return calls_;
}

// Compiled code stores its opcode only before some calls, so the innermost frame's may be old.
void PhpPlacement::KeepWhatIsKnown(std::vector<bz_frame>& heap) const {
  if (Is(heap.front(), BZ_PHP_FRAMELESS) && (is_compiled_ || !has_callee_))
    heap.erase(heap.begin());
  if (is_compiled_ && heap.size() > 1) heap.front().second |= BZ_PHP_NO_LINE;
}

void PhpPlacement::Place(std::vector<bz_frame>& heap, std::vector<bz_frame>& frames,
                         uint8_t& stop) {
  if (heap.empty()) return placement_.Place(heap, frames, stop);
  KeepWhatIsKnown(heap);
  OrderGenerators(heap);

  // A frame joins the chain just before its call starts, and leaves before that ends. So the two
  // are paired from the root, if both reach it.
  int64_t call = 0;
  if (stop == BZ_STOP_ROOT && bz_tag_of(heap.back().first) == BZ_HEAP_END)
    call = std::ssize(calls_) - std::ranges::count_if(heap, IsEntry);
  const bool fits = std::abs(call) <= 1 && (heap.size() > 1 || calls_.empty());

  auto frame = heap.begin();
  while (call < 0) call += IsEntry(*frame++) ? 1 : 0;
  const auto without_call = frame;
  with_entries_.clear();
  for (; frame != heap.end(); ++frame) {
    with_entries_.push_back(*frame);
    if (!IsEntry(*frame)) continue;
    const uint64_t sp = call < std::ssize(calls_) ? calls_[call++] : 0;
    with_entries_.push_back({bz_tagged(BZ_HEAP_ENTRY, sp), frame->kind, 0});
  }
  placement_.Place(with_entries_, frames, stop);
  frames.insert(frames.begin(), heap.begin(), without_call);
  if (!fits) stop = BZ_STOP_FRAMES_ON_HEAP;
}

}  // namespace brazier

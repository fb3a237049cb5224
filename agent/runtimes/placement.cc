#include "agent/runtimes/placement.h"

#include <algorithm>

namespace brazier {
namespace {

constexpr size_t kMaxCallers = 256;

bool IsCode(const bz_frame& frame) { return bz_tag_of(frame.first) == BZ_HEAP_CODE; }

bool IsNative(const bz_frame& frame) { return frame.kind == BZ_STEPPER_NATIVE; }

}  // namespace

size_t HeapPlacement::FindHolder(Frames native, uint64_t address, size_t from) {
  for (size_t i = from; i + 1 < native.size(); ++i) {
    if (!IsNative(native[i]) || address < native[i].second) continue;
    if (const uint64_t end = EndOf(native, i); address < end && end != UINT64_MAX) return i;
  }
  return native.size();
}

uint64_t HeapPlacement::EndOf(Frames native, size_t index) {
  const auto* caller = std::find_if(native.begin() + index + 1, native.end(), IsNative);
  return caller != native.end() ? caller->second : UINT64_MAX;
}

bool HeapPlacement::IsInMainPart(const bz_frame& frame) const {
  return IsNative(frame) && frame.first - interpreter_.address < interpreter_.size;
}

// A compiler moves the interpreter's cold parts away, and only their caller then tells.
bool HeapPlacement::IsInterpreter(Frames native, size_t index) const {
  return IsInMainPart(native[index]) || (IsNative(native[index]) && index + 1 < native.size() &&
                                         callers_.contains(uint64_t{native[index + 1].first}));
}

void HeapPlacement::LearnCallers(Frames native) {
  for (size_t i = 0; i + 1 < native.size() && callers_.size() < kMaxCallers; ++i) {
    if (IsInMainPart(native[i]) && IsNative(native[i + 1])) {
      callers_.insert(uint64_t{native[i + 1].first});
    }
  }
}

const std::vector<HeapPlacement::Call>& HeapPlacement::FindCalls(Frames native) {
  LearnCallers(native);
  calls_.clear();
  for (size_t i = 0; i < native.size(); ++i) {
    if (IsInterpreter(native, i)) calls_.push_back({i, native[i].second, EndOf(native, i)});
  }
  return calls_;
}

size_t HeapPlacement::FindInterpreter(Frames native, size_t from) const {
  while (from < native.size() && !IsInterpreter(native, from)) ++from;
  return from;
}

void HeapPlacement::Place(Frames heap, std::vector<bz_frame>& frames, uint8_t& stop) {
  const Frames native = frames;
  if (!has_entries_) LearnCallers(native);
  if (heap.empty()) {
    const bool lacks_frames = FindInterpreter(native, 0) < native.size();
    if (lacks_frames && stop == BZ_STOP_ROOT) stop = BZ_STOP_FRAMES_ON_HEAP;
    return;
  }
  const uint64_t end = bz_tag_of(heap.back().first);
  const bool several = heap.back().second != 0;
  heap.remove_suffix(1);

  size_t next = 0;  // the first native frame that is not merged yet
  if (!has_entries_ && end == BZ_HEAP_END && !native.empty() && IsInterpreter(native, 0)) {
    // On its way in or out, the innermost call of the interpreter has no frame.
    size_t calls = 0;
    for (size_t i = 0; i < native.size(); ++i) calls += IsInterpreter(native, i) ? 1 : 0;
    if (calls == heap.size() + 1) next = 1;
  }
  merged_.assign(native.begin(), native.begin() + next);
  while (!heap.empty()) {
    const size_t run = has_entries_ ? std::ranges::find_if_not(heap, IsCode) - heap.begin() : 1;
    const bool marked = has_entries_ && run < heap.size();
    const uint64_t entry = marked ? bz_untagged(heap[run].first) : 0;
    size_t place = marked ? FindHolder(native, entry, next) : FindInterpreter(native, next);
    // Where the native walk ended early, the remaining frames go beyond it.
    if (place == native.size() && stop == BZ_STOP_ROOT) place = FindInterpreter(native, next);
    if (run > 0) {
      if (place < native.size() || stop != BZ_STOP_ROOT) {
        merged_.insert(merged_.end(), native.begin() + next, native.begin() + place);
        next = std::min(place + 1, native.size());
      }
      merged_.insert(merged_.end(), heap.begin(), heap.begin() + run);
    }
    heap.remove_prefix(run + (marked ? 1 : 0));
  }
  if (end != BZ_HEAP_CUT || merged_.empty()) {
    merged_.insert(merged_.end(), native.begin() + next, native.end());
  }
  // Beyond these, the thread may have frames in another interpreter.
  const bool has_more = several && FindInterpreter(native, next) < native.size();
  if (end != BZ_HEAP_END || has_more)
    stop = end == BZ_HEAP_CUT ? BZ_STOP_TOO_DEEP : BZ_STOP_FRAMES_ON_HEAP;
  frames.swap(merged_);
}

}  // namespace brazier

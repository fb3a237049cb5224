#include "agent/runtimes/inspection.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "profile/attributes.h"
#include "profile/selector.h"

namespace brazier {
namespace {

constexpr int64_t kNamesOfGroup = 8;

}  // namespace

Inspection::Inspection(Walker walker, uint64_t dump_began)
    : walk(std::move(walker)),
      deadline_(std::min(MonotonicNow() + kLongestNanoseconds, dump_began + kLongestForAll)) {}

bool Inspection::Admit() {
  return ++admitted_ <= kMaxTasks && frames_ < kMaxFrames && MonotonicNow() < deadline_;
}

void Inspection::Add(Task task) {
  std::string key = absl::StrCat(task.kind, ";", task.reason, ";", task.stop, ";", task.state, ";",
                                 LabelValue(task.request, kEndpoint), ";");
  for (bz_frame& frame : task.frames) {
    if (frame.kind == BZ_STEPPER_NATIVE) frame.second = 0;  // its stack pointer
    absl::StrAppend(&key, BytesOf(frame));
  }
  const auto [place, added] = places_.try_emplace(std::move(key), groups.size());
  if (added) {
    frames_ += task.frames.size() + 1;
    groups.push_back({std::move(task), 1});
    return;
  }
  Group& group = groups[place->second];
  if (++group.count <= kNamesOfGroup) absl::StrAppend(&group.task.name, ", ", task.name);
  std::erase_if(group.task.request, [&](const auto& each) {
    return LabelValue(task.request, each.first) != each.second;
  });
  group.task.waited = std::max(group.task.waited, task.waited);
}

}  // namespace brazier

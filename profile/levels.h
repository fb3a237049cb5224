// Events that are snapshots, such as the live heap. Adding two snapshots means nothing, so over
// time they are averaged.
#pragma once

#include "absl/strings/match.h"
#include "profile/accounts.h"
#include "profile/memory.h"
#include "profile/profile.h"

namespace brazier {

// Marks an event that its sender calls a snapshot, and whose name does not say so.
inline constexpr char kLevelSuffix[] = "_level";

inline bool IsLevel(absl::string_view event) {
  return absl::StartsWith(event, "inuse_") || absl::StartsWith(event, "goroutine") ||
         event == "threadcreate" || event == "live" || event == kRetained || event == kResident ||
         event == kResidentGrowth || event == kMemoryUsed || event == kMemoryLimit ||
         event == kCpuLimit || event == kCpuThrottled || event == kCpusAllowed ||
         event == kCpusIdle || absl::EndsWith(event, kLevelSuffix);
}

// Gives each snapshot its one sample with the empty stack, by which the collector counts them. The
// samples of a snapshot have one series and one time. Call it once, before the profile is split.
void MarkSnapshots(Profile& profile);

}  // namespace brazier

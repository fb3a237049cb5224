#include "agent/daemon/memory_gauge.h"

#include "absl/time/clock.h"
#include "profile/memory.h"

namespace brazier {

void AddMemoryUse(const MemoryUse& use, const Labels& labels, int64_t time, Profile& profile) {
  const auto add = [&](const char* event, const char* name, int64_t bytes) {
    if (bytes <= 0) return;
    const FrameId frame =
        profile.AddFrame({.name = profile.AddString(name), .kind = FrameKind::kState});
    profile.samples.push_back(
        {.time = time,
         .weight = bytes,
         .stack = profile.AddStack({frame}),
         .series = profile.AddSeries({.event = event, .unit = "bytes", .labels = labels})});
  };
  add(kMemoryUsed, "[anonymous]", use.anonymous);
  add(kMemoryUsed, "[files]", use.files);
  add(kMemoryUsed, "[shared]", use.shared);
  add(kMemoryUsed, "[kernel memory]", use.kernel);
  add(kMemoryLimit, "[limit]", use.limit);
}

Profile MemoryGauge::Read() {
  Profile profile;
  profile.start_time = absl::GetCurrentTimeNanos();
  profile.end_time = profile.start_time + 1;
  std::map<std::string, Container> earlier = std::exchange(containers_, {});
  for (Candidate& found : scope_.Containers()) {
    const std::string& id = found.ref.container_id;
    if (id.empty()) continue;
    Container& container = containers_[id] = std::move(earlier[id]);
    if (container.cgroup.folder.empty())
      container.cgroup = MemoryCgroup::Of(hierarchies_, hierarchy_, found.cgroup);
    container.use = container.cgroup.Read();
    // One that has ended may leave its cgroup and its files behind, and a sandbox is never named.
    if (!container.use || container.use->anonymous == 0 || scope_.AwaitsNames(found.labels))
      continue;
    // One series across restarts, or a minute with one would add up two containers and two limits.
    if (found.labels.contains("container")) found.labels.erase("container_id");
    AddMemoryUse(*container.use, found.labels, profile.start_time, profile);
  }
  return profile;
}

std::optional<MemoryUse> MemoryGauge::UseOf(const std::string& container_id) {
  if (!containers_.contains(container_id)) Read();
  const auto found = containers_.find(container_id);
  if (found == containers_.end()) return std::nullopt;
  const std::optional<MemoryUse> now = found->second.cgroup.Read();
  return now ? now : found->second.use;
}

}  // namespace brazier

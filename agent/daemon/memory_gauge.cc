#include "agent/daemon/memory_gauge.h"

#include "absl/time/clock.h"

namespace brazier {

Profile MemoryGauge::Read() {
  Profile profile;
  profile.start_time = absl::GetCurrentTimeNanos();
  profile.end_time = profile.start_time + 1;
  std::map<std::string, Container> earlier = std::exchange(containers_, {});
  for (Candidate& found : scope_.Containers()) {
    const std::string& id = found.ref.container_id;
    if (id.empty()) continue;
    containers_.insert(earlier.extract(id));
    auto known = containers_.find(id);
    // A new container's cgroups are not all there at once.
    if (known == containers_.end() || !known->second.use) {
      known = containers_.insert_or_assign(id, Container{{hierarchies_, hierarchy_, found.cgroup}})
                  .first;
    }
    Container& container = known->second;
    container.use = container.accounts.ReadMemory();
    // One that has ended may leave its cgroup and its files behind, and a sandbox is never named.
    if (!container.use || container.use->anonymous == 0 || scope_.AwaitsNames(found.labels))
      continue;
    // One series across restarts, or a minute with one would add up two containers and two limits.
    if (found.labels.contains("container")) found.labels.erase("container_id");
    const Reading reading = {profile, found.labels, profile.start_time};
    reading.Add(*container.use);
    container.accounts.AddCpuLimit(reading);
  }
  return profile;
}

std::optional<MemoryUse> MemoryGauge::UseOf(const std::string& container_id) {
  if (!containers_.contains(container_id)) Read();
  const auto found = containers_.find(container_id);
  if (found == containers_.end()) return std::nullopt;
  const std::optional<MemoryUse> now = found->second.accounts.ReadMemory();
  return now ? now : found->second.use;
}

}  // namespace brazier

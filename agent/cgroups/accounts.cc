#include "agent/cgroups/accounts.h"

#include <cmath>

#include "agent/cgroups/cpu_usage.h"
#include "profile/accounts.h"
#include "profile/memory.h"

namespace brazier {

void Reading::Add(const char* event, const char* unit, const char* frame, int64_t amount) const {
  const FrameId only =
      profile.AddFrame({.name = profile.AddString(frame), .kind = FrameKind::kState});
  profile.samples.push_back(
      {.time = time,
       .weight = amount,
       .stack = profile.AddStack({only}),
       .series = profile.AddSeries({.event = event, .unit = unit, .labels = labels})});
}

void Reading::Add(const MemoryUse& use) const {
  const auto add = [&](const char* event, const char* frame, int64_t bytes) {
    if (bytes > 0) Add(event, "bytes", frame, bytes);
  };
  add(kMemoryUsed, "[anonymous]", use.anonymous);
  add(kMemoryUsed, kPageCacheFrame, use.files);
  add(kMemoryUsed, "[shared]", use.shared);
  add(kMemoryUsed, "[kernel memory]", use.kernel);
  add(kMemoryLimit, "[limit]", use.limit);
}

CgroupAccounts::CgroupAccounts(const std::vector<Hierarchy>& hierarchies, int hierarchy,
                               const Cgroup& cgroup)
    : memory_(MemoryCgroup::Of(hierarchies, hierarchy, cgroup)) {
  const auto home = std::ranges::find(hierarchies, hierarchy, &Hierarchy::id);
  const Hierarchy* cpu = HierarchyFor(hierarchies, "cpu");
  if (home == hierarchies.end() || cpu == nullptr || cgroup.folder.empty()) return;
  cpu_folder_ = Counterpart(*home, cgroup, *cpu);
  cpu_v2_ = cpu->v2();
}

void CgroupAccounts::AddCpuLimit(const Reading& reading) {
  const double limit = cpu_folder_.empty() ? 0 : ReadCpuLimit(cpu_folder_, cpu_v2_);
  const std::optional<absl::Duration> throttled =
      limit > 0 ? ReadThrottledTime(cpu_folder_, cpu_v2_) : std::nullopt;
  const int64_t before = std::exchange(read_at_, throttled ? reading.time : 0);
  if (!throttled) return;
  const absl::Duration more = *throttled - std::exchange(throttled_, *throttled);
  if (before == 0 || reading.time <= before) return;
  const double held = absl::FDivDuration(more, absl::Nanoseconds(reading.time - before));
  reading.Add(kCpuLimit, kMillicoresUnit, "[limit]", std::llround(kMillicores * limit));
  reading.Add(kCpuThrottled, kMillicoresUnit, "[held back]",
              std::llround(kMillicores * std::max(held, 0.0)));
}

}  // namespace brazier

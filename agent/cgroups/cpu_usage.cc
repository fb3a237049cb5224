#include "agent/cgroups/cpu_usage.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/file.h"

namespace brazier {
namespace {

// The number that is the file's `index`th word, or that follows the word `key`.
std::optional<int64_t> ReadNumber(const std::string& path, absl::string_view key,
                                  size_t index = 0) {
  const std::string text = ReadFile(path).value_or("");
  const std::vector<absl::string_view> words = absl::StrSplit(text, absl::ByAnyChar(" \n"));
  if (!key.empty()) index = std::find(words.begin(), words.end(), key) - words.begin() + 1;
  int64_t number = 0;
  if (index >= words.size() || !absl::SimpleAtoi(words[index], &number)) return std::nullopt;
  return number;
}

}  // namespace

double ReadCpuLimit(const std::string& folder, bool v2) {
  const auto quota = ReadNumber(folder + (v2 ? "/cpu.max" : "/cpu.cfs_quota_us"), "");
  if (quota.value_or(0) <= 0) return 0;
  const auto period = ReadNumber(folder + (v2 ? "/cpu.max" : "/cpu.cfs_period_us"), "", v2);
  return period.value_or(0) > 0 ? static_cast<double>(*quota) / *period : 0;
}

std::optional<absl::Duration> ReadThrottledTime(const std::string& folder, bool v2) {
  const auto time = ReadNumber(folder + "/cpu.stat", v2 ? "throttled_usec" : "throttled_time");
  if (!time) return std::nullopt;
  return v2 ? absl::Microseconds(*time) : absl::Nanoseconds(*time);
}

std::optional<CpuReading> ReadCpu(const std::vector<Hierarchy>& hierarchies, int hierarchy,
                                  const Cgroup& cgroup) {
  const auto home = std::find_if(hierarchies.begin(), hierarchies.end(),
                                 [&](const Hierarchy& other) { return other.id == hierarchy; });
  if (home == hierarchies.end()) return std::nullopt;
  // v2 accounts for time even without its cpu controller.
  const Hierarchy* accounts = home->v2() ? &*home : HierarchyFor(hierarchies, "cpuacct");
  if (accounts == nullptr) return std::nullopt;
  const std::string folder = SamePlace(*home, cgroup.folder, *accounts);
  const auto used = accounts->v2() ? ReadNumber(folder + "/cpu.stat", "usage_usec")
                                   : ReadNumber(folder + "/cpuacct.usage", "");
  if (!used) return std::nullopt;
  CpuReading reading{absl::Now(), absl::Nanoseconds(accounts->v2() ? *used * 1000 : *used)};

  const Hierarchy* limits = HierarchyFor(hierarchies, "cpu");
  if (limits == nullptr) return reading;
  const Cgroup top{0, SamePlace(*home, cgroup.folder, *limits)};
  reading.top = top.folder;
  WalkCgroups(top, [&](const Cgroup& next) {
    const double limit = ReadCpuLimit(next.folder, limits->v2());
    if (next.folder == top.folder) reading.limit = limit;
    CpuReading::Quota& quota = reading.quotas[next.id] = {next.folder, limit};
    if (limit == 0) return true;
    const std::string stat = next.folder + "/cpu.stat";
    quota.periods = ReadNumber(stat, "nr_periods").value_or(0);
    quota.throttled = ReadNumber(stat, "nr_throttled").value_or(0);
    return true;
  });
  return reading;
}

CpuUsage UsageBetween(const CpuReading& before, const CpuReading& after) {
  CpuUsage usage{.limit = after.limit};
  if (after.time > before.time && after.used > before.used) {
    usage.cores = absl::FDivDuration(after.used - before.used, after.time - before.time);
  }
  for (auto [id, quota] : after.quotas) {
    usage.parts.push_back({quota.folder, quota.folder == after.top, quota.limit});
    if (quota.limit == 0) continue;
    if (const auto earlier = before.quotas.find(id); earlier != before.quotas.end()) {
      quota.periods -= earlier->second.periods;
      quota.throttled -= earlier->second.throttled;
    }
    const double share =
        quota.periods > 0 ? std::min(static_cast<double>(quota.throttled) / quota.periods, 1.0) : 0;
    usage.parts.back().throttled = share;
    usage.throttled = std::max(usage.throttled.value_or(0), share);
  }
  return usage;
}

}  // namespace brazier

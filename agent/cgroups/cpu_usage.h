// What the kernel's own accounts say of a cgroup's CPU use and its CFS limit.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "agent/cgroups/cgroups.h"

namespace brazier {

struct CpuReading {
  struct Quota {
    std::string folder;
    double limit = 0;     // in cores; 0 for none
    int64_t periods = 0;  // in which the cgroup had work
    int64_t throttled = 0;
  };

  absl::Time time;
  absl::Duration used;
  double limit = 0;  // of the cgroup itself
  // By cgroup id, for the cgroup and each under it. A parent's counts leave out its children's.
  std::map<uint64_t, Quota> quotas;
  std::string top;  // the folder of the cgroup itself
};

struct CpuUsage {
  struct Part {
    std::string folder;
    bool top = false;
    double limit = 0;
    std::optional<double> throttled;  // the share of its periods, if it has a limit
  };

  double cores = 0;
  double limit = 0;
  std::optional<double> throttled;  // the share of periods, in the cgroup where it is highest
  std::vector<Part> parts;          // the cgroup and each under it
};

// `cgroup` is of the hierarchy with the given id. On v1 the accounts are in other hierarchies, at
// the same path. Nothing if there are none.
std::optional<CpuReading> ReadCpu(const std::vector<Hierarchy>& hierarchies, int hierarchy,
                                  const Cgroup& cgroup);

// Of one folder of the cpu controller. The limit is in cores, and 0 for none. The time is added up
// over the CPUs on which the cgroup had work.
double ReadCpuLimit(const std::string& folder, bool v2);
std::optional<absl::Duration> ReadThrottledTime(const std::string& folder, bool v2);

CpuUsage UsageBetween(const CpuReading& before, const CpuReading& after);

}  // namespace brazier

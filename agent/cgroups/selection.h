// Which tasks a recording takes, in terms that the kernel can check.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace brazier {

struct Cgroup {
  uint64_t id = 0;     // the inode number of its folder
  std::string folder;  // where we can open it; may be empty
};

// Subtrees of one hierarchy. For a task, the nearest listed ancestor of its cgroup decides.
struct CgroupFilter {
  int hierarchy = 0;  // the first column of /proc/PID/cgroup: 0 is v2; otherwise it has controllers
  std::vector<Cgroup> include;
  std::vector<Cgroup> exclude;
  bool include_unlisted = false;

  // The same included cgroups in the hierarchy that holds the perf_event controller, where they
  // exist there. The perf sampler opens its events on these.
  std::vector<std::string> perf_event_folders;
};

// A task is taken if it passes every filter that is set. With none, that is the whole machine.
// Ids are those of our own PID namespace.
struct Selection {
  std::vector<int> pids;  // with their threads
  std::vector<int> tids;
  std::string comm;  // of the process or its program, as agent/containers/comm.h matches it
  std::optional<CgroupFilter> cgroups;
  bool inherit = true;          // `pids` also takes their descendants, running or later
  std::optional<uint32_t> uid;  // the effective one
  std::vector<int> cpus;        // while it runs on one of these

  bool names_tasks() const { return !pids.empty() || !tids.empty() || !comm.empty() || uid; }
  bool takes_cpu(int cpu) const { return cpus.empty() || std::ranges::count(cpus, cpu) > 0; }
};

}  // namespace brazier

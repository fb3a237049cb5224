// What a user asks to look at, and how that becomes a Selection.
#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "agent/cgroups/cgroups.h"
#include "agent/cgroups/selection.h"
#include "agent/containers/labeller.h"
#include "base/status.h"

namespace brazier {

// The parts that are set narrow one another.
struct Target {
  std::vector<int> pids;
  std::vector<int> tids;
  std::string comm;
  std::string container;  // a name, or a unique prefix of an id
  std::string pod;        // [NAMESPACE/]NAME[/CONTAINER], or a UID
  std::string cgroup;     // a subtree, spelt as in /proc/PID/cgroup
  bool all = false;
  bool no_inherit = false;      // `pids`, or a command, without their descendants
  std::optional<uint32_t> uid;  // these two do not go through an agent
  std::vector<int> cpus;

  bool empty() const { return !all && !names_cgroups() && !tasks().names_tasks() && cpus.empty(); }
  bool names_cgroups() const { return !container.empty() || !pod.empty() || !cgroup.empty(); }

  // What it says of tasks, whatever their cgroups.
  Selection tasks() const { return {pids, tids, comm, std::nullopt, !no_inherit, uid, cpus}; }
};

// "pod shop/cart-0", "PID 42", "the whole machine", for titles and messages.
std::string DescribeTarget(const Target& target);

// Fails unless each PID is a process and each TID a thread.
absl::Status CheckTasks(const Target& target);

// An unknown or ambiguous container or pod is an error that lists the candidates. So is an empty
// target. A container that restarts has a new cgroup: resolve again to follow it.
absl::StatusOr<Selection> ResolveTarget(const Target& target, const Labeller& labeller);
absl::StatusOr<Selection> ResolveTarget(const Target& target, const Labeller& labeller,
                                        const std::vector<Hierarchy>& hierarchies);

// Whether any living process is in the selection now.
bool MatchesProcess(const Selection& selection);

// The error for a target in which no process was seen.
absl::Status NothingMatched(const Target& target);

// Tells when nothing is left to sample: the named processes and their descendants, or the named
// threads, have all exited, or the container's or pod's cgroups are gone or the container is empty.
// A subtree given by --cgroup lasts until it is removed, and --comm and -a never end.
class TargetWatch {
 public:
  TargetWatch(const Target& target, Selection selection);

  bool Ended();

 private:
  bool needs_processes_;
  Selection selection_;
  std::vector<int> family_;  // remembered, since an orphan is nobody's descendant
  absl::Time next_look_;
};

}  // namespace brazier

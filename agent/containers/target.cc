#include "agent/containers/target.h"

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "agent/containers/matching.h"
#include "agent/containers/tasks.h"

namespace brazier {
namespace {

absl::StatusOr<std::vector<Cgroup>> Match(const Hierarchy& hierarchy, const Target& target,
                                          const Labeller& labeller) {
  const std::optional<Cgroup> top =
      hierarchy.Find(target.cgroup.empty() ? hierarchy.root : target.cgroup);
  if (!top) {
    return absl::NotFoundError(
        absl::StrCat("there is no cgroup '", target.cgroup,
                     "'; spell it as /proc/PID/cgroup does, without the mount point"));
  }
  if (target.pod.empty() && target.container.empty()) return std::vector{*top};

  Candidates matches;
  for (ContainerCgroup& found : FindContainers(hierarchy, *top)) {
    matches.push_back({found.ref, std::move(found.cgroup), labeller.Describe(found.ref)});
  }
  ASSIGN_OR_RETURN(matches, MatchNames(std::move(matches), target.pod, target.container));
  std::vector<Cgroup> cgroups;  // parents come first, and cover their children
  for (const Candidate& named : matches) {
    const bool covered = absl::c_any_of(cgroups, [&](const Cgroup& parent) {
      return absl::StartsWith(named.cgroup.folder, parent.folder + "/");
    });
    if (!covered) cgroups.push_back(named.cgroup);
  }
  return cgroups;
}

// On a hybrid machine a container may be in v2, in v1 or in both, so the first hierarchy in which
// the target has processes is taken.
absl::StatusOr<CgroupFilter> ResolveCgroups(const Target& target, const Labeller& labeller,
                                            const std::vector<Hierarchy>& hierarchies) {
  std::optional<CgroupFilter> filter;
  absl::Status failure;
  for (const Hierarchy& hierarchy : hierarchies) {
    const auto cgroups = Match(hierarchy, target, labeller);
    if (absl::IsInvalidArgument(cgroups.status())) return cgroups.status();
    if (!cgroups.ok()) {
      const auto lines = [](const absl::Status& status) {
        return std::pair(absl::c_count(status.message(), '\n'),
                         absl::StartsWith(status.message(), "no "));
      };
      if (failure.ok() || lines(cgroups.status()) > lines(failure)) failure = cgroups.status();
      continue;
    }
    const bool populated = absl::c_any_of(*cgroups, IsPopulated);
    if (!filter || populated) filter = {.hierarchy = hierarchy.id, .include = *cgroups};
    if (populated) break;
  }
  if (!filter && !failure.ok()) return failure;
  if (!filter) {
    return absl::FailedPreconditionError(
        "no cgroup file system is mounted; in a container, mount the host's /sys/fs/cgroup");
  }
  if (const Hierarchy* perf = HierarchyFor(hierarchies, "perf_event")) {
    const auto cgroups = perf->id == filter->hierarchy
                             ? filter->include
                             : Match(*perf, target, labeller).value_or(std::vector<Cgroup>{});
    for (const Cgroup& cgroup : cgroups) filter->perf_event_folders.push_back(cgroup.folder);
  }
  return *filter;
}

}  // namespace

absl::Status CheckTasks(const Target& target) {
  for (const int pid : target.pids) {
    const std::optional<Task> task = ReadTask(pid);
    if (!task) {
      return absl::NotFoundError(
          absl::StrCat("there is no process ", pid,
                       " in this PID namespace; 'brazier ps' lists containers' PIDs"));
    }
    if (task->pid != pid) {
      return absl::InvalidArgumentError(absl::StrCat(pid, " is a thread of process ", task->pid,
                                                     ": use -t ", pid, " or -p ", task->pid));
    }
  }
  for (const int tid : target.tids) {
    if (ReadTask(tid)) continue;
    return absl::NotFoundError(absl::StrCat(
        "there is no thread ", tid, " in this PID namespace; 'brazier ps -H' lists threads"));
  }
  return absl::OkStatus();
}

std::string DescribeTarget(const Target& target) {
  std::vector<std::string> parts;
  const auto add = [&parts](const char* kind, const std::string& value) {
    if (!value.empty()) parts.push_back(kind + value);
  };
  add("thread ", absl::StrJoin(target.tids, ","));
  add("PID ", absl::StrJoin(target.pids, ","));
  add("process ", target.comm);
  add("user ", target.uid ? absl::StrCat(*target.uid) : "");
  add("container ", target.container);
  add("pod ", target.pod);
  add("cgroup ", target.cgroup);
  return absl::StrCat(parts.empty() ? "the whole machine" : absl::StrJoin(parts, " in "),
                      target.cpus.empty() ? "" : " on CPU ", absl::StrJoin(target.cpus, ","));
}

absl::StatusOr<Selection> ResolveTarget(const Target& target, const Labeller& labeller) {
  return ResolveTarget(target, labeller, ReadHierarchies());
}

absl::StatusOr<Selection> ResolveTarget(const Target& target, const Labeller& labeller,
                                        const std::vector<Hierarchy>& hierarchies) {
  if (target.empty()) {
    return absl::InvalidArgumentError(
        "name a target: -p, -t, --comm, --container, --pod, --cgroup, or -a for the whole machine");
  }
  RETURN_IF_ERROR(CheckTasks(target));
  Selection selection = target.tasks();
  if (target.names_cgroups()) {
    ASSIGN_OR_RETURN(selection.cgroups, ResolveCgroups(target, labeller, hierarchies));
  }
  return selection;
}

bool MatchesProcess(const Selection& selection) {
  const bool everything =
      !selection.names_tasks() && (!selection.cgroups || selection.cgroups->include_unlisted);
  return everything || absl::c_any_of(ListProcesses(selection), IsProcessAlive);
}

absl::Status NothingMatched(const Target& target) {
  return absl::NotFoundError(absl::StrCat("nothing matched the target, ", DescribeTarget(target),
                                          "; 'brazier ps -a' lists what is running"));
}

TargetWatch::TargetWatch(const Target& target, Selection selection)
    : needs_processes_(!target.container.empty() || !target.pod.empty()),
      selection_(std::move(selection)),
      family_(selection_.pids) {}

bool TargetWatch::Ended() {
  if (!family_.empty() && selection_.inherit && absl::Now() >= next_look_) {
    family_ = ListProcesses({.pids = family_});
    std::erase_if(family_, std::not_fn(IsProcessAlive));
    next_look_ = absl::Now() + absl::Milliseconds(500);
  }
  if (!selection_.pids.empty() && absl::c_none_of(family_, IsProcessAlive)) return true;
  if (!selection_.tids.empty() && absl::c_none_of(selection_.tids, IsThreadAlive)) return true;
  if (!selection_.cgroups || selection_.cgroups->include_unlisted) return false;
  return absl::c_none_of(selection_.cgroups->include, [&](const Cgroup& cgroup) {
    // A pod is not over while its containers restart, since its sandbox stays.
    return needs_processes_ ? IsPopulated(cgroup) : access(cgroup.folder.c_str(), F_OK) == 0;
  });
}

}  // namespace brazier

#include <unistd.h>

#include <set>

#include "agent/containers/tasks.h"
#include "agent/control/channel.h"
#include "agent/daemon/scope.h"
#include "agent/pods/downward_api.h"

namespace brazier {
namespace {

constexpr char kInitialPidNamespace[] = "4026531836";  // the kernel's PROC_PID_INIT_INO

// The kernel samples nothing outside our PID namespace, which is the pod. Its cgroups may be out of
// our sight, so a container is picked out by its samples' labels.
class SidecarScope : public Scope {
 public:
  SidecarScope(const AgentOptions& options, const Pod& pod)
      : Scope(options.held_bytes()),
        labeller_({NeighbourNames()}),
        labels_(options.labels),
        comm_(options.target.comm) {
    labels_.merge(PodLabels(pod, options.pod_labels));
  }

  absl::StatusOr<Selection> Select() override { return Selection{.comm = comm_}; }

  absl::StatusOr<CapturePlan> Plan(const Target& target) override {
    if (!target.cgroup.empty()) {
      return absl::InvalidArgumentError("a sidecar cannot sample by cgroup; use --container or -a");
    }
    Target tasks = target;
    tasks.container = tasks.pod = "";
    tasks.all = true;
    CapturePlan plan{.target = tasks};
    ASSIGN_OR_RETURN(plan.selection, ResolveTarget(tasks, labeller_));
    ASSIGN_OR_RETURN(const Candidates matches,
                     MatchNames(Containers(), target.pod, target.container));
    std::set<std::string> names;
    for (const Candidate& match : matches) names.insert(DisplayName(match.labels));
    const bool whole_pod = names.contains(DisplayName(labels_));
    plan.allows = [this, names, whole_pod](const ContainerRef& ref, const std::string&) {
      return whole_pod || names.contains(DisplayName(Describe(ref)));
    };
    plan.edit = [this, names, whole_pod](Profile& profile, bool) {
      Label(profile,
            [&](const Labels& labels) { return whole_pod || names.contains(DisplayName(labels)); });
    };
    return plan;
  }

  Candidates Containers() override {
    std::set<std::string> ids = {""};  // the pod as a whole
    for (const int pid : ListProcesses({})) ids.insert(ContainerOfProcess(pid).container_id);
    Candidates candidates;
    for (const std::string& id : ids) candidates.push_back({{id, ""}, {}, Describe({id, ""})});
    return candidates;
  }

  Labels Describe(const ContainerRef& ref) override {
    Labels labels = labels_;
    labels.merge(labeller_.Describe(ref));
    return labels;
  }

 private:
  const Labeller labeller_;
  Labels labels_;
  const std::string comm_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Scope>> MakeSidecarScope(const AgentOptions& options) {
  if (getpid() == 1) {
    return absl::FailedPreconditionError(
        "the sidecar sees no other container; set shareProcessNamespace: true in the pod's spec");
  }
  if (PidNamespace() == kInitialPidNamespace) {
    return absl::FailedPreconditionError(
        "--sidecar would take the whole machine for one pod; remove hostPID from the pod's spec");
  }
  const absl::StatusOr<Pod> pod = ReadOwnPod(options.sidecar);
  RETURN_IF_ERROR(Annotate(pod.status(), "--sidecar needs a downward API volume"));
  return std::make_unique<SidecarScope>(options, *pod);
}

}  // namespace brazier

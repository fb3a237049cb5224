#include "agent/daemon/continuous.h"

#include <set>

#include "absl/algorithm/container.h"
#include "absl/time/clock.h"
#include "agent/containers/tasks.h"
#include "base/log.h"
#include "base/metrics.h"
#include "profile/levels.h"
#include "profile/merge.h"

namespace brazier {
namespace {

constexpr absl::Duration kSoon = absl::Milliseconds(200);

Counter samples_taken("brazier_agent_samples_total", "Samples in the continuous profile.");
Gauge cgroup_rules("brazier_agent_cgroup_rules", "Subtrees listed in the kernel's filter.", "kind");

bool SameCgroups(const std::vector<Cgroup>& a, const std::vector<Cgroup>& b) {
  return absl::c_equal(a, b, [](const Cgroup& x, const Cgroup& y) { return x.id == y.id; });
}

// Snapshots are taken at round times, so that those of all nodes fall in one step of a timeline.
absl::Time FirstCut(const AgentOptions& options) {
  const absl::Time soonest = absl::Now() + options.interval;
  return IsLevel(options.recording.event) ? RoundTime(soonest, options.interval) : soonest;
}

}  // namespace

absl::Time RoundTime(absl::Time time, absl::Duration unit) {
  return absl::UnixEpoch() + absl::Floor(time - absl::UnixEpoch(), unit);
}

Continuous::Continuous(const AgentOptions& options, Scope& scope, Selection selection,
                       std::unique_ptr<Recording> recording, std::function<void(Profile)> sink)
    : options_(options),
      scope_(scope),
      recording_(std::move(recording)),
      sink_(std::move(sink)),
      history_(options.look_back, options.history_bytes()),
      selection_(std::move(selection)),
      next_cut_(FirstCut(options)),
      held_(scope, options.held_bytes()) {}

absl::Time Continuous::Tick(absl::Time now) {
  FollowScope(now);
  const absl::Duration interval = options_.interval;
  // The second test is for a clock that was set back.
  if (now >= next_cut_ || next_cut_ - now > interval) {
    next_cut_ += interval;
    if (next_cut_ <= now || next_cut_ - now > interval) next_cut_ = FirstCut(options_);
    Cut(false);
  }
  return selection_.cgroups ? std::min(next_cut_, next_follow_) : next_cut_;
}

void Continuous::FollowScope(absl::Time now) {
  if (const uint64_t version = scope_.version(); version != scope_version_) {
    scope_version_ = version;
    scope_changed_ = next_follow_ = now;
  }
  if (!selection_.cgroups || now < next_follow_) return;
  // A pod's cgroup appears soon after the API tells of the pod, and before its containers start.
  const bool expecting = now - scope_changed_ < absl::Seconds(3);
  next_follow_ = now + (expecting ? kSoon : absl::Seconds(5));

  // A container that is gone may come back under its name, and its old rule does no harm.
  const absl::StatusOr<Selection> selection = scope_.Select();
  if (!selection.ok()) return;
  const CgroupFilter& filter = *selection->cgroups;
  if (!SameCgroups(filter.include, selection_.cgroups->include) ||
      !SameCgroups(filter.exclude, selection_.cgroups->exclude)) {
    if (const absl::Status status = recording_->SetCgroups(filter); !status.ok()) {
      LogWarning("cannot update the cgroup filter: %s", status.message());
      return;
    }
    selection_.cgroups = filter;
  }
  cgroup_rules.Set(filter.include.size(), "include");
  cgroup_rules.Set(filter.exclude.size(), "exclude");
}

void Continuous::Cut(bool last) {
  const std::lock_guard lock(cut_mutex_);
  const absl::Time now = absl::Now();
  const auto awaits = [this](const Labels& labels) { return scope_.AwaitsNames(labels); };
  Profile window = recording_->Take();
  last ? held_.Finish(window) : held_.Exchange(window, now);
  scope_.Label(window);
  Profile fresh = Extract(window, awaits);

  size_t waiting_bytes = fresh.bytes();
  for (auto entry = unnamed_.rbegin(); entry != unnamed_.rend(); ++entry) {
    auto& [taken, earlier] = *entry;
    scope_.Label(earlier);
    waiting_bytes += earlier.bytes();
    const bool give_up =
        last || now - taken >= scope_.Patience() || waiting_bytes > options_.unnamed_bytes();
    Profile still = give_up ? Profile() : Extract(earlier, awaits);
    MergeEarlier(earlier, window);
    earlier = std::move(still);
  }
  std::erase_if(unnamed_, [](const auto& entry) { return entry.second.samples.empty(); });
  if (last) Merge(fresh, window);
  if (!last && !fresh.samples.empty()) unnamed_.emplace_back(now, std::move(fresh));

  if (std::ranges::count(kMemoryEvents, event()) == 0) samples_taken.Add(window.samples.size());
  history_.Add(window);
  sink_(std::move(window));
}

void Continuous::Stop() {
  recording_->Stop();
  Cut(true);
}

// The containers that the target names, alive or not.
absl::StatusOr<Candidates> Continuous::Remembered(const Target& target, absl::Time since) {
  ASSIGN_OR_RETURN(Candidates candidates, history_.Containers(since));
  absl::c_move(scope_.Containers(), std::back_inserter(candidates));
  if (!target.cgroup.empty() && target.cgroup != options_.target.cgroup) {
    // Samples remember their container and pod, and not their cgroup.
    const ContainerRef ref = ParseCgroupPath(target.cgroup);
    if (ref == ContainerRef{}) {
      return absl::InvalidArgumentError("--last takes only the cgroup of a pod or a container");
    }
    return MatchNames(std::move(candidates), ref.pod_uid, ref.container_id);
  }
  absl::StatusOr<Candidates> matches =
      MatchNames(std::move(candidates), target.pod, target.container);
  // A plan's failure says more: that the pod opts out, or is on another node.
  if (absl::IsNotFound(matches.status())) RETURN_IF_ERROR(scope_.Plan(target).status());
  return matches;
}

absl::StatusOr<Profile> Continuous::LookBack(const Target& target, absl::Duration length,
                                             bool cut) {
  if (options_.look_back == absl::ZeroDuration()) {
    return absl::FailedPreconditionError("the agent runs with --look-back 0s, so it keeps nothing");
  }
  if (cut) Cut(false);
  const absl::Time since = absl::Now() - std::min(length, options_.look_back);
  const bool narrowed = !target.pod.empty() || !target.container.empty() ||
                        (!target.cgroup.empty() && target.cgroup != options_.target.cgroup);
  std::set<std::pair<std::string, std::string>> containers;
  if (narrowed) {
    ASSIGN_OR_RETURN(const Candidates matches, Remembered(target, since));
    for (const Candidate& match : matches) {
      containers.emplace(match.ref.container_id, LabelValue(match.labels, "pod_uid"));
    }
  }
  // A sample has neither its process's parent nor its program, so those are asked of the living.
  const std::vector<int> living = target.pids.empty() && target.comm.empty()
                                      ? std::vector<int>()
                                      : ListProcesses(target.tasks());
  const auto among = [](const std::vector<int>& ids, int id) {
    return ids.empty() || absl::c_linear_search(ids, id);
  };
  const auto keep = [&](const Labels& labels, const Thread& thread) {
    const ContainerRef ref = RefOf(labels);
    const bool named =
        among(target.pids, thread.pid) &&
        (target.comm.empty() || CommMatches(target.comm, LabelValue(labels, "process")));
    // What is here was allowed once. A pod may have opted out since, or been forgotten.
    return (!narrowed || containers.contains({ref.container_id, ref.pod_uid})) &&
           (named || absl::c_binary_search(living, thread.pid)) && among(target.tids, thread.tid) &&
           scope_.ChoiceOf(ref) != Choice::kRefused;
  };
  ASSIGN_OR_RETURN(Profile profile, history_.Read(since, keep, options_.look_back_bytes()));
  if (profile.samples.empty()) {
    const absl::StatusOr<CapturePlan> now = scope_.Plan(target);
    if (absl::IsUnavailable(now.status())) return now.status();
    if (!now.ok() || !MatchesProcess(now->selection)) return NothingMatched(target);
  }
  return profile;
}

}  // namespace brazier

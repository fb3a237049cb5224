#include "agent/capture/evidence.h"

#include <sched.h>

#include <cmath>
#include <map>

#include "absl/time/clock.h"
#include "agent/cgroups/accounts.h"
#include "agent/cgroups/idle_cpus.h"
#include "agent/containers/tasks.h"
#include "profile/accounts.h"
#include "profile/dump.h"
#include "profile/merge.h"

namespace brazier {
namespace {

constexpr absl::Duration kBetweenReadings = absl::Milliseconds(250);
constexpr size_t kMaxContainers = 1024;

// A dump of many threads takes long, and gets no more than this part of the time.
constexpr absl::Duration kBetweenDumps = absl::Milliseconds(1250);
constexpr int kTimeForEachDump = 20;

// For what is read when it is asked for.
class Polled : public Recording {
 public:
  void Stop() override {}
  absl::Status SetCgroups(const CgroupFilter&) override { return absl::UnimplementedError(""); }
  int64_t samples() const override { return 0; }
};

class Accounts : public Polled {
 public:
  Accounts(Selection selection, bool whole) : selection_(std::move(selection)), whole_(whole) {}

  Profile Take() override {
    Profile profile;
    const absl::Time now = absl::Now();
    if (now - read_at_ < kBetweenReadings) return profile;
    read_at_ = now;
    idle_.Read();
    std::map<Labels, std::vector<int>> processes;
    for (const int pid : ListProcesses(selection_)) {
      const ContainerRef ref = ContainerOfProcess(pid);
      Labels labels = {{"container_id", ref.container_id}, {"pod_uid", ref.pod_uid}};
      std::erase_if(labels, [](const auto& label) { return label.second.empty(); });
      if (processes.size() < kMaxContainers || processes.contains(labels))
        processes[labels].push_back(pid);
    }
    std::erase_if(cgroups_, [&](const auto& known) { return !processes.contains(known.first); });
    for (const auto& [labels, pids] : processes)
      Read({profile, labels, absl::ToUnixNanos(now)}, pids, processes.size() == 1);
    return profile;
  }

 private:
  void Read(const Reading& reading, const std::vector<int>& pids, bool alone) {
    const bool contained = reading.labels.contains("container_id");
    const bool is_all = whole_ && (contained || (alone && selection_.cgroups->include.size() == 1));
    auto known = cgroups_.find(reading.labels);
    if (known == cgroups_.end()) {
      const int home = selection_.cgroups     ? selection_.cgroups->hierarchy
                       : hierarchies_.empty() ? 0
                                              : hierarchies_.front().id;
      const Cgroup cgroup = contained ? ContainerCgroupOf(hierarchies_, home, pids[0])
                            : is_all  ? selection_.cgroups->include[0]
                                      : Cgroup();
      known = cgroups_.try_emplace(reading.labels, hierarchies_, home, cgroup).first;
    }
    std::optional<MemoryUse> use = known->second.ReadMemory();
    if (!use || !is_all) {
      use = MemoryUse{.limit = use ? use->limit : 0};
      for (const int pid : pids) use->anonymous += AnonymousMemory(pid);
    }
    reading.Add(*use);
    known->second.AddCpuLimit(reading);
    // Processes may each be pinned to their own.
    cpu_set_t all{}, own{};
    for (const int pid : pids) {
      if (sched_getaffinity(pid, sizeof own, &own) == 0) CPU_OR(&all, &all, &own);
    }
    reading.Add(kCpusAllowed, kMillicoresUnit, "[CPUs]",
                static_cast<int64_t>(kMillicores) * CPU_COUNT(&all));
    if (const std::optional<double> cores = idle_.Among(all))
      reading.Add(kCpusIdle, kMillicoresUnit, "[idle]", std::llround(kMillicores * *cores));
  }

  const Selection selection_;
  const bool whole_;
  const std::vector<Hierarchy> hierarchies_ = ReadHierarchies();
  std::map<Labels, CgroupAccounts> cgroups_;
  IdleCpus idle_;
  absl::Time read_at_;
};

class Dumps : public Polled {
 public:
  Dumps(Pipeline& pipeline, RecordingOptions options)
      : pipeline_(pipeline), options_(std::move(options)) {}

  absl::Status Dump() {
    const absl::Time start = absl::Now();
    ASSIGN_OR_RETURN(const std::unique_ptr<Recording> recording, pipeline_.Record(options_));
    recording->Stop();
    Profile dump = recording->Take();
    for (Sample& sample : dump.samples) sample.time = absl::ToUnixNanos(start);
    Merge(dump, taken_);
    due_ = start + std::max(kBetweenDumps, kTimeForEachDump * (absl::Now() - start));
    return absl::OkStatus();
  }

  Profile Take() override {
    // One that fails leaves the others a fair sample.
    if (absl::Now() >= due_) Dump().IgnoreError();
    return std::exchange(taken_, {});
  }

 private:
  Pipeline& pipeline_;
  const RecordingOptions options_;
  Profile taken_;
  absl::Time due_;
};

}  // namespace

std::unique_ptr<Recording> RecordAccounts(const Selection& selection, bool whole_cgroups) {
  return std::make_unique<Accounts>(selection, whole_cgroups);
}

absl::StatusOr<std::unique_ptr<Recording>> RecordDumps(Pipeline& pipeline,
                                                       RecordingOptions options) {
  options.event = kDumpEvent;
  auto dumps = std::make_unique<Dumps>(pipeline, std::move(options));
  RETURN_IF_ERROR(dumps->Dump());
  return dumps;
}

}  // namespace brazier

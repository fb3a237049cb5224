#include "agent/counting/counters.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "absl/strings/str_cat.h"
#include "agent/containers/tasks.h"
#include "agent/events/event_names.h"
#include "agent/events/perf_event.h"
#include "agent/events/perf_features.h"
#include "agent/events/rights.h"
#include "base/file.h"
#include "base/folder.h"

namespace brazier {
namespace {

constexpr size_t kMaxEvents = 1024;
constexpr size_t kFewEvents = 256;

// A PMU outside the cores names the CPUs that stand for its parts. On others it would count again.
bool CountsOn(const EventKind& event, int cpu) {
  if (event.type < PERF_TYPE_MAX || cpu < 0) return true;
  for (const std::string& pmu : ListFolder(kPmuFolder)) {
    const std::string folder = absl::StrCat(kPmuFolder, "/", pmu);
    if (ReadFile(folder + "/type").value_or("") != absl::StrCat(event.type, "\n")) continue;
    const std::vector<int> cpus = ParseCpuList(ReadFile(folder + "/cpumask").value_or(""));
    return cpus.empty() || std::ranges::count(cpus, cpu) > 0;
  }
  return true;
}

// Each event takes a descriptor for each thread or CPU.
void RaiseFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

absl::StatusOr<std::vector<CountedEvent>> FindCounters(const std::vector<ListedEvent>& listed) {
  if (listed.size() > kMaxEvents) {
    return absl::InvalidArgumentError(absl::StrCat("give at most ", kMaxEvents, " events"));
  }
  std::vector<CountedEvent> events;
  for (const auto& [name, joins_previous] : listed) {
    ASSIGN_OR_RETURN(EventKind event, FindEvent(name));
    if (event.needs_bpf()) {
      return absl::InvalidArgumentError(event.name + " is not a counter; use 'brazier record'");
    }
    events.push_back({std::move(event), joins_previous});
  }
  return events;
}

std::optional<double> Count::Scaled() const {
  if (!supported || (running == 0 && enabled > 0)) return std::nullopt;
  const auto counted = static_cast<double>(value);
  return running < enabled ? counted * static_cast<double>(enabled) / static_cast<double>(running)
                           : counted;
}

Count Count::operator-(const Count& earlier) const {
  return {supported, value - earlier.value, enabled - earlier.enabled, running - earlier.running};
}

absl::StatusOr<Counters> Counters::Open(std::vector<CountedEvent> events,
                                        const Selection& selection, bool from_exec) {
  // A command's later runs would inherit the higher limit.
  if (!from_exec || events.size() > kFewEvents) RaiseFileLimit();
  Counters self;
  self.events_ = std::move(events);
  self.counters_.resize(self.events_.size());
  const std::optional<CgroupFilter>& cgroups = selection.cgroups;
  const bool by_task = selection.names_tasks();
  if (!by_task && (!cgroups || cgroups->perf_event_folders.size() == cgroups->include.size())) {
    const absl::Status status = self.OpenOnCpus(selection);
    if (status.ok()) return self;
    if (!cgroups || !absl::IsPermissionDenied(status)) return status;
    for (std::vector<UniqueFd>& counters : self.counters_) counters.clear();
  }
  if (!selection.cpus.empty()) {
    return absl::InvalidArgumentError(
        "these tasks are counted wherever they run; give -C alone, or with a container as root");
  }
  RETURN_IF_ERROR(self.OpenOnThreads(selection, from_exec));
  return self;
}

absl::Status Counters::OpenOnCpus(const Selection& selection) {
  const std::optional<CgroupFilter>& cgroups = selection.cgroups;
  for (const int cpu : OnlineCpus()) {
    if (!selection.takes_cpu(cpu)) continue;
    if (!cgroups) {
      RETURN_IF_ERROR(OpenAt({.cpu = cpu}));
      continue;
    }
    for (const std::string& path : cgroups->perf_event_folders) {
      ASSIGN_OR_RETURN(const UniqueFd folder, OpenFile(path, O_RDONLY | O_DIRECTORY));
      RETURN_IF_ERROR(OpenAt({.owner = folder.get(), .cpu = cpu, .by_cgroup = true}));
    }
  }
  return absl::OkStatus();
}

absl::Status Counters::OpenOnThreads(const Selection& selection, bool from_exec) {
  // All are listed first: a thread that inherited a counter must not get its own as well.
  std::vector<int> threads;
  for (const int pid : ListProcesses(selection)) {
    for (const int tid : ListThreads(pid)) {
      if (selection.tids.empty() || std::ranges::count(selection.tids, tid) > 0) {
        threads.push_back(tid);
      }
    }
  }
  if (threads.empty()) return absl::NotFoundError("the target has no process to count");
  for (const int tid : threads) {
    const absl::Status status = OpenAt({.owner = tid,
                                        .inherit = selection.tids.empty(),
                                        .threads_only = !selection.inherit,
                                        .from_exec = from_exec});
    if (!status.ok() && IsThreadAlive(tid)) return status;
  }
  return absl::OkStatus();
}

absl::Status Counters::OpenAt(const Place& place) {
  std::vector<int> leaders;
  int leader = -1;
  for (size_t i = 0; i < events_.size(); ++i) {
    EventKind& event = events_[i].event;
    if (!events_[i].joins_previous) leader = -1;
    if (!CountsOn(event, place.cpu)) continue;
    perf_event_attr attr = {.read_format =
                                PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING};
    attr.disabled = leader < 0;
    attr.enable_on_exec = leader < 0 && place.from_exec;
    attr.inherit = place.inherit;
    attr.inherit_thread = place.inherit && place.threads_only;
    const auto open = [&] {
      event.Describe(attr);
      return PerfEventOpen(attr, place.owner, place.cpu, leader,
                           place.by_cgroup ? PERF_FLAG_PID_CGROUP : 0);
    };
    int fd = open();
    if (fd < 0 && errno == EINVAL && attr.inherit_thread) {  // before Linux 5.13
      attr.inherit = attr.inherit_thread = 0;
      fd = open();
    }
    if (fd < 0 && errno == EACCES && place.cpu < 0 && !event.exclude_kernel &&
        !event.exclude_user) {
      event.exclude_kernel = true;
      event.name += ":u";
      fd = open();
    }
    if (fd < 0 && MeansUnsupported(errno)) continue;
    if (fd < 0) return ExplainPerfError(errno, place.cpu >= 0);
    counters_[i].emplace_back(fd);
    RETURN_IF_ERROR(event.SetFilter(fd));
    if (leader < 0) leaders.push_back(leader = fd);
  }
  for (const int fd : leaders) {
    if (!place.from_exec && ioctl(fd, PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP) != 0) {
      return ErrnoError("cannot start a counter");
    }
  }
  return absl::OkStatus();
}

std::vector<Count> Counters::Read() const {
  std::vector<Count> counts(counters_.size());
  for (size_t i = 0; i < counts.size(); ++i) {
    for (const UniqueFd& counter : counters_[i]) {
      uint64_t words[3] = {};
      if (read(counter.get(), words, sizeof words) != sizeof words) continue;
      Count& sum = counts[i];
      sum = {true, sum.value + words[0], sum.enabled + words[1], sum.running + words[2]};
    }
  }
  return counts;
}

}  // namespace brazier

// The perf sampler: plain perf events, with a copy of the stack in every sample. It needs no BPF,
// and no rights beyond tracing the target.
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include <bit>
#include <mutex>
#include <set>

#include "agent/containers/tasks.h"
#include "agent/events/perf_event.h"
#include "agent/processes/process_image.h"
#include "agent/sampling/perf/perf_clock.h"
#include "agent/sampling/perf/perf_records.h"
#include "agent/sampling/perf/perf_ring.h"
#include "agent/sampling/sample_source.h"
#include "base/file.h"
#include "base/log.h"

namespace brazier {
namespace {

constexpr size_t kSmallestRing = 128 << 10;  // two samples
constexpr size_t kLargestRing = 8 << 20;
constexpr size_t kFewSamplings = 8;

// A program lies below the libraries that it loads.
bool IsCalled(const ProcessImage& process, const std::string& comm) {
  if (CommMatches(comm, process.name)) return true;
  const auto program = std::ranges::find_if_not(process.mappings, &Mapping::anonymous);
  return program != process.mappings.end() && CommMatches(comm, BaseName(program->area->path));
}

perf_event_attr RecordsOnly(bool inherit) {
  perf_event_attr attr = DummyEventAttr();
  AskForProcessRecords(attr);
  attr.inherit = inherit;
  return attr;
}

class PerfSampling;

// What the source and its samplings share.
struct Shared {
  std::mutex mutex;
  std::set<PerfSampling*> samplings;
  UniqueFd epoll{epoll_create1(EPOLL_CLOEXEC)};
  size_t budget = 0;
  PerfClock clock;
};

class PerfSampling : public Sampling {
 public:
  PerfSampling(Shared& shared, SamplingOptions options)
      : shared_(shared),
        options_(std::move(options)),
        attr_(SamplingAttr(options_)),
        rings_([this](int cpu) { return OpenRing(cpu); }) {
    AskForStackCopies(attr_);
    AskForProcessRecords(attr_);
  }

  ~PerfSampling() override {
    const std::lock_guard lock(shared_.mutex);
    shared_.samplings.erase(this);
  }

  absl::Status Start() override {
    const std::lock_guard lock(shared_.mutex);
    RETURN_IF_ERROR(OpenRings());
    const Selection& selection = options_.selection;
    const bool by_task = !selection.pids.empty() || !selection.tids.empty() || selection.uid;
    absl::Status status = absl::PermissionDeniedError("only per-task clocks fit");
    if (!by_task && (selection.cgroups || selection.comm.empty())) status = OpenWide();
    // A cgroup has no perf_event state until some controller has been enabled on the machine.
    if ((absl::IsPermissionDenied(status) || absl::IsNotFound(status)) &&
        (by_task || selection.cgroups || !selection.comm.empty())) {
      status = OpenTasks();
    }
    if (status.ok()) shared_.samplings.insert(this);
    return status;
  }

  void Stop() override {
    const std::lock_guard lock(shared_.mutex);
    scopes_.clear();
  }

  absl::Status SetCgroups(const CgroupFilter& filter) override {
    const std::lock_guard lock(shared_.mutex);
    options_.selection.cgroups = filter;
    return by_task_ ? absl::OkStatus() : OpenWide();
  }

  void TakeDrops(std::map<std::string, int64_t>& drops) override {
    const std::lock_guard lock(shared_.mutex);
    if (lost_ > 0) drops["ring full"] += std::exchange(lost_, 0);
  }

  bool Wants(const ProcessImage& process, const ContainerRef& container) const override {
    const std::lock_guard lock(shared_.mutex);
    const Selection& selection = options_.selection;
    if (!selection.comm.empty() && !IsCalled(process, selection.comm)) return false;
    // Events are inherited all the same, for the sake of later threads.
    if (!selection.inherit && !selection.pids.empty() &&
        std::ranges::count(selection.pids, process.pid) == 0) {
      return false;
    }
    // A container's own verdict comes before its pod's.
    for (const ContainerRef& ref : {container, ContainerRef{"", container.pod_uid}}) {
      for (const auto& [listed, wanted] : verdicts_) {
        if (listed == ref) return wanted;
      }
    }
    return true;
  }

  // These two are called with the mutex held.
  void Drain(std::vector<Event>& events) {
    for (auto& [cpu, ring] : rings_.values()) {
      ring->Drain([&](const perf_event_header& header, absl::string_view body) {
        if (header.type == PERF_RECORD_LOST) lost_ += static_cast<int64_t>(LostCount(body));
        std::optional<Event> event = header.type == PERF_RECORD_SAMPLE
                                         ? DecodeSample(attr_, body)
                                         : DecodeProcessRecord(header, body);
        if (!event) return;
        event->time = shared_.clock.ToMonotonic(event->time);
        if (auto* sample = std::get_if<RawSample>(&event->what)) {
          sample->recording = options_.recording;
          if (sample->unfinished) sample->unfinished->walk.max_depth = options_.max_depth;
        }
        const auto* named = std::get_if<Named>(&event->what);
        if (named != nullptr && named->by_exec) {
          events.push_back({event->time + 1, event->pid, event->tid, EnteredRecording{}});
        }
        events.push_back(*std::move(event));
      });
    }
  }

  void FollowCpus(const std::vector<int>& online) {
    if (!rings_.Follow(online).ok()) return;
    // A task that has ended fails here, and its old events still serve its children.
    for (auto& [name, scope] : scopes_) scope.Follow(online).IgnoreError();
  }

 private:
  // All of one size, or the first CPUs would take all the memory that a user may lock.
  absl::Status OpenRings() {
    const std::vector<int> cpus = OnlineCpus();
    // A pattern makes a sampling of each tracepoint.
    const size_t part = shared_.samplings.size() < kFewSamplings ? 2 : 32;
    const size_t share = std::bit_floor(shared_.budget / part / cpus.size());
    for (ring_bytes_ = std::clamp(share, kSmallestRing, kLargestRing);; ring_bytes_ /= 2) {
      absl::Status status = rings_.Follow(cpus);
      if (!absl::IsResourceExhausted(status) || ring_bytes_ == kSmallestRing) return status;
      rings_.values().clear();
    }
  }

  absl::StatusOr<std::unique_ptr<PerfRing>> OpenRing(int cpu) const {
    ASSIGN_OR_RETURN(UniqueFd owner, OpenPerfEvent(DummyEventAttr(), {.task = getpid()}, cpu));
    const size_t least = scopes_.empty() ? ring_bytes_ : kSmallestRing;  // for a CPU that is late
    return PerfRing::Map(std::move(owner), ring_bytes_, least, shared_.epoll.get());
  }

  // `cgroup` is kept open for CPUs that come later.
  absl::Status Add(const std::string& name, perf_event_attr attr, int task,
                   std::shared_ptr<UniqueFd> cgroup = nullptr) {
    if (scopes_.contains(name)) return absl::OkStatus();
    PerCpu<UniqueFd> events([=, this](int cpu) -> absl::StatusOr<UniqueFd> {
      // Code that runs on the chosen CPUs may have been mapped on another.
      const perf_event_attr here =
          options_.selection.takes_cpu(cpu) ? attr : RecordsOnly(task >= 0);
      ASSIGN_OR_RETURN(UniqueFd event,
                       OpenPerfEvent(here, {task, cgroup ? cgroup->get() : -1}, cpu));
      // Until it has a ring, it writes no sample.
      if (here.type == PERF_TYPE_TRACEPOINT) RETURN_IF_ERROR(options_.event.SetFilter(event.get()));
      if (ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, rings_.values().at(cpu)->fd()) != 0) {
        return ErrnoError("cannot share a perf ring");
      }
      return event;
    });
    std::vector<int> cpus;
    for (const auto& [cpu, ring] : rings_.values()) cpus.push_back(cpu);
    RETURN_IF_ERROR(events.Follow(cpus));
    scopes_.emplace(name, std::move(events));
    return absl::OkStatus();
  }

  // Clocks for whole cgroups or CPUs, which see every process however brief.
  absl::Status OpenWide() {
    const std::optional<CgroupFilter>& filter = options_.selection.cgroups;
    verdicts_.clear();
    if (filter) {
      for (const Cgroup& cgroup : filter->exclude) AddVerdict(cgroup, false);
      for (const Cgroup& cgroup : filter->include) AddVerdict(cgroup, true);
    }
    const bool everything = !filter || filter->include_unlisted;
    const std::vector<std::string> folders =
        everything ? std::vector<std::string>{""} : filter->perf_event_folders;
    std::erase_if(scopes_,
                  [&](const auto& scope) { return !std::ranges::count(folders, scope.first); });
    if (everything) return Add("", attr_, -1);
    if (folders.size() < filter->include.size()) {
      return absl::PermissionDeniedError("the cgroup has no perf_event controller");
    }
    for (const std::string& folder : folders) {
      absl::StatusOr<UniqueFd> cgroup = OpenFile(folder, O_RDONLY | O_DIRECTORY);
      if (!cgroup.ok()) continue;  // its container has just ended
      RETURN_IF_ERROR(Add(folder, attr_, -1, std::make_shared<UniqueFd>(*std::move(cgroup))));
    }
    return absl::OkStatus();
  }

  void AddVerdict(const Cgroup& cgroup, bool wanted) {
    const ContainerRef ref = ParseCgroupPath(cgroup.folder);
    if (ref != ContainerRef{}) verdicts_.emplace_back(ref, wanted);
  }

  absl::Status OpenTasks() {
    by_task_ = true;
    scopes_.clear();
    const std::vector<int>& tids = options_.selection.tids;
    // Threads that are not sampled still map code that the others run.
    const perf_event_attr records_only = RecordsOnly(true);
    attr_.inherit = tids.empty();
    const std::vector<int> pids = ListProcesses(options_.selection);
    if (pids.empty() && options_.selection.pids.empty() && tids.empty()) {
      return absl::NotFoundError(
          "nothing matched the target, and the perf sampler cannot wait for it here; start the "
          "program first, or give it as the command");
    }
    for (const int pid : pids) {
      for (const int tid : ListThreads(pid)) {
        const std::string name = std::to_string(tid);
        const bool sampled = tids.empty() || std::ranges::count(tids, tid) > 0;
        absl::Status status = Add(name, sampled ? attr_ : records_only, tid);
        if (absl::IsPermissionDenied(status) && !attr_.exclude_kernel) {
          attr_.exclude_kernel = attr_.exclude_callchain_kernel = 1;
          status = Add(name, sampled ? attr_ : records_only, tid);
        }
        if (!status.ok() && IsThreadAlive(tid)) return status;
      }
    }
    if (attr_.exclude_kernel && !options_.event.exclude_kernel) {
      LogWarning("time in the kernel is left out; it needs CAP_PERFMON");
    }
    if (options_.event.is_clock() && tids.empty()) {
      LogWarning("using per-task clocks, which miss processes that run for less than a period");
    }
    return absl::OkStatus();
  }

  Shared& shared_;
  SamplingOptions options_;
  perf_event_attr attr_;
  size_t ring_bytes_ = 0;
  PerCpu<std::unique_ptr<PerfRing>> rings_;
  std::map<std::string, PerCpu<UniqueFd>> scopes_;  // by cgroup folder or thread id
  std::vector<std::pair<ContainerRef, bool>> verdicts_;
  bool by_task_ = false;
  int64_t lost_ = 0;
};

class PerfSource : public SampleSource {
 public:
  explicit PerfSource(size_t budget) { shared_.budget = budget; }

  absl::string_view name() const override { return "perf"; }

  absl::StatusOr<std::unique_ptr<Sampling>> Open(const SamplingOptions& options) override {
    if (options.event.needs_bpf()) {
      return absl::UnimplementedError(
          options.event.name +
          " needs the BPF sampler; 'brazier doctor' says what that lacks here");
    }
    return std::make_unique<PerfSampling>(shared_, options);
  }

  bool Wait(int wake, absl::Duration timeout) override {
    pollfd fds[] = {{wake, POLLIN}, {shared_.epoll.get(), POLLIN}};
    return poll(fds, std::size(fds), static_cast<int>(absl::ToInt64Milliseconds(timeout))) != 0;
  }

  void Drain(std::vector<Event>& events) override {
    const std::lock_guard lock(shared_.mutex);
    for (PerfSampling* sampling : shared_.samplings) sampling->Drain(events);
  }

  void FollowCpus() override {
    const std::vector<int> online = OnlineCpus();
    const std::lock_guard lock(shared_.mutex);
    shared_.clock.Follow();
    for (PerfSampling* sampling : shared_.samplings) sampling->FollowCpus(online);
  }

 private:
  Shared shared_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<SampleSource>> OpenPerfSource(size_t budget) {
  RETURN_IF_ERROR(OpenPerfEvent(DummyEventAttr(), {.task = getpid()}, -1).status());
  return std::make_unique<PerfSource>(budget);
}

}  // namespace brazier

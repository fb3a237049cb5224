#include "agent/daemon/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>

#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "agent/daemon/control_server.h"
#include "agent/daemon/health.h"
#include "agent/daemon/memory_watch.h"
#include "agent/daemon/take_over.h"
#include "agent/daemon/triggers.h"
#include "agent/doctor/machine.h"
#include "agent/pods/service_address.h"
#include "agent/uplink/upload_cache.h"
#include "base/doorbell.h"
#include "base/file.h"
#include "base/log.h"

namespace brazier {
namespace {

constexpr absl::Duration kLongestRest = absl::Seconds(10);
constexpr absl::Duration kLookForTasksAfter = absl::Seconds(1);
constexpr absl::Duration kRetryAfter = absl::Seconds(30);
constexpr absl::Duration kDrainTime = absl::Seconds(5);

absl::StatusOr<UniqueFd> LockStateDir(const std::string& path) {
  namespace fs = std::filesystem;
  if (std::error_code error; fs::create_directories(path, error)) {
    fs::permissions(path, fs::perms::owner_all, error);
  } else if (error) {
    return ErrnoError("cannot make the state folder " + path, error.value());
  }
  ASSIGN_OR_RETURN(UniqueFd lock, OpenFile(path + kLockFile, O_RDWR | O_CREAT | O_NOFOLLOW, 0600));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  return absl::FailedPreconditionError("another agent is using " + path +
                                       "; pass another --state-dir");
}

// Carries the collector's requests from the uplink's thread to the main loop.
class Inbox {
 public:
  void Put(const CaptureRequest& request) {
    const std::lock_guard lock(mutex_);
    if (requests_.size() < kMaxRequests) requests_.emplace_back(request).reason.clear();
    bell_.Ring();
  }
  void Wake() { bell_.Ring(); }
  // Until a request or a signal has come, `other` has rung, or `deadline`. `other` may be null.
  std::vector<CaptureRequest> Await(absl::Time deadline, const StopSignal& stop, Doorbell* other) {
    pollfd fds[] = {{bell_.fd(), POLLIN}, {stop.fd(), POLLIN}, {other ? other->fd() : -1, POLLIN}};
    const timespec left = absl::ToTimespec(std::clamp(deadline - absl::Now(), {}, kLongestRest));
    if (ppoll(fds, std::size(fds), &left, nullptr) == 0) return {};
    bell_.Clear();
    if (other != nullptr) other->Clear();
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  static constexpr size_t kMaxRequests = 256;
  std::mutex mutex_;
  std::vector<CaptureRequest> requests_;
  Doorbell bell_;
};

struct Sampling {
  Selection selection;
  std::unique_ptr<Pipeline> pipeline;
  std::unique_ptr<Recording> recording;
};

// Adds to `locks` those that come of replacing an older pod's agent.
absl::StatusOr<Sampling> StartSampling(const AgentOptions& options, Scope& scope,
                                       std::vector<UniqueFd>& locks) {
  Sampling sampling;
  ASSIGN_OR_RETURN(sampling.pipeline, Pipeline::Start(options.pipeline));
  // Not sooner, so that an agent which cannot sample does not displace one that can.
  if (!options.own_pod.empty()) {
    ASSIGN_OR_RETURN(std::vector<UniqueFd> theirs, TakeOver(options.state_dir, scope));
    std::ranges::move(theirs, std::back_inserter(locks));
  }
  RecordingOptions recording = options.recording;
  recording.max_bytes = options.window_bytes();
  recording.continuous = true;
  recording.needs_container = options.kubernetes;
  ASSIGN_OR_RETURN(recording.selection, scope.Select());
  sampling.selection = recording.selection;
  ASSIGN_OR_RETURN(sampling.recording, sampling.pipeline->Record(recording));
  return sampling;
}

void LogCures() {
  for (const Finding& finding : CheckMachine()) {
    if (finding.level == Finding::kOk) continue;
    LogText(finding.level == Finding::kBroken ? LogLevel::kError : LogLevel::kWarning,
            finding.check + ": " + finding.detail + "\nCure: " + finding.cure);
  }
}

std::vector<Triggers::Observation> ObserveContainers(Scope& scope, const Selection& selection,
                                                     const TriggerOptions& options) {
  std::vector<Triggers::Observation> observations;
  const std::vector<Hierarchy> hierarchies = ReadHierarchies();
  for (Candidate& container : scope.Containers()) {
    if (container.ref.container_id.empty() || scope.AwaitsNames(container.labels)) continue;
    if (auto reading = ReadCpu(hierarchies, selection.cgroups->hierarchy, container.cgroup)) {
      observations.push_back({std::move(container.labels), *std::move(reading)});
      if (options.oom_within > absl::ZeroDuration()) {
        observations.back().memory =
            MemoryCgroup::Of(hierarchies, selection.cgroups->hierarchy, container.cgroup).Read();
      }
    }
  }
  return observations;
}

absl::StatusOr<UplinkOptions> LinkOptions(const AgentOptions& options) {
  UplinkOptions link = options.uplink;
  link.node = options.labels.at("node");
  link.spool_dir = options.state_dir + "/spool";
  ASSIGN_OR_RETURN(const HostPort collector, HostPort::Parse(link.collector));
  if (const auto address = ServiceIpWithoutDns(collector.host, options.api.credentials)) {
    LogWarning("DNS does not resolve %s; using its cluster IP", collector.host);
    link.collector = HostPort{*address, collector.port}.ToString();
    LinkSecurity& security = link.security;
    if (security.uses_tls() && security.server_name.empty()) security.server_name = collector.host;
  }
  return link;
}

// Where the windows go: to a collector, to an OpenTelemetry receiver, or to both.
struct Destinations {
  void Send(Profile window) const {
    if (otlp != nullptr) otlp->Send(window);
    if (uplink != nullptr) uplink->Send(std::move(window));
  }

  void Drain(const AgentOptions& options) const {
    if (otlp != nullptr && !otlp->Drain(kDrainTime))
      LogWarning("%s did not take the last profiles, which are lost", options.otlp.address);
    if (uplink == nullptr) return LogInfo("stopped");
    if (uplink->Drain(uplink->state().connected ? kDrainTime : absl::Seconds(1))) {
      LogInfo("stopped; the collector has everything");
    } else {
      LogInfo("stopped; what the collector lacks stays in %s/spool", options.state_dir);
    }
  }

  std::unique_ptr<Uplink> uplink;
  std::unique_ptr<OtlpExporter> otlp;
};

absl::StatusOr<Destinations> Connect(const AgentOptions& options, const std::string& sampler,
                                     Inbox& inbox, UploadCache& uploads) {
  Destinations destinations;
  if (!options.uplink.collector.empty()) {
    ASSIGN_OR_RETURN(UplinkOptions link, LinkOptions(options));
    link.sampler = sampler;
    link.on_capture = [&inbox](const CaptureRequest& request) { inbox.Put(request); };
    link.on_debug_files =
        std::bind_front(&UploadCache::Update, &uploads, link.collector, link.security);
    ASSIGN_OR_RETURN(destinations.uplink, Uplink::Start(link));
  }
  if (!options.otlp.address.empty()) {
    ASSIGN_OR_RETURN(destinations.otlp, OtlpExporter::Start(options.otlp));
  }
  return destinations;
}

// The same scope and windows.
AgentOptions OffCpuOptions(AgentOptions options, const Selection& selection) {
  options.recording = {.selection = selection,
                       .event = "off-cpu",
                       .frequency = options.recording.frequency,
                       .max_bytes = options.window_bytes(),
                       .continuous = true,
                       .needs_container = options.kubernetes};
  return options;
}

// Null if it cannot be had, which must not cost the CPU profile.
std::unique_ptr<Continuous> StartOffCpu(const AgentOptions& options, Scope& scope,
                                        Pipeline& pipeline, std::function<void(Profile)> sink) {
  absl::StatusOr<std::unique_ptr<Recording>> recording = pipeline.Record(options.recording);
  if (!recording.ok()) {
    LogError("going on without --off-cpu: %s", recording.status().message());
    return nullptr;
  }
  return std::make_unique<Continuous>(options, scope, options.recording.selection,
                                      *std::move(recording), std::move(sink));
}

absl::Status Serve(const AgentOptions& options, Scope& scope, Sampling sampling, Health& health,
                   UploadCache& uploads, StopSignal& stop) {
  Inbox inbox;
  const std::string sampler(sampling.pipeline->sampler());
  ASSIGN_OR_RETURN(const Destinations destinations, Connect(options, sampler, inbox, uploads));
  Uplink* const uplink = destinations.uplink.get();
  ASSIGN_OR_RETURN(UniqueFd listener, ListenIn(options.state_dir));

  const auto send = [&destinations](Profile window) { destinations.Send(std::move(window)); };
  Continuous continuous(options, scope, sampling.selection, std::move(sampling.recording), send);
  const AgentOptions wait_options = OffCpuOptions(options, sampling.selection);
  const std::unique_ptr<Continuous> waits =
      options.off_cpu ? StartOffCpu(wait_options, scope, *sampling.pipeline, send) : nullptr;
  {
    std::optional<MemoryWatch> memory;
    if (!options.no_memory) {
      memory.emplace(options, scope, sampling.selection, *sampling.pipeline, continuous,
                     MemoryWatch::Outputs{send, uplink, [&inbox] { inbox.Wake(); }});
    }
    Captures captures(options, scope, *sampling.pipeline, uplink);
    std::vector<Continuous*> profiles = {&continuous};
    if (waits != nullptr) profiles.push_back(waits.get());
    const ControlServer server(std::move(listener), options, scope, profiles, captures);
    health.Report(absl::OkStatus(), scope.Readiness());
    LogInfo("sampling %s at %d Hz with the %s sampler, for %s",
            options.sidecar.empty() ? DescribeTarget(options.target) : "this pod",
            options.recording.frequency, sampler,
            uplink != nullptr ? options.uplink.collector : options.otlp.address);

    Triggers triggers(options.triggers);
    const Selection tasks = options.target.tasks();
    TargetWatch watch({}, tasks);
    absl::Time next_check = options.triggers.any() ? absl::InfinitePast() : absl::InfiniteFuture();
    do {
      health.Report(absl::OkStatus(), scope.Readiness());
      absl::Time due = std::min(next_check, continuous.Tick(absl::Now()));
      if (waits != nullptr) due = std::min(due, waits->Tick(absl::Now()));
      if (memory) due = std::min(due, memory->Tick(absl::Now()));
      if (!tasks.pids.empty() || !tasks.tids.empty()) {
        due = std::min(due, absl::Now() + kLookForTasksAfter);
      }
      for (const CaptureRequest& request : inbox.Await(due, stop, scope.bell())) {
        captures.Store(request);
      }
      const absl::Time now = absl::Now();
      if (now < next_check) continue;
      next_check = now + options.triggers.window;
      if (auto request =
              triggers.Check(now, ObserveContainers(scope, sampling.selection, options.triggers))) {
        if (sampler != "bpf" && request->event == "wall")
          request->event = "cpu";  // only BPF sees waits
        request->id = uplink->BeginTriggeredCapture(*request);
        captures.Store(*request);
      }
    } while (!stop.Wait(absl::ZeroDuration()) && !watch.Ended());
    health.Report(absl::UnavailableError("stopping"));
  }
  continuous.Stop();
  if (waits != nullptr) waits->Stop();
  destinations.Drain(options);
  return absl::OkStatus();
}

}  // namespace

absl::Status RunDaemon(const AgentOptions& options, StopSignal& stop) {
  // An older pod's agent may have the folder until we take over from it.
  const bool lock_later = !options.own_pod.empty();
  std::vector<UniqueFd> locks;
  if (!lock_later) {
    ASSIGN_OR_RETURN(locks.emplace_back(), LockStateDir(options.state_dir));
  }
  Pipeline::PrepareHeap();
  Health health;
  if (!options.http.empty()) RETURN_IF_ERROR(health.Serve(options.http));
  ASSIGN_OR_RETURN(const std::unique_ptr<Scope> scope,
                   options.sidecar.empty() ? MakeNodeScope(options) : MakeSidecarScope(options));
  RETURN_IF_ERROR(CheckTasks(options.target));
  RETURN_IF_ERROR(scope->Select().status());

  const std::shared_ptr<UploadCache> uploads = UploadCache::Create(
      options.state_dir + "/debug-files",
      [&](const ContainerRef& ref) { return LabelValue(scope->Describe(ref), "namespace"); });
  Uploads::Install(uploads);
  const absl::Cleanup stop_uploads = [&] { uploads->Stop(); };

  absl::Status logged;
  do {
    absl::StatusOr<Sampling> sampling = StartSampling(options, *scope, locks);
    if (sampling.ok() && lock_later) {
      ASSIGN_OR_RETURN(locks.emplace_back(), LockStateDir(options.state_dir));
    }
    if (sampling.ok()) return Serve(options, *scope, *std::move(sampling), health, *uploads, stop);
    if (absl::IsInvalidArgument(sampling.status())) return sampling.status();
    health.Report(sampling.status());
    if (std::exchange(logged, sampling.status()) != sampling.status()) {
      LogError("cannot sample, and will keep trying: %s", logged.message());
      LogCures();
    }
  } while (!stop.Wait(kRetryAfter));
  return absl::OkStatus();
}

}  // namespace brazier

#include "agent/daemon/memory_watch.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "agent/daemon/triggers.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/units.h"
#include "profile/memory.h"
#include "profile/merge.h"

namespace brazier {
namespace {

constexpr int kWindowsInSnapshot = 6, kWindowsInReading = 3;
constexpr size_t kMaxKills = 256;  // that wait
constexpr absl::Duration kTogether = absl::Milliseconds(200);
constexpr absl::Duration kPatience =
    absl::Seconds(15);  // for the victim to come through the queues
constexpr absl::Duration kQuietAfterCapture = absl::Seconds(10);
constexpr absl::Duration kCpuBeforeKill = absl::Minutes(2);

Counter kills_seen("brazier_agent_oom_kills_total", "Processes that the kernel killed for memory.");

// The last snapshot that has a sample which passes `test`, as of `time`.
Profile SnapshotWith(absl::StatusOr<Profile> snapshots, int64_t time, auto test) {
  if (!snapshots.ok()) return {};
  int64_t taken = 0;
  for (const Sample& sample : snapshots->samples) {
    if (test(sample.time, snapshots->thread(sample.thread).pid))
      taken = std::max(taken, sample.time);
  }
  std::erase_if(snapshots->samples, [&](const Sample& sample) { return sample.time != taken; });
  for (Sample& sample : snapshots->samples) sample.time = time;
  snapshots->drops.clear();
  return *std::move(snapshots);
}

void AddGrowth(Profile& resident) {
  for (size_t i = 0, count = resident.samples.size(); i < count; ++i) {
    if (std::exchange(resident.samples[i].attributes, {}) == AttributesId{}) continue;
    Sample grown = resident.samples[i];
    Series series = resident.series(grown.series);
    series.event = kResidentGrowth;
    grown.series = resident.AddSeries(series);
    resident.samples.push_back(grown);
  }
}

}  // namespace

MemoryWatch::MemoryWatch(const AgentOptions& options, Scope& scope, const Selection& selection,
                         Pipeline& pipeline, Continuous& cpu, Outputs outputs)
    : options_(options),
      scope_(scope),
      cpu_(cpu),
      outputs_(std::move(outputs)),
      gauge_(scope, selection.cgroups ? selection.cgroups->hierarchy : 0),
      next_reading_(RoundTime(absl::Now(), kWindowsInReading * options.interval)) {
  next_reading_ += kWindowsInReading * options.interval;
  Keep(resident_, kResident, selection, pipeline);
  Keep(in_use_, kInUse, selection, pipeline);
  Keep(allocated_, kAllocated, selection, pipeline);
}

void MemoryWatch::Keep(Kept& kept, const char* event, const Selection& selection,
                       Pipeline& pipeline) {
  AgentOptions& options = kept.options = options_;
  options.interval *= kWindowsInSnapshot;
  options.look_back =
      &kept == &allocated_ ? absl::ZeroDuration() : 2 * options.interval + absl::Minutes(2);
  options.recording = {.selection = selection,
                       .event = event,
                       .max_stack = options_.recording.max_stack,
                       .max_bytes = options.window_bytes(),
                       .continuous = true,
                       .needs_container = options.kubernetes};
  options.recording.on_kill = [this](const OomKill& kill) {
    kills_seen.Add();
    const std::lock_guard lock(mutex_);
    if (kills_.size() < kMaxKills) kills_.push_back(kill);
    outputs_.wake();
  };
  absl::StatusOr<std::unique_ptr<Recording>> recording = pipeline.Record(options.recording);
  if (!recording.ok())
    return LogInfo("going on without %s and captures of OOM kills: %s", event,
                   recording.status().message());
  kept.profile = std::make_unique<Continuous>(options, scope_, selection, *std::move(recording),
                                              [this](Profile window) {
                                                if (scheduled_ && !window.samples.empty())
                                                  outputs_.window(std::move(window));
                                              });
}

absl::Time MemoryWatch::Tick(absl::Time now) {
  std::unique_lock lock(mutex_);
  const std::vector<OomKill> kills = std::exchange(kills_, {});
  lock.unlock();
  for (const OomKill& kill : kills) Notice(kill);

  // A container that is killed as it starts has no name yet.
  std::erase_if(quiet_until_, [&](const auto& entry) { return entry.second <= now; });
  std::erase_if(incidents_, [&](const Incident& incident) {
    const ContainerRef& container = incident.largest.container;
    const absl::Duration age = now - incident.first;
    if (age < kTogether || quiet_until_.contains(container.container_id) ||
        (age < scope_.Patience() && scope_.AwaitsNames(scope_.Describe(container))))
      return false;
    if (!Seal(incident, age > kPatience + scope_.Patience())) return false;
    quiet_until_[container.container_id] = now + kQuietAfterCapture;
    return true;
  });

  const absl::Duration every = kWindowsInReading * options_.interval;
  if (now >= next_reading_ || next_reading_ - now > every) {
    next_reading_ = RoundTime(now + every, every);
    if (Profile use = outputs_.uplink != nullptr ? gauge_.Read() : Profile(); !use.samples.empty())
      outputs_.uplink->Send(std::move(use));
  }
  absl::Time due = next_reading_;
  for (const Incident& incident : incidents_)
    due = std::min(due, now + std::clamp(now - incident.first, kTogether, absl::Seconds(2)));
  scheduled_ = true;
  for (const Kept* kept : {&resident_, &in_use_, &allocated_}) {
    if (kept->profile != nullptr) due = std::min(due, kept->profile->Tick(now));
  }
  scheduled_ = false;
  return due;
}

// The cgroup is read at once, before its runtime removes it.
void MemoryWatch::Notice(const OomKill& kill) {
  if (outputs_.uplink == nullptr || scope_.ChoiceOf(kill.container) == Choice::kRefused) return;
  const auto same = std::ranges::find(incidents_, kill.container,
                                      [](const Incident& each) { return each.largest.container; });
  if (same != incidents_.end()) {
    ++same->victims;
    // A later one would not be in the same snapshot.
    if (kill.resident > same->largest.resident && kill.time - same->first < kTogether)
      same->largest = kill;
    return;
  }
  if (incidents_.size() >= kMaxKills) return;
  const std::string& id = kill.container.container_id;
  std::optional<MemoryUse> use = id.empty() ? std::nullopt : gauge_.UseOf(id);
  if (use && kill.used != 0) {
    // The victim has let go of its own by now.
    use->anonymous = std::max<int64_t>(
        static_cast<int64_t>(kill.used) - use->files - use->shared - use->kernel, 0);
  }
  incidents_.push_back({kill, kill.time, 1, use});
}

// False if it is to be tried again.
bool MemoryWatch::Seal(const Incident& incident, bool last_try) {
  const OomKill& kill = incident.largest;
  if (scope_.ChoiceOf(kill.container) != Choice::kAllowed) return true;
  const std::string& id = kill.container.container_id;
  const Target target = id.empty() ? Target{.pids = {kill.pid}} : Target{.container = id};
  Labels labels = scope_.Describe(kill.container);

  const int64_t time = absl::ToUnixNanos(kill.time);
  Profile capture =
      SnapshotWith(resident_.profile->LookBack(target, absl::Hours(1)), time,
                   [&](int64_t taken, int pid) { return taken >= time && pid == kill.pid; });
  if (capture.samples.empty() && kill.resident > 0 && !last_try) return false;
  AddGrowth(capture);
  if (in_use_.profile != nullptr) {
    Merge(SnapshotWith(in_use_.profile->LookBack(target, absl::Hours(1), /*cut=*/false), time,
                       [&](int64_t taken, int) { return taken < time; }),
          capture);
  }
  if (incident.use) Reading{capture, labels, time}.Add(*incident.use);
  if (absl::StatusOr<Profile> cpu = cpu_.LookBack(target, absl::Now() - kill.time + kCpuBeforeKill);
      cpu.ok()) {
    std::erase_if(cpu->samples, [time](const Sample& sample) { return sample.time > time; });
    cpu->drops.clear();
    Merge(*cpu, capture);
  }
  capture.start_time = time;
  for (const Sample& sample : capture.samples)
    capture.start_time = std::min(capture.start_time, sample.time);
  capture.end_time = time + 1;

  std::string reason = absl::StrCat(kOomKill, ": ", kill.Describe());
  if (incident.victims > 1)
    absl::StrAppend(&reason, ", and so were ", incident.victims - 1, " more");
  if (const auto& use = incident.use) {
    absl::StrAppend(&reason, ". In use: ", FormatSize(use->anonymous), " anonymous, ",
                    FormatSize(use->files), " of files, ", FormatSize(use->shared), " shared, ",
                    FormatSize(use->kernel), " in the kernel");
  }
  LogInfo("%s: %s", id.empty() ? "outside containers" : DisplayName(labels), reason);
  const CaptureRequest request = {
      .selector = id.empty()
                      ? Selector::Of({{"node", options_.labels.at("node")}, {"process", kill.name}})
                            .ToString()
                      : SelectorFor(labels),
      .event = kResident,
      .frequency = 0,
      .reason = reason};
  outputs_.uplink->FinishCapture(outputs_.uplink->BeginTriggeredCapture(request),
                                 std::move(capture));
  return true;
}

}  // namespace brazier

#include "agent/capture/capture.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "agent/bpf/shared.h"
#include "agent/capture/evidence.h"
#include "agent/cgroups/transient_cgroup.h"
#include "agent/containers/tasks.h"
#include "agent/events/event_kind.h"
#include "profile/accounts.h"
#include "profile/dump.h"
#include "profile/levels.h"
#include "profile/merge.h"
#include "profile/waits.h"

namespace brazier {
namespace {

// Each is a recording, of which an agent's pipeline keeps most for others.
constexpr size_t kMaxSharedEvents = 8;
constexpr size_t kMaxOwnEvents = BZ_MAX_RECORDINGS;

// The names that the events' series will have.
absl::StatusOr<std::vector<std::string>> SeriesNames(const std::vector<std::string>& events,
                                                     size_t most) {
  if (events.empty() || events.size() > most) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a capture takes 1 to ", most, " events, not ", events.size(),
        "; 'brazier stat' counts more, and raw_syscalls:sys_enter is every system call"));
  }
  std::vector<std::string> names;
  for (const std::string& given : events) {
    if (given == kAccounts) {
      names.emplace_back(kMemoryUsed);
      continue;
    }
    ASSIGN_OR_RETURN(EventKind event, FindEvent(given));
    ASSIGN_OR_RETURN(event, ForSampling(std::move(event)));
    if (const auto same = std::ranges::find(names, event.name); same != names.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat(events[same - names.begin()], " and ", given, " are both recorded as ",
                       event.name, ", and could not be told apart; give one of them"));
    }
    names.push_back(event.name);
  }
  return names;
}

// A cgroup's accounts say nothing of a part of its tasks.
bool TakesWholeCgroups(const Selection& selection) {
  return selection.cgroups && selection.cgroups->exclude.empty() && !selection.names_tasks() &&
         selection.cpus.empty();
}

// What must outlive a recording. Either is null when it is not ours.
struct Owned {
  std::unique_ptr<TransientCgroup> cgroup;
  std::unique_ptr<Pipeline> pipeline;
};

class PipelineCapture : public Capture {
 public:
  // There is a recording for each event.
  PipelineCapture(Owned owned, std::vector<std::unique_ptr<Recording>> recordings,
                  std::vector<std::string> events, CapturePlan plan,
                  std::map<std::string, std::string> notes)
      : owned_(std::move(owned)),
        recordings_(std::move(recordings)),
        events_(std::move(events)),
        plan_(std::move(plan)),
        notes_(std::move(notes)),
        meter_(plan_.describe && TakesWholeCgroups(plan_.selection) ? plan_.selection : Selection{},
               plan_.describe),
        matched_(plan_.target.empty() || MatchesProcess(plan_.selection)) {}

  absl::StatusOr<State> Poll() override {
    meter_.Read(absl::Milliseconds(500));
    State state{.events = events_};
    for (const auto& recording : recordings_) state.samples += recording->samples();
    state.matched = matched_ = matched_ || state.samples > 0 || MatchesProcess(plan_.selection);
    if (events_ == std::vector<std::string>{kDumpEvent}) {
      state.ended = kDumped;
    } else if (!plan_.target.empty() && watch_.Ended()) {
      state.ended = DescribeTarget(plan_.target) + " has ended";
    } else if (absl::Now() - start_ >= plan_.longest) {
      state.ended = "the longest capture here is " + absl::FormatDuration(plan_.longest);
    }
    return state;
  }

  absl::StatusOr<Profile> Take() override { return TakeAll(false); }

  absl::StatusOr<Profile> Finish() override {
    const std::optional<CpuMeter::Usage> usage = meter_.Take();
    end_ = absl::Now();
    for (const auto& recording : recordings_) recording->Stop();
    Profile profile = TakeAll(true);
    profile.notes.insert(notes_.begin(), notes_.end());
    if (usage) profile.notes.merge(CpuNotes(*usage));
    return profile;
  }

  void RenameFromDownloads(Profile& profile) override {
    if (owned_.pipeline != nullptr) owned_.pipeline->RenameFromDownloads(profile);
  }

 private:
  Profile TakeAll(bool last) {
    Profile profile = TakeEvent(0);
    for (size_t i = 1; i < recordings_.size(); ++i) Merge(TakeEvent(i), profile);
    if (recordings_.size() > kMaxSharedEvents) KeepCommonTime(profile);
    plan_.edit(profile, last);
    return profile;
  }

  // Tracepoints start and stop one after another, which for many takes seconds. Their counts are to
  // be of one stretch of time.
  void KeepCommonTime(Profile& profile) const {
    const int64_t from = absl::ToUnixNanos(start_), until = absl::ToUnixNanos(end_);
    std::erase_if(profile.samples, [&](const Sample& sample) {
      const std::string& event = profile.series(sample.series).event;
      return (sample.time < from || sample.time > until) && !IsWaitEvent(event) && !IsLevel(event);
    });
    profile.start_time = std::max(profile.start_time, from);
    profile.end_time = std::max(profile.start_time, std::min(profile.end_time, until));
  }

  Profile TakeEvent(size_t index) {
    Profile profile = recordings_[index]->Take();
    if (recordings_.size() == 1) return profile;
    for (const auto& [reason, count] : std::exchange(profile.drops, {})) {
      profile.drops[absl::StrCat(reason, ", of ", events_[index])] = count;
    }
    return profile;
  }

  const Owned owned_;
  const absl::Time start_ = absl::Now();
  absl::Time end_ = absl::InfiniteFuture();
  const std::vector<std::unique_ptr<Recording>> recordings_;
  const std::vector<std::string> events_;
  const CapturePlan plan_;
  const std::map<std::string, std::string> notes_;
  TargetWatch watch_{plan_.target, plan_.selection};
  CpuMeter meter_;
  bool matched_;
};

absl::StatusOr<std::unique_ptr<Capture>> Start(Pipeline& pipeline, Owned owned, CapturePlan plan,
                                               const CaptureSpec& spec) {
  const bool evidence = spec.events == std::vector<std::string>{kEvidence};
  const std::vector<std::string> events =
      evidence ? std::vector<std::string>{kDumpEvent, kResident, "off-cpu", "cpu", kAccounts}
               : spec.events;
  ASSIGN_OR_RETURN(std::vector<std::string> names,
                   SeriesNames(events, owned.pipeline ? kMaxOwnEvents : kMaxSharedEvents));
  // Children are found through each thread, which for a dump is worth doing only once.
  if (names == std::vector<std::string>{kDumpEvent} && !plan.selection.pids.empty()) {
    if (std::vector<int> all = ListProcesses(plan.selection); !all.empty())
      plan.selection.pids = std::move(all);
    plan.selection.inherit = false;
  }
  RecordingOptions options = spec.recording;
  options.selection = plan.selection;
  options.allows = plan.allows;
  options.max_bytes /= names.size();
  pipeline.Prepare(plan.selection);
  std::vector<std::unique_ptr<Recording>> recordings;
  // Evidence is narrowed by what cannot be had, and says why.
  const std::map<std::string, std::string> dispensable = {
      {kDumpEvent, kWithoutDumps}, {kResident, kWithoutResident}, {"off-cpu", kWithoutWaits}};
  std::map<std::string, std::string> notes;
  for (const std::string& event : events) {
    options.event = event;
    absl::StatusOr<std::unique_ptr<Recording>> recording =
        event == kAccounts ? RecordAccounts(plan.selection, TakesWholeCgroups(plan.selection))
        : evidence && event == kDumpEvent ? RecordDumps(pipeline, options)
                                          : pipeline.Record(options);
    if (recording.ok()) {
      recordings.push_back(*std::move(recording));
    } else if (evidence && dispensable.contains(event)) {
      notes[dispensable.at(event)] = std::string(recording.status().message());
      std::erase(names, event);
    } else {
      return recording.status();
    }
  }
  return std::make_unique<PipelineCapture>(std::move(owned), std::move(recordings),
                                           std::move(names), std::move(plan), std::move(notes));
}

absl::StatusOr<std::unique_ptr<Pipeline>> StartPipeline(const CaptureSpec& spec,
                                                        PipelineOptions options) {
  options.bursts = std::ranges::any_of(spec.events, [](const std::string& name) {
    const absl::StatusOr<EventKind> event = FindEvent(name);
    return event.ok() && event->has_hits();
  });
  if (options.sampler == SamplerChoice::kAuto && spec.has_filters())
    options.sampler = SamplerChoice::kPerf;
  return Pipeline::Start(options);
}

auto NamingWith(const Labeller& labeller) {
  return [labeller](Profile& profile, bool) { labeller.Apply(profile); };
}

}  // namespace

bool CaptureSpec::has_filters() const {
  return std::ranges::any_of(
      events, [](const std::string& name) { return name.find(kFilterMark) != name.npos; });
}

bool CaptureSpec::needs_own_pipeline() const {
  return target.uid || !target.cpus.empty() || has_filters() || events.size() > kMaxSharedEvents;
}

absl::StatusOr<std::unique_ptr<Capture>> StartCapture(Pipeline& pipeline, CapturePlan plan,
                                                      const CaptureSpec& spec) {
  return Start(pipeline, {}, std::move(plan), spec);
}

absl::StatusOr<std::unique_ptr<Capture>> StartLocalCapture(const CaptureSpec& spec,
                                                           const PipelineOptions& options) {
  const Labeller labeller;
  CapturePlan plan{
      .target = spec.target,
      .edit = NamingWith(labeller),
      .describe = [labeller](const ContainerRef& ref) { return labeller.Describe(ref); }};
  if (spec.duration == absl::InfiniteDuration() && getenv("KUBERNETES_SERVICE_HOST") != nullptr) {
    plan.longest = absl::Minutes(10);
  }
  ASSIGN_OR_RETURN(plan.selection, ResolveTarget(spec.target, labeller));
  Owned owned;
  ASSIGN_OR_RETURN(owned.pipeline, StartPipeline(spec, options));
  Pipeline& pipeline = *owned.pipeline;
  return Start(pipeline, std::move(owned), std::move(plan), spec);
}

absl::StatusOr<std::unique_ptr<Capture>> StartChildCapture(int pid, const CaptureSpec& spec,
                                                           const PipelineOptions& options) {
  Owned owned;
  ASSIGN_OR_RETURN(owned.pipeline, StartPipeline(spec, options));
  Pipeline& pipeline = *owned.pipeline;
  const bool inherit = !spec.target.no_inherit;
  if (pipeline.sampler() == "perf" && inherit) owned.cgroup = TransientCgroup::Enclose(pid);
  CapturePlan plan{.selection = owned.cgroup ? Selection{.cgroups = owned.cgroup->filter()}
                                             : Selection{.pids = {pid}, .inherit = inherit},
                   .edit = NamingWith(Labeller())};
  return Start(pipeline, std::move(owned), std::move(plan), spec);
}

}  // namespace brazier

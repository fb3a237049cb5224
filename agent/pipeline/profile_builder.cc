#include "agent/pipeline/profile_builder.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "agent/pipeline/oom_kill.h"
#include "base/metrics.h"
#include "base/units.h"
#include "profile/memory.h"
#include "profile/selector.h"
#include "profile/waits.h"

namespace brazier {
namespace {

// The names that these entries keep alive are outside the namer's budget.
constexpr size_t kMaxRemembered = 16384;

constexpr char kRequestNote[] = "request context";

Counter reduced_requests("brazier_agent_reduced_requests_total",
                         "Samples that lost attributes, since their pod had too many in a window.");

}  // namespace

ProfileBuilder::ProfileBuilder(Options options, std::unique_ptr<Accumulator> accumulator)
    : options_(std::move(options)), accumulator_(std::move(accumulator)) {
  start_time_ = profile_.start_time = absl::GetCurrentTimeNanos();
}

void ProfileBuilder::Forget() {
  // Growing them again would cost more than the look-ups do.
  const size_t frames = frames_.size(), strings = strings_.size();
  frames_.clear();
  strings_.clear();
  frames_.reserve(frames);
  strings_.reserve(strings);
}

const ProfileBuilder::FrameIds& ProfileBuilder::Intern(const SharedNames& names) {
  if (const auto known = frames_.find(names); known != frames_.end()) return known->second;
  if (frames_.size() >= kMaxRemembered) Forget();
  FrameIds& ids = frames_[names];
  const auto intern = [this](const SharedText& text) {
    if (text.empty()) return StringId{};
    const auto [known, added] = strings_.try_emplace(text.identity());
    if (added) known->second = profile_.AddString(text);
    return known->second;
  };
  const StringId module = intern(names->module);
  const StringId build_id = intern(names->build_id);
  for (const NamedFrame& frame : names->frames) {
    ids.push_back(
        profile_.AddFrame({intern(frame.name), intern(frame.file), module, build_id, names->address,
                           frame.line, frame.start_line, frame.kind, frame.flags}));
  }
  return ids;
}

SeriesId ProfileBuilder::SeriesOf(const SampleInFlight& sample) {
  const std::shared_ptr<const ContainerRef>& container = sample.raw.container;
  const std::string& process = sample.image->name;
  if (series_ids_.size() >= kMaxRemembered) series_ids_.clear();
  SeriesId& id = series_ids_[{container, sample.publication, profile_.AddString(process)}];
  if (id == SeriesId{}) {
    Series series = options_.series;
    series.labels = {{"process", process}};
    if (container != nullptr) {
      series.labels.insert(
          {{"container_id", container->container_id}, {"pod_uid", container->pod_uid}});
    }
    if (const Publication* own = sample.publication.get()) {
      series.labels.insert(own->labels.begin(), own->labels.end());
      // The collector's quotas go by this label, so a container may not choose its own.
      if (container == nullptr || *container == ContainerRef{})
        series.labels["service_name"] = LabelValue(own->labels, kOwnServiceName);
      if (!own->note.empty()) profile_.notes[kRequestNote] = own->note;
    }
    std::erase_if(series.labels, [](const auto& label) { return label.second.empty(); });
    id = profile_.AddSeries(series);
  }
  return id;
}

AttributesId ProfileBuilder::AttributesOf(const SampleInFlight& sample,
                                          const Accumulator::Entry& entry) {
  const Labels* request = entry.request ?: sample.raw.attributes.get();
  if (request == nullptr)
    return entry.attributes != nullptr ? profile_.AddAttributes(*entry.attributes) : AttributesId{};
  const std::string* tenant = &sample.image->name;
  if (const ContainerRef* in = sample.raw.container.get(); in != nullptr && *in != ContainerRef{})
    tenant = in->pod_uid.empty() ? &in->container_id : &in->pod_uid;
  return request_budget_.Add(profile_, *tenant, *request, entry.attributes);
}

void ProfileBuilder::Add(const SampleInFlight& sample, int64_t time,
                         absl::Span<const SharedNames> stack) {
  const std::lock_guard lock(mutex_);
  if (sample.raw.about == BZ_ABOUT_KILL) {
    const OomKill victim = KillOf(sample);
    if (options_.allows && !options_.allows(victim.container, victim.name)) return;
    const std::string kill = victim.Describe();
    profile_.notes[kOomKill] =
        ++kills_ == 1 ? kill : absl::StrCat(kills_, " processes; last, ", kill);
    if (options_.series.event != kResident) return;
  }
  accumulator_->Add(sample, stack,
                    [&](const Accumulator::Entry& entry) { Append(sample, time, entry); });
}

void ProfileBuilder::Append(const SampleInFlight& sample, int64_t time, Accumulator::Entry entry) {
  auto& [stack, stop, weight, state, tail, own_attributes, own_count, ended_before, request] =
      entry;
  if (profile_.bytes() > options_.max_bytes) {
    profile_.drops["recording too large"] += 1 + std::ssize(sample.repeats);
    return;
  }
  scratch_.clear();
  for (const SharedNames& names : stack) {
    const FrameIds& ids = Intern(names);
    scratch_.insert(scratch_.end(), ids.rbegin(), ids.rend());
  }
  if (scratch_.size() > options_.max_stack) {
    scratch_.resize(options_.max_stack);
    stop = BZ_STOP_TOO_DEEP;
  }
  if (stop != BZ_STOP_ROOT) {
    const StringId mark = profile_.AddString(absl::StrCat("[incomplete: ", StopReason(stop), "]"));
    scratch_.push_back(profile_.AddFrame({.name = mark, .kind = FrameKind::kIncomplete}));
  }
  std::ranges::reverse(scratch_);
  for (const SharedNames& names : tail) {
    const FrameIds& ids = Intern(names);
    scratch_.insert(scratch_.end(), ids.begin(), ids.end());
  }
  if (!state.empty()) {
    scratch_.push_back(
        profile_.AddFrame({.name = profile_.AddString(state), .kind = FrameKind::kState}));
  }
  const Sample first = {
      .time = time,
      .weight = weight,
      .count = own_count,
      .stack = profile_.AddStack(scratch_),
      .thread = profile_.AddThread(
          {sample.image->pid, sample.tid, profile_.AddString(sample.raw.thread_name)}),
      .series = SeriesOf(sample),
      .attributes = AttributesOf(sample, entry),
  };
  ended_before ? AppendSpan(first, *ended_before) : profile_.samples.push_back(first);
  for (const SampleInFlight::Repeat& repeat : sample.repeats) {
    Sample& added = profile_.samples.emplace_back(first);
    added.time += static_cast<int64_t>(repeat.time - sample.time);
    added.weight = repeat.weight;
  }
  const int64_t count = own_count + std::ssize(sample.repeats);
  runtime_notes_.Add(sample.facts, sample.raw.thread_name, stack, count);
  samples_ += count;
}

// A weight that stands for many waits may be longer than the recording so far.
void ProfileBuilder::AppendSpan(Sample whole, int64_t ended_before) {
  constexpr int64_t kMinute = 60'000'000'000;
  whole.time = std::max(whole.time - ended_before, std::min(whole.time, start_time_));
  for (;;) {
    const int64_t minute = whole.time - whole.time % kMinute;
    const int64_t within = whole.time - minute + 1;
    if (whole.weight <= within || minute <= start_time_) return profile_.samples.push_back(whole);
    profile_.samples.emplace_back(whole).weight = within;
    whole.weight -= within;
    whole.time = minute - 1;
  }
}

WaitGuidance ProfileBuilder::Guide() {
  const std::lock_guard lock(mutex_);
  return accumulator_->Guide();
}

void ProfileBuilder::AddSwept(absl::Span<const bz_swept> swept) {
  const int64_t boot_time = absl::GetCurrentTimeNanos() - static_cast<int64_t>(MonotonicNow());
  const std::lock_guard lock(mutex_);
  for (const bz_swept& each : swept) {
    accumulator_->AddSwept(each, [&](const SampleInFlight& owner, const Accumulator::Entry& entry) {
      Append(owner, boot_time + static_cast<int64_t>(each.time), entry);
    });
  }
}

void ProfileBuilder::Note(const std::string& name, const std::string& text) {
  const std::lock_guard lock(mutex_);
  profile_.notes[name] = text;
}

void ProfileBuilder::Drop(const std::string& reason, int64_t samples) {
  const std::lock_guard lock(mutex_);
  profile_.drops[reason] += samples;
}

void ProfileBuilder::Begin() {
  const std::lock_guard lock(mutex_);
  start_time_ = profile_.start_time = absl::GetCurrentTimeNanos();
}

void ProfileBuilder::End() {
  const std::lock_guard lock(mutex_);
  end_time_ = absl::GetCurrentTimeNanos();
}

Profile ProfileBuilder::Take() {
  const std::lock_guard lock(mutex_);
  const int64_t end = end_time_ != 0 ? end_time_ : absl::GetCurrentTimeNanos();
  accumulator_->EndWindow([&](const SampleInFlight& owner,
                              const Accumulator::Entry& entry) { Append(owner, end - 1, entry); },
                          {end_time_ != 0, profile_.drops, profile_.notes});
  Profile taken = std::exchange(profile_, Profile());
  taken.end_time = profile_.start_time = end;
  if (options_.hits) std::ranges::stable_sort(taken.samples, {}, &Sample::time);  // for repeats
  if (IsWaitEvent(options_.series.event)) ShareReleases(taken);
  taken.notes.merge(runtime_notes_.Notes(/*with_shares=*/!IsWaitEvent(options_.series.event) &&
                                         options_.series.unit != "bytes"));
  if (request_budget_.reduced() > 0) {
    reduced_requests.Add(static_cast<double>(request_budget_.reduced()));
    taken.notes[kRequestNote] =
        absl::StrCat("not all kept: ", FormatCount(request_budget_.reduced()),
                     " samples were beyond their pod's share of memory");
  }
  request_budget_ = RequestBudget(options_.max_bytes / 2);
  Forget();
  series_ids_.clear();
  return taken;
}

}  // namespace brazier

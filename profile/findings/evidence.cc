#include "profile/findings/evidence.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "profile/dump.h"

namespace brazier::findings {
namespace {

constexpr double kSecond = 1e9;

// CPU samples do not show when a container lived, so its first and last stand for that. A burst
// that is shorter than this must not pass for all of its life.
constexpr double kShortestLife = 20 * kSecond;

bool IsTask(const Profile& profile, const Sample& sample) {
  return profile.series(sample.series).event == kDumpEvent &&
         profile.thread(sample.thread).tid == 0;
}

void Sort(const Sample& sample, Evidence& evidence, std::map<int64_t, Samples>& dumps) {
  const Series& series = evidence.stacks.profile.series(sample.series);
  if (series.event == kDumpEvent) return dumps[sample.time].push_back(sample);
  const bool waits = IsWaitEvent(series.event);
  // Rules need times, and other tools' waits do not say what they are for.
  if ((!waits && series.event != "cpu") || series.unit != "nanoseconds")
    return evidence.others[series.event].push_back(sample);
  const WaitingStack parts = evidence.stacks.Parts(sample.stack);
  if (sample.time > sample.weight) {
    const int64_t began = sample.time - sample.weight;
    evidence.from = evidence.from == 0 ? began : std::min(evidence.from, began);
    evidence.until = std::max(evidence.until, sample.time);
  }
  if (parts.kind() == kRunning)
    return (waits ? evidence.others[series.event] : evidence.running).push_back(sample);
  evidence.has_waits = true;
  (parts.idle() ? evidence.resting : evidence.waiting).push_back(sample);
}

void Finish(Evidence& evidence, std::map<int64_t, Samples>& dumps) {
  const Profile& profile = evidence.stacks.profile;
  if (evidence.running.empty() && evidence.has_waits) evidence.running = evidence.Of("wall");
  const auto whole = static_cast<double>(profile.end_time - profile.start_time);
  const auto seen = static_cast<double>(evidence.until - evidence.from);
  const double length = seen == 0            ? whole
                        : evidence.has_waits ? seen
                                             : std::max(seen, std::min(whole, kShortestLife));
  if (seen == 0) evidence.from = profile.start_time, evidence.until = profile.end_time;
  evidence.seconds = length / kSecond;

  for (auto& [time, dump] : dumps) {
    for (Sample sample : dump) {
      const WaitingStack parts = evidence.stacks.Parts(sample.stack);
      if (!IsTask(profile, sample) || parts.idle() || parts.state != kSleeping) continue;
      sample.weight = static_cast<int64_t>(std::min(
          static_cast<double>(sample.count) * length / static_cast<double>(dumps.size()), 1e18));
      evidence.tasks.push_back(sample);
    }
    evidence.dumps.push_back(std::move(dump));
  }
}

// A dump's threads are read one after another. Those within this belong to one.
int64_t DumpTime(int64_t time, const std::map<int64_t, Samples>& dumps) {
  constexpr int64_t kLongestDump = 500'000'000;
  const auto near = dumps.lower_bound(time - kLongestDump);
  return near != dumps.end() && near->first <= time + kLongestDump ? near->first : time;
}

}  // namespace

Labels ContainerKey(const Labels& labels) {
  Labels key;
  const bool named = labels.contains("container");
  for (const char* name : {"node", "namespace", "pod", named ? "container" : "container_id"}) {
    if (labels.contains(name)) key[name] = labels.at(name);
  }
  if (!named && !key.contains("container_id") && labels.contains("service_name"))
    key["service_name"] = labels.at("service_name");
  return key;
}

std::vector<Evidence> SplitByContainer(Stacks& stacks) {
  const Profile& profile = stacks.profile;
  // A container's name may come after its first samples.
  std::map<std::string, const Labels*> named;
  for (uint32_t id = 0; id < profile.series_count(); ++id) {
    const Labels& labels = profile.series(SeriesId{id}).labels;
    if (labels.contains("container") && labels.contains("container_id"))
      named.emplace(labels.at("container_id"), &labels);
  }

  std::vector<Evidence> all;
  std::vector<std::map<int64_t, Samples>> dumps;
  std::map<Labels, size_t> places;
  std::vector<std::optional<size_t>> place_of(profile.series_count());
  for (Sample sample : profile.samples) {
    const Series& series = profile.series(sample.series);
    std::optional<size_t>& place = place_of[Index(sample.series)];
    if (!place) {
      const auto better = named.find(LabelValue(series.labels, "container_id"));
      const Labels& labels = better != named.end() ? *better->second : series.labels;
      place = places.try_emplace(ContainerKey(labels), all.size()).first->second;
      if (*place == all.size()) all.push_back({stacks, labels, series.capture_id});
      dumps.resize(all.size());
      std::erase_if(all[*place].labels, [&](const auto& label) {
        return label.first == "process" || LabelValue(labels, label.first) != label.second;
      });
    }
    if (series.event == kDumpEvent) sample.time = DumpTime(sample.time, dumps[*place]);
    Sort(sample, all[*place], dumps[*place]);
  }
  for (size_t i = 0; i < all.size(); ++i) Finish(all[i], dumps[i]);
  return all;
}

double Evidence::Threads(const Samples& samples) const {
  return seconds > 0 ? Weight(samples) / kSecond / seconds : 0;
}

double Evidence::Active() const {
  return Threads(running) + Threads(Where(waiting, [&](const Sample& sample) {
           const WaitingStack parts = stacks.Parts(sample.stack);
           return parts.state != kSleeping || stacks.Has(sample.stack, Sign::kRequest) ||
                  parts.reason == ReasonFrame(WaitReason::kGc) || stacks.AwaitsMutex(sample.stack);
         }));
}

Samples Evidence::InState(absl::string_view state) const {
  return Where(waiting,
               [&](const Sample& sample) { return stacks.Parts(sample.stack).kind() == state; });
}

const Samples& Evidence::Of(const std::string& event) const {
  static const Samples kNone;
  const auto found = others.find(event);
  return found != others.end() ? found->second : kNone;
}

const char* Evidence::Who(const Samples& samples) const {
  const auto mostly = [&](absl::FunctionRef<bool(const Sample&)> test) {
    return 2 * Weight(Where(samples, test)) > Weight(samples);
  };
  if (mostly([&](const Sample& each) { return stacks.Has(each.stack, Sign::kRequest); }))
    return "Requests";
  return mostly([&](const Sample& each) { return IsTask(stacks.profile, each); }) ? "Tasks"
                                                                                  : "Threads";
}

std::string Evidence::Amount(const Samples& samples) const {
  const Profile& profile = stacks.profile;
  const Sample& heaviest = *std::ranges::max_element(samples, {}, &Sample::weight);
  const absl::string_view kind =
      IsTask(profile, heaviest) ? profile.string(profile.thread(heaviest.thread).name) : "thread";
  const std::string figure = Figure(Threads(samples));
  return absl::StrCat(figure, " ", kind, figure == "1" ? "" : "s");
}

Finding Evidence::About(const Samples& samples, Finding finding) const {
  finding.source = {labels, from, until, capture_id};
  if (samples.empty()) return finding;
  const Sample& heaviest = *std::ranges::max_element(samples, {}, &Sample::weight);
  finding.pid = stacks.profile.thread(heaviest.thread).pid;
  if (finding.event.empty()) finding.event = stacks.profile.series(heaviest.series).event;
  return finding;
}

Samples Where(const Samples& samples, absl::FunctionRef<bool(const Sample&)> test) {
  Samples kept;
  std::ranges::copy_if(samples, std::back_inserter(kept), test);
  return kept;
}

Samples Joined(Samples first, const Samples& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

double Weight(const Samples& samples) {
  double sum = 0;
  for (const Sample& sample : samples) sum += static_cast<double>(sample.weight);
  return sum;
}

std::vector<Stretch> Stretches(Samples samples, int64_t gap) {
  std::erase_if(samples, [](const Sample& sample) { return sample.time <= sample.weight; });
  std::ranges::sort(samples, {}, [](const Sample& sample) { return sample.time - sample.weight; });
  std::vector<Stretch> stretches;
  for (const Sample& sample : samples) {
    const int64_t began = sample.time - sample.weight;
    if (stretches.empty() || began - stretches.back().until > gap) stretches.push_back({began});
    stretches.back().until = std::max(stretches.back().until, sample.time);
    stretches.back().weight += static_cast<double>(sample.weight);
  }
  return stretches;
}

std::string Figure(double number) {
  return number >= 99.5 ? absl::StrFormat("%.0f", number) : absl::StrFormat("%.2g", number);
}

}  // namespace brazier::findings

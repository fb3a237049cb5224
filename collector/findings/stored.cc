#include "collector/findings/stored.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "absl/strings/strip.h"
#include "profile/accounts.h"
#include "profile/findings/evidence.h"
#include "profile/findings/explain.h"
#include "profile/memory.h"
#include "profile/merge.h"

namespace brazier::findings {
namespace {

constexpr size_t kMaxContainers = 2000;  // the heaviest
constexpr size_t kMaxKills = 10;
constexpr Millis kWindow = kMinute;            // of each container's samples
constexpr double kNearlyWorst = 0.7;           // a later window is preferred if it has this much
constexpr int64_t kLeastWork = 1'000'000'000;  // in a window; no rule needs less

const std::vector<std::string> kContainerLabels = {
    "node", "namespace", "pod", "container", "container_id", "service_name", "workload"};

using Loads = std::map<Labels, std::vector<int64_t>>;  // by container and step

void AddLoads(const Timeline& timeline, int64_t factor, Loads& loads) {
  for (const Timeline::Line& line : timeline.lines) {
    if (line.other) continue;
    std::vector<int64_t>& load = loads[ContainerKey(line.labels)];
    load.resize(line.weights.size());
    for (size_t i = 0; i < load.size(); ++i)
      load[i] += std::min(line.weights[i], INT64_MAX / 4 / factor) * factor;
  }
}

// The step with which a container's worst window ends. A start-up that has long ended is no
// trouble.
std::optional<size_t> WorstStep(const std::vector<int64_t>& load, size_t steps_in_window,
                                bool whole_range) {
  std::vector<double> sums(load.size());
  for (size_t i = 0; i < load.size(); ++i)
    sums[i] = std::accumulate(&load[i - std::min(i, steps_in_window - 1)], &load[i] + 1, 0.0);
  const size_t born = std::ranges::find_if(load, std::identity()) - load.begin();
  if (whole_range && born > 0 && born + 5 * steps_in_window < load.size())
    std::fill_n(&sums[born], 2 * steps_in_window, 0);
  const double worst = std::ranges::max(sums);
  if (worst < kLeastWork) return std::nullopt;
  size_t step = sums.size() - 1;
  while (sums[step] < kNearlyWorst * worst) --step;
  return step;
}

// A selector cannot list label sets. This one takes those containers and perhaps others, which
// KeepContainers then drops.
absl::Status Restrict(Selector& selector, const std::set<Labels>& containers) {
  for (const char* name : {"pod", "container", "service_name"}) {
    std::set<std::string> values;
    for (const Labels& key : containers) values.insert(LabelValue(key, name));
    if (!values.contains("")) return selector.Restrict(name, {values.begin(), values.end()});
  }
  return absl::OkStatus();
}

void KeepContainers(Profile& profile, const std::set<Labels>& containers) {
  std::vector<bool> kept;
  for (uint32_t id = 0; id < profile.series_count(); ++id)
    kept.push_back(containers.contains(ContainerKey(profile.series(SeriesId{id}).labels)));
  std::erase_if(profile.samples, [&](const Sample& sample) { return !kept[Index(sample.series)]; });
}

absl::Status MergeInto(Profile part, Profile& whole) {
  if (whole.samples.empty()) {
    whole = std::move(part);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(ReserveMemory(2 * part.bytes()));
  Merge(part, whole);
  return absl::OkStatus();
}

absl::Status Apply(const StoredEvidence& stored, const Profile& evidence, Explanation& found) {
  constexpr size_t kCopies = 4;  // of the samples, as rules sort them
  RETURN_IF_ERROR(ReserveMemory(kCopies * evidence.bytes()));
  found.Add(Explain(evidence, stored.query.filter.rules));
  return absl::OkStatus();
}

// Trouble is diluted in a long range, and its samples are many. So sums over time pick each
// container's worst minute, and the rules get the samples of that.
class WorstMinutes {
 public:
  WorstMinutes(const StoredEvidence& stored, Explanation& found) : stored_(stored), found_(found) {}

  // A step that is longer than a minute is searched again, for `only` those containers.
  absl::Status Search(TimeRange range, Millis step, const std::set<Labels>* only) {
    Loads loads;
    // A millicore is a microsecond in each millisecond.
    for (const auto& [event, factor] :
         {std::pair("cpu", int64_t{1}), {"off-cpu", 1}, {kCpuThrottled, 1000 * step}}) {
      Query query = stored_.For(event, range);
      query.filter.no_idle = event == absl::string_view("off-cpu");
      if (only != nullptr) RETURN_IF_ERROR(Restrict(query.series.selector, *only));
      ASSIGN_OR_RETURN(const Timeline timeline, TimelineOf(stored_.reader, query, kContainerLabels,
                                                           step, kMaxContainers, stored_.budget));
      AddLoads(timeline, factor, loads);
      if (timeline.lines.empty() || factor != 1 || only != nullptr) continue;
      found_.checked.merge(query.filter.no_idle ? std::set{Subject::kWaits, Subject::kThrottling}
                                                : std::set{Subject::kCpu, Subject::kGc});
      if (timeline.lines.back().other)
        found_.remarks.push_back(absl::StrCat("Of ", event, ", only the ", kMaxContainers,
                                              " busiest containers were read."));
    }

    std::map<size_t, std::set<Labels>> by_step;
    for (const auto& [container, load] : loads) {
      const auto worst = WorstStep(load, std::max<Millis>(kWindow / step, 1), only == nullptr);
      if (worst && (only == nullptr || only->contains(container)))
        by_step[*worst].insert(container);
    }
    for (const auto& [worst, containers] : by_step) {
      const Millis end = RoundDown(range.from, step) + static_cast<Millis>(worst + 1) * step;
      const Millis until = std::min(range.until, end);
      RETURN_IF_ERROR(step > kWindow
                          ? Search({std::max(range.from, end - step), until}, kWindow, &containers)
                          : Read(until, containers));
    }
    return absl::OkStatus();
  }

  Profile evidence;

 private:
  absl::Status Read(Millis until, const std::set<Labels>& containers) {
    for (const char* event : {"cpu", "off-cpu", kCpuLimit, kCpuThrottled}) {
      Query query =
          stored_.For(event, {std::max(stored_.query.series.range.from, until - kWindow), until});
      RETURN_IF_ERROR(Restrict(query.series.selector, containers));
      ASSIGN_OR_RETURN(Profile part, SampledProfile(stored_.reader, query, stored_.budget));
      KeepContainers(part, containers);
      RETURN_IF_ERROR(MergeInto(std::move(part), evidence));
    }
    return absl::OkStatus();
  }

  const StoredEvidence& stored_;
  Explanation& found_;
};

absl::Status ExplainTime(const StoredEvidence& stored, Explanation& found) {
  const TimeRange range = stored.query.series.range;
  WorstMinutes minutes(stored, found);
  RETURN_IF_ERROR(minutes.Search(range, StoredEvidence::StepFor(range), nullptr));
  minutes.evidence.notes[kCoarseWaits] = "";
  return Apply(stored, minutes.evidence, found);
}

// Each step's mean becomes a reading.
absl::Status AddReadings(const StoredEvidence& stored, const char* event, Profile& evidence) {
  const TimeRange range = stored.query.series.range;
  const Millis step = StoredEvidence::StepFor(range);
  Query query = stored.For(event, range);
  RETURN_IF_ERROR(query.filter.Set("ignore", R"(^\[files\]$)"));
  ASSIGN_OR_RETURN(const Timeline timeline, TimelineOf(stored.reader, query, kContainerLabels, step,
                                                       kMaxContainers, stored.budget));
  const StackId stack =
      evidence.AddStack({evidence.AddFrame({.name = evidence.AddString("[all]")})});
  for (const Timeline::Line& line : timeline.lines) {
    const SeriesId series =
        evidence.AddSeries({.event = event, .unit = "bytes", .labels = line.labels});
    for (size_t i = 0; i < line.weights.size() && !line.other; ++i) {
      const Millis time = timeline.range.from + static_cast<Millis>(i) * step;
      if (line.weights[i] > 0)
        evidence.samples.push_back({time * kNanosPerMilli, line.weights[i], 1, stack, {}, series});
    }
  }
  return absl::OkStatus();
}

absl::Status ExplainMemory(const StoredEvidence& stored, Explanation& found) {
  Profile evidence;
  RETURN_IF_ERROR(AddReadings(stored, kMemoryUsed, evidence));
  // An agent that reads memory also reads throttling, wherever there is a limit.
  if (!evidence.samples.empty()) found.checked.insert(Subject::kThrottling);

  // Few grow, so only those have their stacks read: at the range's start and its end.
  Explanation first = Explain(evidence, {});
  found.checked.merge(first.checked);
  if (first.growing.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(AddReadings(stored, kMemoryLimit, evidence));
  KeepContainers(evidence, first.growing);
  const TimeRange range = stored.query.series.range;
  const Millis length = range.until - range.from;
  const Millis part = std::max(length / 4, std::min(length / 2, 2 * kMinute));
  for (const char* event : {kInUse, kResident}) {
    for (const Millis from : {range.from, range.until - part}) {
      Query query = stored.For(event, {from, from + part});
      RETURN_IF_ERROR(Restrict(query.series.selector, first.growing));
      ASSIGN_OR_RETURN(Profile mean,
                       MergedProfile(stored.reader, query, kContainerLabels, stored.budget));
      KeepContainers(mean, first.growing);
      for (Sample& sample : mean.samples) sample.time = from * kNanosPerMilli;
      RETURN_IF_ERROR(MergeInto(std::move(mean), evidence));
    }
  }
  return Apply(stored, evidence, found);
}

absl::Status ExplainKills(const StoredEvidence& stored, Millis now, Explanation& found) {
  ASSIGN_OR_RETURN(const std::vector<CombinedCapture> captures,
                   ListCaptures(stored.reader, "", stored.query.series.range, now));
  std::set<Labels> seen;
  for (const CombinedCapture& capture : captures) {
    const Labels labels = capture.KnownLabels();
    if (!capture.IsOomKill() || capture.range.until <= stored.query.series.range.from ||
        !stored.query.series.selector.Matches(labels) || seen.size() == kMaxKills ||
        !seen.insert(ContainerKey(labels)).second)
      continue;
    ASSIGN_OR_RETURN(Explanation kill, stored.ExplainCapture(capture));
    for (Finding& finding : kill.findings) {
      if (finding.kind == Finding::Kind::kOomKill) found.findings.push_back(std::move(finding));
    }
  }
  return absl::OkStatus();
}

}  // namespace

Query StoredEvidence::For(const char* event, TimeRange range) const {
  return {.series = {query.series.selector, event, "", range}};
}

Millis StoredEvidence::StepFor(TimeRange range) {
  const Millis step = (range.until - range.from) / 60;
  if (step >= 10 * kSecond) return RoundUp(step, kMinute);  // which roll-ups serve
  return step >= 2 * kSecond ? 10 * kSecond : 2 * kSecond;
}

absl::StatusOr<Explanation> StoredEvidence::ExplainRange(Millis now) const {
  Explanation found;
  RETURN_IF_ERROR(ExplainTime(*this, found));
  RETURN_IF_ERROR(ExplainMemory(*this, found));
  RETURN_IF_ERROR(ExplainKills(*this, now, found));
  RETURN_IF_ERROR(FindRegressions(found));
  return found;
}

absl::StatusOr<Explanation> StoredEvidence::ExplainCapture(const CombinedCapture& capture) const {
  Query each = {.series = {query.series.selector, "", capture.id, capture.range},
                .earliest = capture.range.from};
  ASSIGN_OR_RETURN(const SeriesGroups series, reader.FindSeries(each.series, {}));
  std::set<std::string> events;
  for (const Series& group : series.groups) events.insert(group.event);
  Profile evidence;
  for (const std::string& event : events) {
    each.series.event = event;
    ASSIGN_OR_RETURN(Profile part, SampledProfile(reader, each, budget));
    RETURN_IF_ERROR(MergeInto(std::move(part), evidence));
  }
  if (!capture.timed) {
    for (Sample& sample : evidence.samples) sample.time = 0;
    if (!capture.dated) evidence.start_time = evidence.end_time = 0;
  }
  if (capture.IsOomKill())
    evidence.notes[kOomKill] =
        std::string(absl::StripPrefix(capture.reason, absl::StrCat(kOomKill, ": ")));
  Explanation found;
  RETURN_IF_ERROR(Apply(*this, evidence, found));
  return found;
}

}  // namespace brazier::findings

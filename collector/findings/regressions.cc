#include <algorithm>

#include "absl/strings/str_cat.h"
#include "collector/findings/stored.h"
#include "profile/findings/regression.h"

namespace brazier::findings {
namespace {

constexpr size_t kMaxWorkloads = 200;  // the heaviest
constexpr size_t kMaxReplicas = 1000;
constexpr Millis kRolloutMemory = kDay;  // before the range

// One side of a comparison.
struct Side {
  Labels labels;  // a workload's container, and perhaps a revision
  TimeRange range;
  double cores = 0;
};

// Another container's rollout changes this one's revision too, but nothing in its profile.
const std::vector<std::string> kWorkloadLabels = {"namespace", "workload", "service_name",
                                                  "container"};

// The user's selector may name a pod, which a rollout replaces. The labels fix the namespace.
Query QueryOf(const StoredEvidence& stored, const Side& side) {
  Query query = stored.For("cpu", side.range);
  if (side.labels.contains("namespace") && side.labels.contains("workload")) {
    query.series.selector = Selector::Of(side.labels);
    return query;
  }
  for (const auto& [name, value] : side.labels)
    query.series.selector.Restrict(name, {value}).IgnoreError();  // one value is never too long
  return query;
}

// Sets the cores of a replica, over the time from its first sample to its last, and narrows the
// range to the last hour in which any ran.
absl::Status Measure(const StoredEvidence& stored, Side& side) {
  const Query query = QueryOf(stored, side);
  ASSIGN_OR_RETURN(const SeriesGroups found, stored.reader.FindSeries(query.series, {}));
  if (found.members.empty()) return absl::OkStatus();
  side.range.until = std::min(side.range.until, found.range.until);
  side.range.from = std::max({side.range.from, found.range.from, side.range.until - kHour});
  if (side.range.empty()) return absl::OkStatus();
  const Millis step = StoredEvidence::StepFor(side.range);
  // Whole steps only, or the next side's samples would be counted.
  const TimeRange whole = {RoundUp(side.range.from, step), RoundDown(side.range.until, step)};
  if (whole.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Timeline timeline,
                   TimelineOf(stored.reader, QueryOf(stored, {side.labels, whole}), {"node", "pod"},
                              step, kMaxReplicas, stored.budget));
  double used = 0, lived = 0;
  for (const Timeline::Line& line : timeline.lines) {
    absl::Span<const int64_t> life = line.weights;
    while (!life.empty() && life.front() == 0) life.remove_prefix(1);
    while (!life.empty() && life.back() == 0) life.remove_suffix(1);
    // It ran for only a part of its first and last.
    if (life.size() > 2) life = life.subspan(1, life.size() - 2);
    if (line.other) continue;
    for (const int64_t weight : life) used += static_cast<double>(weight);
    lived += static_cast<double>(life.size()) * static_cast<double>(step * kNanosPerMilli);
  }
  side.cores = lived > 0 ? used / lived : 0;
  return absl::OkStatus();
}

// The workload's revisions that have run lately, the one that began last first.
absl::StatusOr<std::vector<Side>> Revisions(const StoredEvidence& stored, const Side& workload) {
  const TimeRange lately = {std::max<Millis>(workload.range.from - kRolloutMemory, 0),
                            workload.range.until};
  ASSIGN_OR_RETURN(
      const std::vector<std::string> names,
      LabelValues(stored.reader, QueryOf(stored, {workload.labels, lately}).series, "revision"));
  if (names.size() < 2) return std::vector<Side>();
  ASSIGN_OR_RETURN(
      const Timeline timeline,
      TimelineOf(stored.reader, QueryOf(stored, {workload.labels, lately}), {"revision"},
                 kMinute * (1 + (lately.until - lately.from) / (7 * kDay)), 100, stored.budget));
  std::multimap<std::pair<ptrdiff_t, ptrdiff_t>, Side, std::greater<>> by_age;
  for (const Timeline::Line& line : timeline.lines) {
    if (!line.labels.contains("revision")) continue;
    const auto& weights = line.weights;
    Side side = {workload.labels, lately};
    side.labels["revision"] = line.labels.at("revision");
    // After a rollback, the older one is the one that still runs.
    by_age.emplace(
        std::pair(weights.rend() - std::find_if(weights.rbegin(), weights.rend(), std::identity()),
                  std::ranges::find_if(weights, std::identity()) - weights.begin()),
        std::move(side));
  }
  std::vector<Side> sides;
  for (auto& [age, side] : by_age) sides.push_back(std::move(side));
  // Two that began and ended within the same steps have no known order.
  if (sides.size() > 1 && by_age.count(by_age.begin()->first) > 1) sides.clear();
  return sides;
}

absl::Status Compare(const StoredEvidence& stored, Side after, Explanation& found) {
  const TimeRange range = after.range;
  Side before = {after.labels, {std::max<Millis>(2 * range.from - range.until, 0), range.from}};
  std::string since = "the start of this time";
  ASSIGN_OR_RETURN(const std::vector<Side> revisions, Revisions(stored, after));
  if (revisions.size() > 1) {
    after.labels = revisions[0].labels, before = revisions[1];
    since = "the rollout of " + after.labels["revision"];
  }
  RETURN_IF_ERROR(Measure(stored, before));
  if (before.cores == 0) return absl::OkStatus();
  RETURN_IF_ERROR(Measure(stored, after));
  found.checked.insert(Subject::kBaseline);
  if (!UsesMoreCpu(before.cores, after.cores)) return absl::OkStatus();

  ASSIGN_OR_RETURN(const Profile was,
                   MergedProfile(stored.reader, QueryOf(stored, before), {}, stored.budget));
  ASSIGN_OR_RETURN(const Profile is,
                   MergedProfile(stored.reader, QueryOf(stored, after), {}, stored.budget));
  std::optional<Finding> finding =
      FindRegression({was, before.cores}, {is, after.cores}, since, stored.query.filter.rules);
  if (!finding) return absl::OkStatus();
  const auto source = [](const Side& side) -> Finding::Source {
    return {side.labels, side.range.from * kNanosPerMilli, side.range.until * kNanosPerMilli};
  };
  finding->source = source(after), finding->baseline = source(before);
  found.findings.push_back(*std::move(finding));
  return absl::OkStatus();
}

}  // namespace

absl::Status StoredEvidence::FindRegressions(Explanation& found) const {
  const TimeRange range = query.series.range;
  found.why_not[Subject::kBaseline] =
      "nothing is stored of an earlier revision, or of the time before";
  ASSIGN_OR_RETURN(const Timeline workloads, TimelineOf(reader, For("cpu", range), kWorkloadLabels,
                                                        StepFor(range), kMaxWorkloads, budget));
  for (const Timeline::Line& line : workloads.lines) {
    if (!line.other && !line.labels.empty())
      RETURN_IF_ERROR(Compare(*this, {line.labels, range}, found));
  }
  return absl::OkStatus();
}

}  // namespace brazier::findings

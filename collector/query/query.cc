#include "collector/query/query.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "collector/query/attribute_step.h"
#include "collector/query/loaded_stacks.h"
#include "collector/query/means.h"
#include "collector/query/span_reader.h"
#include "collector/query/trace_reader.h"
#include "collector/query/wide_sums.h"
#include "collector/store/threads.h"
#include "profile/attributes.h"
#include "profile/fold.h"
#include "profile/levels.h"
#include "profile/normalize.h"
#include "profile/sums.h"
#include "profile/waits.h"

namespace brazier {
namespace {

constexpr int64_t kMaxPoints = 11'000;
constexpr int64_t kDefaultPoints = 300;
constexpr char kScaleNote[] = "weights divided by";

// Steps under a minute read every sample; a minute is the default beyond this much of series' time.
constexpr Millis kMaxSampledTime = 30 * kHour;

std::string UnitOr(const std::string& unit, const std::string& event) {
  if (!unit.empty()) return unit;
  return event == "cpu" || IsWaitEvent(event) ? "nanoseconds" : "count";
}

absl::StatusOr<SeriesGroups> FindOfOneUnit(Reader& reader, const Query& query,
                                           const Grouping& grouping) {
  ASSIGN_OR_RETURN(SeriesGroups found, reader.FindSeries(query.series, grouping));
  for (const Series& group : found.groups) {
    if (group.unit == found.groups.front().unit) continue;
    return absl::InvalidArgumentError(absl::StrCat("the event ", group.event, " is stored in both ",
                                                   group.unit, " and ", found.groups.front().unit,
                                                   "; narrow the selector to one of them"));
  }
  return found;
}

// A capture is one profile, whatever its event.
bool IsAveraged(const Query& query) {
  return IsLevel(query.series.event) && query.series.capture_id.empty();
}

// Snapshots are averaged for each series, so those stay apart, under their group's labels.
absl::StatusOr<SeriesGroups> FindGrouped(Reader& reader, const Query& query,
                                         const std::vector<std::string>& group_by) {
  ASSIGN_OR_RETURN(SeriesGroups found, FindOfOneUnit(reader, query, {group_by, IsAveraged(query)}));
  if (!IsAveraged(query)) return found;
  for (Series& group : found.groups)
    std::erase_if(group.labels,
                  [&](auto& label) { return !std::ranges::count(group_by, label.first); });
  return found;
}

Scan ScanOf(const Query& query, const SeriesGroups& found) {
  return {.members = found.members, .range = query.series.range, .subsecond = query.subsecond};
}

bool IsUnderCallSite(const Query& query, const Profile& profile, StackId id) {
  const size_t depth = query.call_site.size();
  return std::ranges::equal(
      query.call_site, profile.stack(id).subspan(0, depth), {}, {},
      [&](FrameId frame) { return ValidUtf8(profile.string(profile.frame(frame).name)); });
}

// Builds a profile of totals or stored samples, and applies the query's filter to it.
template <typename Item>
absl::StatusOr<Profile> ProfileOf(Reader& reader, const Query& query, const SeriesGroups& found,
                                  const std::vector<Item>& items, const Budget& budget) {
  Profile profile;
  profile.start_time = query.series.range.from * kNanosPerMilli;
  profile.end_time = query.series.range.until * kNanosPerMilli;
  std::vector<SeriesId> series;
  for (Series group : found.groups) {
    group.decimals = DecimalsOf(group.unit);
    if (group.decimals > 0) group.unit.clear();
    series.push_back(profile.AddSeries(group));
    RETURN_IF_ERROR(ReserveMemory());
  }
  LoadedStacks stacks;
  for (const Item& item : items) {
    RETURN_IF_ERROR(ReserveMemory());
    stacks.Want(item.stack);
    if (item.thread != 0) stacks.Want(item.thread);
  }
  RETURN_IF_ERROR(stacks.Load(reader, profile));
  RETURN_IF_ERROR(budget.Check(profile.bytes() + items.size() * (sizeof(Item) + sizeof(Sample))));

  std::vector<AttributesId> attributes(profile.stack_count());
  profile.samples.reserve(items.size());
  for (const Item& item : items) {
    const StackId described = stacks.Stack(item.thread);
    Thread thread = {.name = ThreadNameIn(profile, described)};
    AttributesId& own = attributes[Index(described)];
    if (own == AttributesId{} && profile.stack(described).size() > 1) {
      RETURN_IF_ERROR(ReserveMemory());
      own = profile.AddAttributes(AttributesIn(profile, described));
    }
    if constexpr (std::is_base_of_v<StoredSample, Item>)
      thread.pid = item.pid, thread.tid = item.tid;
    profile.samples.push_back({item.time * kNanosPerMilli, item.amount.weight, item.amount.count,
                               stacks.Stack(item.stack),
                               thread == Thread{} ? ThreadId{} : profile.AddThread(thread),
                               series[item.group], own});
  }
  if (query.filter.drops_frames()) RETURN_IF_ERROR(ReserveMemory(profile.bytes()));
  if (!query.call_site.empty()) {
    std::erase_if(profile.samples, [&](const Sample& sample) {
      return !IsUnderCallSite(query, profile, sample.stack);
    });
  }
  ApplyFilter(query.filter, profile);
  RETURN_IF_ERROR(budget.Check(profile.bytes()));
  return profile;
}

// Sums over time. Names are filtered by key, which takes a first pass to learn the keys.
absl::StatusOr<ScaledTotals> SumBySteps(Reader& reader, const Query& query, Scan scan, Millis step,
                                        const Budget& budget) {
  const Filter& filter = query.filter;
  KeySet stacks, threads;
  const bool drops_stacks = filter.drops_stacks() || !query.call_site.empty();
  if (drops_stacks || filter.thread) {
    std::vector<SeriesGroups::Member> ungrouped(scan.members.begin(), scan.members.end());
    for (SeriesGroups::Member& member : ungrouped) member.group = 0;
    Scan first = scan;
    first.members = ungrouped;
    first.subsecond = {0, kSecond};
    first.by_stack = drops_stacks;
    first.by_thread = filter.thread.has_value();
    ASSIGN_OR_RETURN(const std::vector<Total> totals, reader.Sum(first));
    Profile names;
    LoadedStacks loaded;
    for (const Total& total : totals) loaded.Want(total.stack), loaded.Want(total.thread);
    RETURN_IF_ERROR(loaded.Load(reader, names));
    const std::vector<bool> passing = StacksPassing(names, filter);
    KeySet tried;
    for (const Total& total : totals) {
      const StackId stack = loaded.Stack(total.stack);
      if (passing[Index(stack)] && IsUnderCallSite(query, names, stack)) stacks.insert(total.stack);
      if (filter.thread && tried.insert(total.thread).second &&
          filter.thread->FoundIn(names.string(ThreadNameIn(names, loaded.Stack(total.thread))))) {
        threads.insert(total.thread);
      }
    }
    if (first.by_stack) scan.stacks = &stacks;
    if (first.by_thread) scan.threads = &threads;
    RETURN_IF_ERROR(budget.Check());
  }
  scan.step = step;
  return SumScaled(reader, scan);
}

Millis ChooseStep(TimeRange range, bool whole_minutes) {
  const Millis length = range.until - range.from;
  for (const Millis step :
       {kSecond, 2 * kSecond, 5 * kSecond, 10 * kSecond, 30 * kSecond, kMinute, 2 * kMinute,
        5 * kMinute, 10 * kMinute, 30 * kMinute, kHour, 3 * kHour, 6 * kHour, 12 * kHour}) {
    if (length / step < kDefaultPoints - 1 && (step >= kMinute || !whole_minutes)) return step;
  }
  return RoundUp(length / (kDefaultPoints - 2) + 1, kDay);
}

}  // namespace

std::string UnitOf(const Profile& profile, const std::string& event) {
  const Series& series = profile.series(SeriesId{profile.series_count() - 1});
  return series.decimals > 0 ? DecimalUnit(series.decimals) : UnitOr(series.unit, event);
}

Millis MillisWithin(TimeRange range, TimeRange subsecond) {
  const Millis each = subsecond.until - subsecond.from;
  const auto up_to = [&](Millis time) {
    return time / kSecond * each + std::clamp<Millis>(time % kSecond - subsecond.from, 0, each);
  };
  return up_to(range.until) - up_to(range.from);
}

Millis SelectedTime(TimeRange range, TimeRange subsecond) {
  return std::max<Millis>(MillisWithin(range, subsecond), 1);
}

absl::StatusOr<Profile> MergedProfile(Reader& store, Query query,
                                      const std::vector<std::string>& group_by,
                                      const Budget& budget) {
  TraceReader traces(store, budget);
  RETURN_IF_ERROR(traces.Plan(query.series, group_by));
  SpanReader reader(traces, query, budget);
  AttributeStep attributes(query.series.selector, group_by);
  ASSIGN_OR_RETURN(SeriesGroups found, FindGrouped(reader, query, attributes.labels()));
  Scan scan = ScanOf(query, found);
  scan.by_stack = true;
  scan.by_thread =
      attributes.needed() || query.filter.thread || std::ranges::count(group_by, "thread") > 0;
  ASSIGN_OR_RETURN(ScaledTotals sums, SumScaled(reader, scan, query.least_scale));
  auto& [totals, scale] = sums;
  for (Series& group : found.groups) {
    // A period that would be rounded by much is no longer every sample's weight.
    const bool keeps = group.period % scale == 0 || group.period / scale >= 1000;
    group.period = keeps ? SaturatingAdd(group.period, scale / 2) / scale : 0;
  }
  RETURN_IF_ERROR(attributes.Narrow(reader, found, totals));
  scan.members = found.members;
  if (IsAveraged(query))
    RETURN_IF_ERROR(AverageSnapshots(reader, scan, ChooseStep(scan.range, true), totals).status());
  attributes.Regroup(found.groups, totals);
  // In this order, later passes read the profile's stacks from front to back.
  std::ranges::sort(totals, {}, &Total::stack);
  ASSIGN_OR_RETURN(Profile profile, ProfileOf(reader, query, found, totals, budget));
  if (IsAveraged(query)) profile.samples = SumSamples(profile.samples);
  if (scale != 1) profile.notes[kScaleNote] = absl::StrCat(scale);
  return profile;
}

int64_t ScaleOf(const Profile& profile) {
  const auto note = profile.notes.find(kScaleNote);
  int64_t scale = 1;
  return note != profile.notes.end() && absl::SimpleAtoi(note->second, &scale) ? scale : 1;
}

absl::StatusOr<Profile> SampledProfile(Reader& store, Query query, const Budget& budget,
                                       bool with_ids) {
  const auto shown =
      with_ids ? std::vector<std::string>{kTraceId, kSpanId} : std::vector<std::string>();
  TraceReader traces(store, budget);
  RETURN_IF_ERROR(traces.Plan(query.series, shown));
  SpanReader reader(traces, query, budget);
  const AttributeStep attributes(query.series.selector, {});
  struct GroupedSample : StoredSample {
    uint32_t group;
  };
  ASSIGN_OR_RETURN(const SeriesGroups found, FindOfOneUnit(reader, query, {.all_labels = true}));
  std::vector<GroupedSample> samples;
  RETURN_IF_ERROR(
      reader.ForEachSample(ScanOf(query, found), [&](uint32_t group, const StoredSample& sample) {
        samples.push_back({sample, group});
        return budget.CheckMemory(samples.size() * (sizeof(GroupedSample) + sizeof(Sample)));
      }));
  std::ranges::sort(samples, {}, &StoredSample::time);
  ASSIGN_OR_RETURN(Profile profile, ProfileOf(reader, query, found, samples, budget));
  attributes.Filter(profile);
  return profile;
}

absl::StatusOr<Timeline> TimelineOf(Reader& store, Query query,
                                    const std::vector<std::string>& group_by, Millis step,
                                    size_t limit, const Budget& budget) {
  TraceReader traces(store, budget);
  RETURN_IF_ERROR(traces.Plan(query.series, group_by));
  SpanReader reader(traces, query, budget);
  AttributeStep attributes(query.series.selector, group_by);
  const TimeRange asked = query.series.range;
  if (step == 0) {
    ASSIGN_OR_RETURN(const SeriesGroups all, reader.FindSeries(query.series, {}));
    const Millis sampled = static_cast<Millis>(all.members.size()) * (asked.until - asked.from);
    step = ChooseStep(asked, sampled > kMaxSampledTime || IsAveraged(query));
  }
  Timeline timeline = {{RoundDown(asked.from, step), RoundUp(asked.until, step)}, step};
  const int64_t points = (timeline.range.until - timeline.range.from) / step;
  if (points > kMaxPoints) {
    return absl::InvalidArgumentError(
        absl::StrCat("that step gives ", points, " points, and the limit is ", kMaxPoints));
  }
  query.series.range = timeline.range;
  ASSIGN_OR_RETURN(SeriesGroups found, FindGrouped(reader, query, attributes.labels()));
  timeline.unit = UnitOr(found.groups.empty() ? "" : found.groups.front().unit, query.series.event);
  Scan scan = ScanOf(query, found);
  scan.by_thread = attributes.needed();
  ASSIGN_OR_RETURN(ScaledTotals sums, SumBySteps(reader, query, scan, step, budget));
  std::vector<Total>& totals = sums.totals;
  timeline.scale = sums.scale;
  RETURN_IF_ERROR(attributes.Narrow(reader, found, totals));
  scan.members = found.members;
  scan.step = step;
  ASSIGN_OR_RETURN(const int64_t averaged_steps,
                   IsAveraged(query) ? AverageSnapshots(reader, scan, step, totals) : 1);
  attributes.Regroup(found.groups, totals);

  // Groups that differ only in their period share a line.
  struct Rank {
    int64_t total = 0;
    size_t line = 0;
  };
  RETURN_IF_ERROR(ReserveMemory(found.groups.size() * 128));
  std::map<std::reference_wrapper<const Labels>, Rank, std::less<Labels>> ranks;
  std::vector<Rank*> rank_of_group;
  for (const Series& group : found.groups) rank_of_group.push_back(&ranks[group.labels]);
  for (const Total& total : totals) {
    int64_t& sum = rank_of_group[total.group]->total;
    sum = SaturatingAdd(sum, total.amount.weight);
  }
  std::vector<decltype(ranks)::value_type*> order;
  for (auto& entry : ranks) {
    if (entry.second.total > 0) order.push_back(&entry);
  }
  std::stable_sort(order.begin(), order.end(),
                   [](auto* a, auto* b) { return a->second.total > b->second.total; });
  constexpr size_t kBytesPerPoint = 48;  // here, and then as JSON
  RETURN_IF_ERROR(budget.Check(std::min(order.size(), limit) * points * kBytesPerPoint));
  for (auto* entry : order) {
    if (timeline.lines.size() <= limit) {
      const bool other = timeline.lines.size() == limit;
      timeline.lines.push_back(
          {other ? Labels() : entry->first.get(), other, 0, std::vector<int64_t>(points)});
    }
    entry->second.line = timeline.lines.size() - 1;
    timeline.lines.back().total = SaturatingAdd(timeline.lines.back().total, entry->second.total);
  }
  for (const Total& total : totals) {
    if (total.amount.weight == 0) continue;
    Timeline::Line& line = timeline.lines[rank_of_group[total.group]->line];
    int64_t& weight = line.weights[(total.time - timeline.range.from) / step];
    weight = SaturatingAdd(weight, total.amount.weight);
  }
  for (Timeline::Line& line : timeline.lines) line.total /= std::max<int64_t>(averaged_steps, 1);
  return timeline;
}

absl::StatusOr<HeatMap> HeatMapOf(Reader& store, Query query, const Budget& budget) {
  TraceReader traces(store, budget);
  RETURN_IF_ERROR(traces.Plan(query.series, {}));
  SpanReader reader(traces, query, budget);
  AttributeStep attributes(query.series.selector, {});
  const TimeRange asked = query.series.range;
  if (asked.until - asked.from > kHour) {
    return absl::InvalidArgumentError("a heat map covers at most an hour; narrow the range");
  }
  HeatMap map = {{RoundDown(asked.from, kSecond), RoundUp(asked.until, kSecond)}};
  map.counts.resize((map.range.until - map.range.from) / HeatMap::kRow);
  query.series.range = map.range;
  ASSIGN_OR_RETURN(SeriesGroups found, reader.FindSeries(query.series, {attributes.labels()}));
  Scan scan = ScanOf(query, found);
  scan.by_thread = attributes.needed();
  ASSIGN_OR_RETURN(ScaledTotals sums, SumBySteps(reader, query, scan, HeatMap::kRow, budget));
  RETURN_IF_ERROR(attributes.Narrow(reader, found, sums.totals));
  const bool waits = IsWaitEvent(query.series.event);
  for (const Total& total : sums.totals) {
    int64_t& count = map.counts[(total.time - map.range.from) / HeatMap::kRow];
    count = SaturatingAdd(count, waits ? total.amount.weight : total.amount.count);
  }
  constexpr int64_t kCell = HeatMap::kRow * kNanosPerMilli;
  for (int64_t& count : map.counts) {
    if (waits && count > 0) count = std::max<int64_t>(SaturatingAdd(count, kCell / 2) / kCell, 1);
  }
  return map;
}

absl::StatusOr<std::vector<std::string>> LabelNames(Reader& reader, SeriesFilter filter) {
  RETURN_IF_ERROR(TakeAttributes(reader, filter).status());
  ASSIGN_OR_RETURN(const std::vector<std::string> labels, reader.LabelNames(filter));
  ASSIGN_OR_RETURN(const std::vector<Labels> sets, RecentAttributes(reader, filter, ""));
  std::set<std::string> names(labels.begin(), labels.end());
  for (const Labels& attributes : sets) {
    for (const auto& [name, value] : attributes) names.insert(name);
  }
  return std::vector(names.begin(), names.end());
}

absl::StatusOr<std::vector<std::string>> LabelValues(Reader& reader, SeriesFilter filter,
                                                     const std::string& name) {
  RETURN_IF_ERROR(TakeAttributes(reader, filter).status());
  ASSIGN_OR_RETURN(SeriesGroups found, reader.FindSeries(filter, {{name}}));
  std::vector<std::string> values;
  for (Series& group : found.groups) {
    if (!group.labels.empty()) values.push_back(std::move(group.labels.begin()->second));
  }
  if (IsAttribute(name)) {
    ASSIGN_OR_RETURN(const std::vector<Labels> sets, RecentAttributes(reader, filter, name));
    for (const Labels& attributes : sets) values.push_back(LabelValue(attributes, name));
  }
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  std::erase(values, "");
  return values;
}

}  // namespace brazier

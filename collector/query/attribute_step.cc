#include "collector/query/attribute_step.h"

#include <algorithm>

#include "collector/query/loaded_stacks.h"
#include "collector/query/trace_reader.h"
#include "collector/store/threads.h"
#include "profile/attributes.h"

namespace brazier {
namespace {

constexpr size_t kListedSeries = 1000;
constexpr size_t kEnoughSets = 1000;
constexpr size_t kMostSets = 10'000;
constexpr uint32_t kUnwanted = UINT32_MAX;

absl::StatusOr<LoadedStacks> LoadThreads(Reader& reader, const std::vector<Total>& totals,
                                         Profile& profile) {
  LoadedStacks threads;
  for (const Total& total : totals) threads.Want(total.thread);
  RETURN_IF_ERROR(threads.Load(reader, profile));
  return threads;
}

}  // namespace

AttributeStep::AttributeStep(Selector& selector, std::vector<std::string> group_by)
    : selector_(selector.DeferAttributes()), group_by_(std::move(group_by)), labels_(group_by_) {
  for (const Selector::Matcher& matcher : selector_.matchers()) {
    if (std::ranges::count(labels_, matcher.name) == 0) labels_.push_back(matcher.name);
  }
  needed_ = std::ranges::any_of(labels_, IsAttribute);
}

absl::Status AttributeStep::Narrow(Reader& reader, SeriesGroups& found,
                                   std::vector<Total>& totals) {
  if (!needed_) return absl::OkStatus();
  Profile names;
  ASSIGN_OR_RETURN(const LoadedStacks threads, LoadThreads(reader, totals, names));
  std::vector<bool> matched;
  for (const Series& group : found.groups) matched.push_back(selector_.Matches(group.labels));
  for (const Total& total : totals) {
    const auto [move, added] = moves_.try_emplace({total.group, total.thread}, kUnwanted);
    if (!added) continue;
    RETURN_IF_ERROR(ReserveMemory());
    Series group = found.groups[total.group];
    group.labels.merge(AttributesIn(names, threads.Stack(total.thread)));
    if (!selector_.Matches(group.labels)) continue;
    matched[total.group] = true;
    std::erase_if(group.labels,
                  [&](auto& label) { return std::ranges::count(group_by_, label.first) == 0; });
    move->second = numbers_.try_emplace(group, numbers_.size()).first->second;
  }
  std::erase_if(totals, [&](const Total& total) {
    return moves_.at({total.group, total.thread}) == kUnwanted;
  });
  std::erase_if(found.members, [&](const auto& member) { return !matched[member.group]; });
  return absl::OkStatus();
}

void AttributeStep::Regroup(std::vector<Series>& groups, std::vector<Total>& totals) const {
  if (numbers_.empty()) return;  // the old groups still tell the unit
  for (Total& total : totals) total.group = moves_.at({total.group, total.thread});
  groups.resize(numbers_.size());
  for (const auto& [group, number] : numbers_) groups[number] = group;
}

void AttributeStep::Filter(Profile& profile) const { KeepMatching(selector_, profile); }

absl::StatusOr<Selector> TakeAttributes(Reader& reader, SeriesFilter& filter) {
  Labels unknown;
  for (const Selector::Matcher& matcher : filter.selector.matchers()) {
    if (IsAttribute(matcher.name)) unknown[matcher.name];
  }
  if (unknown.empty()) return Selector();
  SeriesFilter wider = filter;
  wider.selector.Take(unknown);
  ASSIGN_OR_RETURN(const std::vector<std::string> labels, reader.LabelNames(wider));
  for (const std::string& label : labels) unknown.erase(label);
  return filter.selector.Take(unknown);
}

absl::StatusOr<std::vector<Labels>> RecentAttributes(Reader& reader, SeriesFilter filter,
                                                     const std::string& name) {
  ASSIGN_OR_RETURN(SeriesGroups found, reader.FindSeries(filter, {}));
  const Millis until = std::min(found.range.until, filter.range.until);
  filter.range.from = std::max(filter.range.from, until - kHour);
  if (found.members.size() > kListedSeries) {
    ASSIGN_OR_RETURN(found, reader.FindSeries(filter, {}));
    found.members.resize(std::min(found.members.size(), kListedSeries));
  }
  std::vector<Labels> sets;
  if (name.empty() || IsTraceAttribute(name)) {
    ASSIGN_OR_RETURN(const std::vector<TraceIds> some,
                     SomeTraceIds(reader, found.members, {filter.range.from, until}));
    for (const TraceIds& ids : some) PutTraceIds(ids, sets.emplace_back());
    if (!name.empty()) return sets;
  }
  std::vector<Total> totals;
  KeySet seen;
  for (Millis end = until, length = kMinute; end > filter.range.from && seen.size() < kEnoughSets;
       end -= length, length *= 2) {
    ASSIGN_OR_RETURN(const std::vector<Total> part,
                     reader.Sum({.members = found.members,
                                 .range = {std::max(filter.range.from, end - length), end},
                                 .by_thread = true}));
    std::ranges::copy_if(part, std::back_inserter(totals), [&](const Total& total) {
      return seen.size() < kMostSets && seen.insert(total.thread).second;
    });
  }
  Profile names;
  ASSIGN_OR_RETURN(const LoadedStacks threads, LoadThreads(reader, totals, names));
  for (const Total& total : totals) {
    RETURN_IF_ERROR(ReserveMemory());
    sets.push_back(AttributesIn(names, threads.Stack(total.thread)));
  }
  return sets;
}

}  // namespace brazier

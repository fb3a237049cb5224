#include "collector/query/trace_reader.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "collector/query/attribute_step.h"
#include "collector/query/loaded_stacks.h"
#include "collector/store/threads.h"
#include "profile/levels.h"

namespace brazier {
namespace {

constexpr Key kFirstOwnKey = kLastKey + 1;
constexpr size_t kListedIds = 1000;

// Of an entry in a table that may double, and of what a query then makes of it.
constexpr size_t kBytesPerTotal = 192, kBytesPerKey = 1024;

}  // namespace

absl::Status TraceReader::Plan(SeriesFilter& filter, const std::vector<std::string>& shown) {
  shows_trace_ = std::ranges::count(shown, kTraceId) > 0;
  shows_span_ = std::ranges::count(shown, kSpanId) > 0;
  snapshots_ = IsLevel(filter.event);
  SeriesFilter of_ids = filter;
  if (of_ids.selector.Take({{kTraceId, ""}, {kSpanId, ""}}).matchers().empty())
    return absl::OkStatus();

  of_ids = filter;
  ASSIGN_OR_RETURN(const Selector of_no_label, TakeAttributes(store_, of_ids));
  Labels ours;
  for (const Selector::Matcher& matcher : of_no_label.matchers()) {
    if (!IsTraceAttribute(matcher.name)) continue;
    ours[matcher.name];
    AddTest(matcher);
  }
  filter.selector.Take(ours);
  // A series' label of such a name comes first, and AttributeStep sees to that.
  for (const Selector::Matcher& matcher : filter.selector.matchers()) {
    shows_trace_ = shows_trace_ || matcher.name == kTraceId;
    shows_span_ = shows_span_ || matcher.name == kSpanId;
  }
  if (snapshots_) wanted_ = {};
  return absl::OkStatus();
}

void TraceReader::AddTest(const Selector::Matcher& matcher) {
  Test& test = tests_.emplace_back(Test{matcher, matcher.name == kTraceId});
  test.listed.emplace();
  for (const absl::string_view word : absl::StrSplit(
           matcher.value, absl::MaxSplits('|', matcher.regular ? matcher.value.size() : 0))) {
    const std::optional<TraceIds> id = test.of_trace ? ParseTraceId(word) : ParseSpanId(word);
    if (!id || id->empty()) {
      test.listed.reset();
      break;
    }
    test.listed->insert(*id);
  }
  if (matcher.Matches("")) return;
  wanted_.only_traced = true;
  if (!test.listed) return;
  for (const TraceIds& id : *test.listed)
    test.of_trace ? wanted_.traces.insert(id.trace_low) : wanted_.spans.insert(id.span);
}

bool TraceReader::Passes(const TraceIds& ids) const {
  return std::ranges::all_of(tests_, [&](const Test& test) {
    if (!test.listed) return test.matcher.Matches(test.of_trace ? ids.TraceText() : ids.SpanText());
    const TraceIds one =
        test.of_trace ? TraceIds{ids.trace_high, ids.trace_low} : TraceIds{.span = ids.span};
    return test.listed->contains(one) != test.matcher.negated;
  });
}

Key TraceReader::KeyFor(const StoredSample& sample) {
  TraceIds ids = shows_trace_ ? sample.ids : TraceIds();
  ids.span = shows_span_ ? sample.ids.span : 0;
  if (ids.empty()) return sample.thread;
  const auto [entry, added] = keys_.try_emplace({sample.thread, ids}, kFirstOwnKey + keys_.size());
  if (added) described_.push_back(entry->first);
  return entry->second;
}

absl::Status TraceReader::ForEachSample(const Scan& scan, const SampleVisitor& visit) {
  if (tests_.empty() && !shows_trace_ && !shows_span_) return store_.ForEachSample(scan, visit);
  Scan wider = scan;
  wider.threads = nullptr;
  wider.traces = &wanted_;
  return store_.ForEachSample(wider, [&](uint32_t group, StoredSample sample) {
    // A snapshot's mark is needed for the mean, whatever is selected (profile/levels.h).
    const bool mark = snapshots_ && sample.stack == 0;
    if (!mark && !Passes(sample.ids)) return absl::OkStatus();
    sample.thread = KeyFor(sample);
    RETURN_IF_ERROR(budget_.CheckMemory(keys_.size() * kBytesPerKey));
    if (scan.threads != nullptr && !scan.threads->contains(sample.thread)) return absl::OkStatus();
    return visit(group, sample);
  });
}

absl::StatusOr<std::vector<Total>> TraceReader::Sum(const Scan& scan) {
  const bool shows = (shows_trace_ || shows_span_) && (scan.by_thread || scan.threads != nullptr);
  if (tests_.empty() && !shows) return store_.Sum(scan);
  absl::flat_hash_map<std::tuple<uint32_t, Millis, Key, Key>, Amount> sums;
  RETURN_IF_ERROR(ForEachSample(scan, [&](uint32_t group, const StoredSample& sample) {
    sums[{group, scan.step != 0 ? RoundDown(sample.time, scan.step) : 0,
          scan.by_thread ? sample.thread : 0, scan.by_stack ? sample.stack : 0}] += sample.amount;
    return budget_.CheckMemory(sums.size() * kBytesPerTotal);
  }));
  std::vector<Total> totals;
  totals.reserve(sums.size());
  for (const auto& [place, amount] : sums) {
    const auto& [group, time, thread, stack] = place;
    totals.push_back({group, time, thread, stack, amount});
  }
  return totals;
}

absl::StatusOr<std::vector<StackId>> TraceReader::LoadStacks(absl::Span<const Key> keys,
                                                             Profile& profile) {
  if (keys.empty() || keys.back() < kFirstOwnKey) return store_.LoadStacks(keys, profile);
  LoadedStacks stored;
  for (const Key key : keys)
    stored.Want(key < kFirstOwnKey ? key : described_[key - kFirstOwnKey].first);
  RETURN_IF_ERROR(stored.Load(store_, profile));
  std::vector<StackId> stacks;
  for (const Key key : keys) {
    if (key < kFirstOwnKey) {
      stacks.push_back(stored.Stack(key));
      continue;
    }
    RETURN_IF_ERROR(ReserveMemory());
    const auto& [thread, ids] = described_[key - kFirstOwnKey];
    Labels attributes;
    PutTraceIds(ids, attributes);
    stacks.push_back(WithAttributes(profile, stored.Stack(thread), attributes));
  }
  return stacks;
}

absl::StatusOr<std::vector<TraceIds>> SomeTraceIds(Reader& reader,
                                                   absl::Span<const SeriesGroups::Member> members,
                                                   TimeRange range) {
  const TraceScan wanted = {.only_traced = true, .few = true};
  const Millis recent = std::max(range.from, range.until - 2 * kMinute);
  std::vector<TraceIds> found;
  for (const TimeRange part : {TimeRange{recent, range.until}, {range.from, recent}}) {
    if (part.empty() || !found.empty()) continue;
    const absl::Status status =
        reader.ForEachSample({.members = members, .range = part, .traces = &wanted},
                             [&](uint32_t, const StoredSample& sample) {
                               if (found.size() == kListedIds) return absl::CancelledError();
                               if (!sample.ids.empty()) found.push_back(sample.ids);
                               return absl::OkStatus();
                             });
    if (found.size() < kListedIds) RETURN_IF_ERROR(status);
  }
  return found;
}

}  // namespace brazier

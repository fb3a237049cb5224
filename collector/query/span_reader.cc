#include "collector/query/span_reader.h"

#include "absl/container/flat_hash_map.h"
#include "profile/waits.h"

namespace brazier {

// A sample's weight, spread evenly over its milliseconds.
class SpanReader::Span {
 public:
  Span(TimeRange range, int64_t weight, TimeRange subsecond)
      : range(range),
        weight_(weight),
        each_(weight / (range.until - range.from)),
        subsecond_(subsecond) {}

  // Nothing if no part of it is there. The last millisecond has what division leaves.
  std::optional<int64_t> Within(TimeRange part) const {
    part = {std::max(part.from, range.from), std::min(part.until, range.until)};
    const Millis selected = part.empty() ? 0 : Selected(part);
    if (selected == 0) return std::nullopt;
    const bool has_last =
        part.until == range.until && subsecond_.Contains((range.until - 1) % kSecond);
    return each_ * selected + (has_last ? weight_ - each_ * (range.until - range.from) : 0);
  }

  const TimeRange range;

 private:
  Millis Selected(TimeRange part) const {
    return subsecond_.until - subsecond_.from == kSecond ? part.until - part.from
                                                         : MillisWithin(part, subsecond_);
  }

  const int64_t weight_, each_;
  const TimeRange subsecond_;
};

SpanReader::SpanReader(Reader& store, const Query& query, const Budget& budget)
    : ForwardingReader(store),
      query_(query),
      budget_(budget),
      waits_(IsWaitEvent(query.series.event)) {}

absl::Status SpanReader::ForEachSpan(
    Scan scan,
    const std::function<absl::Status(uint32_t, const StoredSample&, const Span&)>& visit) {
  const TimeRange subsecond = std::exchange(scan.subsecond, {0, kSecond});
  if (waits_) scan.range.until = RoundUp(scan.range.until, kMinute);
  return store_.ForEachSample(scan, [&](uint32_t group, const StoredSample& sample) {
    if (!query_.tids.empty() && !std::ranges::binary_search(query_.tids, sample.tid))
      return absl::OkStatus();
    TimeRange range = {sample.time, sample.time + 1};
    // What other tools push is summed over their threads, and has the time at which they began.
    if (waits_ && sample.tid != 0 && sample.amount.count == 1) {
      const Millis length = (sample.amount.weight + kNanosPerMilli / 2) / kNanosPerMilli;
      range.from = std::min(
          sample.time,
          std::max({range.until - length, RoundDown(sample.time, kMinute), query_.earliest}));
    }
    return visit(group, sample, Span(range, sample.amount.weight, subsecond));
  });
}

absl::Status SpanReader::ForEachSample(const Scan& scan, const SampleVisitor& visit) {
  if (!waits_ && query_.tids.empty()) return store_.ForEachSample(scan, visit);
  return ForEachSpan(scan, [&](uint32_t group, StoredSample sample, const Span& span) {
    const std::optional<int64_t> weight = span.Within(scan.range);
    if (!weight) return absl::OkStatus();
    sample.time = std::min(sample.time, scan.range.until - 1);
    sample.amount.weight = *weight;
    return visit(group, sample);
  });
}

absl::Status SpanReader::AddSampleBySample(const Scan& scan, std::vector<Total>& totals) {
  if (scan.range.empty()) return absl::OkStatus();
  // A span lies in one minute, so it costs one look-up however many steps it covers.
  absl::flat_hash_map<std::tuple<uint32_t, Key, Key, Millis>, std::vector<Amount>> minutes;
  const Millis step = scan.step != 0 ? scan.step : kEndOfTime + kMinute;
  size_t bytes = 0;
  RETURN_IF_ERROR(
      ForEachSpan(scan, [&](uint32_t group, const StoredSample& sample, const Span& span) {
        const Millis minute = RoundDown(sample.time, kMinute), first = RoundDown(minute, step);
        std::vector<Amount>& steps = minutes[{group, scan.by_thread ? sample.thread : 0,
                                              scan.by_stack ? sample.stack : 0, first}];
        const size_t wanted = (sample.time - first) / step + 1;
        if (steps.size() < wanted) {
          bytes += (wanted - steps.size()) * (sizeof(Amount) + sizeof(Total));
          RETURN_IF_ERROR(budget_.CheckMemory(bytes + 64 * minutes.size()));
          steps.resize(wanted);
        }
        for (size_t i = (span.range.from - first) / step; i < wanted; ++i) {
          const Millis from = first + static_cast<Millis>(i) * step;
          if (const auto weight = span.Within(
                  {std::max(from, scan.range.from), std::min(from + step, scan.range.until)}))
            steps[i] += {sample.amount.count, *weight};
        }
        return absl::OkStatus();
      }));
  for (const auto& [key, steps] : minutes) {
    const auto& [group, thread, stack, first] = key;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].count > 0)
        totals.push_back({group, first + static_cast<Millis>(i) * step, thread, stack, steps[i]});
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Total>> SpanReader::Sum(const Scan& scan) {
  if (!waits_ && query_.tids.empty()) return store_.Sum(scan);
  const auto during = [&](Millis from, Millis until) {
    Scan part = scan;
    part.range = {from, until};
    return part;
  };
  const Scan whole =
      during(RoundUp(scan.range.from, kMinute), RoundDown(scan.range.until, kMinute));
  std::vector<Total> totals;
  if (whole.range.empty() || !query_.tids.empty() || scan.step % kMinute != 0 ||
      scan.subsecond.until - scan.subsecond.from < kSecond) {
    RETURN_IF_ERROR(AddSampleBySample(scan, totals));
  } else {
    ASSIGN_OR_RETURN(totals, store_.Sum(whole));
    RETURN_IF_ERROR(AddSampleBySample(during(scan.range.from, whole.range.from), totals));
    RETURN_IF_ERROR(AddSampleBySample(during(whole.range.until, scan.range.until), totals));
  }
  const auto key = [](const Total& each) {
    return std::tie(each.group, each.time, each.thread, each.stack);
  };
  std::ranges::sort(totals, {}, key);
  size_t kept = 0;
  for (const Total& total : totals) {
    if (kept > 0 && key(totals[kept - 1]) == key(total)) {
      totals[kept - 1].amount += total.amount;
    } else {
      totals[kept++] = total;
    }
  }
  totals.resize(kept);
  return totals;
}

}  // namespace brazier

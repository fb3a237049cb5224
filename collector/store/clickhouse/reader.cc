#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "collector/store/clickhouse/cluster.h"
#include "collector/store/clickhouse/schema.h"
#include "collector/store/records.h"

namespace brazier {
namespace {

constexpr size_t kStacksAtOnce = 200'000;

// The condition for the wanted series' rows in the spans that `range` touches.
std::string Within(TimeRange range) {
  return absl::StrFormat(
      "day BETWEEN %d AND %d AND span BETWEEN %d AND %d AND series IN (SELECT series FROM wanted)",
      range.from / kDay, (range.until - 1) / kDay, range.from / kRollUpSpan,
      (range.until - 1) / kRollUpSpan);
}

std::string KeyFilters(const Scan& scan) {
  return absl::StrCat(scan.stacks ? " AND stack IN (SELECT id FROM only_stacks)" : "",
                      scan.threads ? " AND thread IN (SELECT id FROM only_threads)" : "");
}

// Rows of `table`, with their group, and with the named arrays turned into rows of their own.
std::string Unnested(const char* table, const char* columns, const std::vector<std::string>& arrays,
                     const std::string& condition) {
  std::string names, aliases;
  for (const std::string& item : arrays) {
    absl::StrAppend(&names, ", ", item, "s");
    absl::StrAppend(&aliases, aliases.empty() ? "" : ", ", item, "s AS ", item);
  }
  return absl::StrFormat(
      "(SELECT grp, %s%s FROM (SELECT series, %s%s FROM %s FINAL WHERE %s) AS picked "
      "ALL INNER JOIN wanted USING series) AS grouped ARRAY JOIN %s",
      columns, names, columns, names, table, condition, aliases);
}

// Reading a column costs, so keys are read only if the scan looks at them.
std::vector<std::string> ArraysFor(const Scan& scan, std::vector<std::string> arrays) {
  if (scan.by_stack || scan.stacks) arrays.push_back("stack");
  if (scan.by_thread || scan.threads) arrays.push_back("thread");
  return arrays;
}

constexpr char kSampleTime[] = "(toUInt64(minute) * 60000 + milli)";

std::string TimeFilters(const Scan& scan) {
  return absl::StrFormat("%s BETWEEN %d AND %d AND milli %% 1000 BETWEEN %d AND %d", kSampleTime,
                         scan.range.from, scan.range.until - 1, scan.subsecond.from,
                         scan.subsecond.until - 1);
}

std::string SumOf(const Scan& scan, const std::string& time, const std::string& rows,
                  const std::string& condition) {
  const std::string bucket =
      scan.step ? absl::StrFormat("intDiv(%s, %d) * %d", time, scan.step, scan.step) : "0";
  // The sum as a float shows when the exact one has wrapped.
  return absl::StrFormat(
      "SELECT grp, toUInt64(%s) AS b, toUInt64(%s) AS t, toUInt64(%s) AS s, sum(count), "
      "sum(weight), sum(toFloat64(weight)) "
      "FROM %s WHERE %s%s GROUP BY grp, b, t, s",
      bucket, scan.by_thread ? "thread" : "0", scan.by_stack ? "stack" : "0", rows, condition,
      KeyFilters(scan));
}

std::vector<Statement::Table> TablesFor(const Scan& scan) {
  std::vector<Statement::Table> tables = {{"wanted", "series UInt64, grp UInt32"}};
  for (const auto& [series, group] : scan.members) PutFixed(tables[0].rows, series, group);
  if (scan.stacks) tables.push_back(KeyTable("only_stacks", *scan.stacks));
  if (scan.threads) tables.push_back(KeyTable("only_threads", *scan.threads));
  return tables;
}

// Where a sample is stored: its row's series, minute, batch and size, and its place in the row.
using Place = std::tuple<Key, uint32_t, Key, uint32_t, uint32_t>;
constexpr char kPlace[] = "series, minute, batch, size, place";

Place ReadPlace(ByteCursor& in) {
  return {in.Fixed<Key>(), in.Fixed<uint32_t>(), in.Fixed<Key>(), in.Fixed<uint32_t>(),
          in.Fixed<uint32_t>()};
}

constexpr char kSampleColumns[] = "stack, thread, pid, tid, count, weight";

// Its time, and then those columns.
StoredSample ReadSample(ByteCursor& in) {
  return {in.Fixed<Millis>(),  in.Fixed<Key>(),     in.Fixed<Key>(),
          in.Fixed<int32_t>(), in.Fixed<int32_t>(), {in.Fixed<int64_t>(), in.Fixed<int64_t>()}};
}

std::string WithinMinutes(TimeRange range) {
  return absl::StrFormat("%s AND minute BETWEEN %d AND %d", Within(range), range.from / kMinute,
                         (range.until - 1) / kMinute);
}

absl::StatusOr<absl::flat_hash_map<Place, TraceIds>> FindIds(const Scan& scan, const Shard& shard,
                                                             const Shard::Terms& terms) {
  const TraceScan& wanted = *scan.traces;
  Statement statement = {
      absl::StrFormat(
          "SELECT %s, high, low, span_id FROM (SELECT * FROM traces FINAL WHERE %s%s) AS picked "
          "ARRAY JOIN places AS place, trace_highs AS high, trace_lows AS low, span_ids AS span_id "
          "WHERE 1%s%s",
          kPlace, WithinMinutes(scan.range), wanted.few ? " LIMIT 16" : "",
          wanted.traces.empty() ? "" : " AND low IN (SELECT id FROM only_traces)",
          wanted.spans.empty() ? "" : " AND span_id IN (SELECT id FROM only_spans)"),
      {TablesFor(scan).front()}};
  if (!wanted.traces.empty()) statement.tables.push_back(KeyTable("only_traces", wanted.traces));
  if (!wanted.spans.empty()) statement.tables.push_back(KeyTable("only_spans", wanted.spans));
  ASSIGN_OR_RETURN(const std::string rows, shard.Run(statement, terms));
  absl::flat_hash_map<Place, TraceIds> found;
  for (ByteCursor in(rows); !in.done();) {
    TraceIds& ids = found[ReadPlace(in)];
    ids = {in.Fixed<uint64_t>(), in.Fixed<uint64_t>(), in.Fixed<uint64_t>()};
  }
  return found;
}

// For the scan's samples with their places. If it wants only some, their rows alone are read.
Statement PlacedSamples(const Scan& scan, const absl::flat_hash_map<Place, TraceIds>& ids) {
  Statement statement = {"", TablesFor(scan)};
  std::string condition = WithinMinutes(scan.range);
  if (scan.traces->only_traced) {
    absl::flat_hash_set<std::tuple<uint32_t, Key, Key>> rows;
    for (const auto& [place, unused] : ids) {
      const auto& [series, minute, batch, size, index] = place;
      rows.emplace(minute * kMinute / kRollUpSpan, series, batch);
    }
    Statement::Table hits = {"hits", "span UInt32, series UInt64, batch UInt64"};
    for (const auto& [span, series, batch] : rows) PutFixed(hits.rows, span, series, batch);
    statement.tables.push_back(std::move(hits));
    condition +=
        " AND span IN (SELECT span FROM hits) AND series IN (SELECT series FROM hits) AND "
        "batch IN (SELECT batch FROM hits)";
  }
  statement.sql = absl::StrFormat(
      "SELECT %s, toUInt64%s, %s FROM (SELECT * FROM samples FINAL WHERE %s) AS picked "
      "ARRAY JOIN arrayEnumerate(millis) AS place, millis AS milli, stacks AS stack, threads AS "
      "thread, pids AS pid, tids AS tid, counts AS count, weights AS weight WHERE %s%s",
      kPlace, kSampleTime, kSampleColumns, condition, TimeFilters(scan), KeyFilters(scan));
  return statement;
}

class ClickHouseReader final : public Reader {
 public:
  ClickHouseReader(Cluster& cluster, const Budget& budget) : cluster_(cluster), budget_(budget) {}

  absl::StatusOr<SeriesGroups> FindSeries(const SeriesFilter& filter,
                                          const Grouping& grouping) override {
    RETURN_IF_ERROR(Refresh());
    ASSIGN_OR_RETURN(SeriesGroups found, cluster_.series.Find(filter, grouping, budget_));
    if (!found.range.empty()) found.range.from = std::max(found.range.from, horizon_);
    return found;
  }

  absl::StatusOr<std::vector<std::string>> LabelNames(const SeriesFilter& filter) override {
    RETURN_IF_ERROR(Refresh());
    return cluster_.series.LabelNames(filter, budget_);
  }

  absl::StatusOr<std::vector<Total>> Sum(const Scan& asked) override {
    const std::optional<Scan> scan = Narrowed(asked);
    if (!scan) return std::vector<Total>();
    std::vector<std::string> answers(cluster_.shards.size());
    RETURN_IF_ERROR(cluster_.OnEveryShard(budget_, [&](size_t shard, const Shard::Terms& terms) {
      ASSIGN_OR_RETURN(answers[shard], SumShard(*scan, cluster_.shards[shard], terms));
      return absl::OkStatus();
    }));

    std::vector<Total> totals;
    for (const std::string& answer : answers) {
      for (ByteCursor in(answer); !in.done();) {
        Total& total = totals.emplace_back(Total{in.Fixed<uint32_t>(),
                                                 in.Fixed<Millis>(),
                                                 in.Fixed<Key>(),
                                                 in.Fixed<Key>(),
                                                 {in.Fixed<int64_t>(), in.Fixed<int64_t>()}});
        if (in.Fixed<double>() > 9.2e18) total.amount.weight = INT64_MAX;
      }
    }
    const auto place = [](const Total& total) {
      return std::tie(total.stack, total.thread, total.time, total.group);
    };
    std::ranges::sort(totals, {}, place);
    std::vector<Total> merged;
    for (const Total& total : totals) {
      if (merged.empty() || place(merged.back()) != place(total)) {
        merged.push_back(total);
      } else {
        merged.back().amount += total.amount;
      }
    }
    return merged;
  }

  absl::Status ForEachSample(const Scan& asked, const SampleVisitor& visit) override {
    const std::optional<Scan> scan = Narrowed(asked);
    if (!scan) return absl::OkStatus();
    if (scan->traces) return ForEachWithIds(*scan, visit);
    const Statement statement = {
        absl::StrFormat("SELECT grp, toUInt64%s, %s FROM %s WHERE %s%s", kSampleTime,
                        kSampleColumns,
                        Unnested("samples", "minute",
                                 {"milli", "stack", "thread", "pid", "tid", "count", "weight"},
                                 Within(scan->range)),
                        TimeFilters(*scan), KeyFilters(*scan)),
        TablesFor(*scan)};
    std::mutex mutex;
    return cluster_.OnEveryShard(budget_, [&](size_t shard, const Shard::Terms& terms) {
      ASSIGN_OR_RETURN(const std::string rows, cluster_.shards[shard].Run(statement, terms));
      const std::lock_guard lock(mutex);
      for (ByteCursor in(rows); !in.done();) {
        const auto group = in.Fixed<uint32_t>();
        RETURN_IF_ERROR(visit(group, ReadSample(in)));
      }
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::vector<StackId>> LoadStacks(absl::Span<const Key> keys,
                                                  Profile& profile) override {
    std::vector<StackId> ids;
    absl::flat_hash_map<Key, FrameId> frames;
    while (ids.size() < keys.size()) {
      const absl::Span<const Key> some = keys.subspan(ids.size(), kStacksAtOnce);
      ASSIGN_OR_RETURN(auto stacks, cluster_.Look(some, budget_));
      stacks[0] = "";
      std::vector<Key> missing;
      for (const auto& [key, stack] : stacks) {
        for (ByteCursor in(stack); !in.done();) {
          if (const auto frame = in.Fixed<Key>(); frames.try_emplace(frame).second)
            missing.push_back(frame);
        }
      }
      ASSIGN_OR_RETURN(const auto records, cluster_.Look(missing, budget_));
      if (records.size() != missing.size())
        return Damaged("a frame is missing; is every shard listed?");
      for (const auto& [key, record] : records) {
        ASSIGN_OR_RETURN(frames[key], DecodeFrame(record, profile));
      }
      std::vector<FrameId> stack;
      for (const Key key : some) {
        if (!stacks.contains(key)) return Damaged("a stack is missing; is every shard listed?");
        stack.clear();
        for (ByteCursor in(stacks[key]); !in.done();) stack.push_back(frames[in.Fixed<Key>()]);
        ids.push_back(profile.AddStack(stack));
      }
      RETURN_IF_ERROR(budget_.Check(profile.bytes()));
    }
    return ids;
  }

  absl::StatusOr<std::vector<CapturePart>> Captures(const std::string& id,
                                                    TimeRange range) override {
    Statement statement;
    if (id.empty()) {
      statement.sql = absl::StrFormat(
          "SELECT argMax(data, version) FROM captures WHERE day >= %d GROUP BY id, node HAVING "
          "argMax(finish, version) > %d "
          "AND argMax(start, version) < %d ORDER BY argMax(finish, version) DESC LIMIT 10000",
          range.from / kDay - 1, std::max(range.from, horizon_), range.until);
    } else {
      statement = {
          "SELECT argMax(data, version) FROM captures WHERE id IN (SELECT name FROM wanted) GROUP "
          "BY node",
          {{"wanted", "name String"}}};
      PutText(statement.tables[0].rows, id);
    }
    ASSIGN_OR_RETURN(const std::string rows,
                     cluster_.shards[0].Run(statement, {budget_.deadline - absl::Now()}));
    std::vector<CapturePart> parts;
    for (ByteCursor in(rows); !in.done();) {
      ASSIGN_OR_RETURN(parts.emplace_back(), DecodeCapture(in.Text()));
    }
    return parts;
  }

 private:
  absl::Status Refresh() {
    if (!refreshed_) RETURN_IF_ERROR(cluster_.RefreshSeries(budget_));
    refreshed_ = true;
    return absl::OkStatus();
  }

  absl::Status ForEachWithIds(const Scan& scan, const SampleVisitor& visit) {
    std::mutex mutex;
    return cluster_.OnEveryShard(budget_, [&](size_t index, const Shard::Terms& terms) {
      const Shard& shard = cluster_.shards[index];
      ASSIGN_OR_RETURN(const auto ids, FindIds(scan, shard, terms));
      if (ids.empty() && scan.traces->only_traced) return absl::OkStatus();
      ASSIGN_OR_RETURN(const std::string rows, shard.Run(PlacedSamples(scan, ids), terms));
      const std::lock_guard lock(mutex);
      for (ByteCursor in(rows); !in.done();) {
        const Place place = ReadPlace(in);
        StoredSample sample = ReadSample(in);
        if (const auto found = ids.find(place); found != ids.end()) sample.ids = found->second;
        const auto member = std::ranges::lower_bound(scan.members, std::get<0>(place), {},
                                                     &SeriesGroups::Member::series);
        if (member != scan.members.end()) RETURN_IF_ERROR(visit(member->group, sample));
      }
      return absl::OkStatus();
    });
  }

  // Nothing if no sample can match.
  std::optional<Scan> Narrowed(Scan scan) const {
    scan.range.from = std::max(scan.range.from, horizon_);
    if (scan.range.empty() || scan.members.empty() || (scan.stacks && scan.stacks->empty()) ||
        (scan.threads && scan.threads->empty())) {
      return std::nullopt;
    }
    return scan;
  }

  // Rows of totals: from roll-ups where they are current, and from samples elsewhere.
  static absl::StatusOr<std::string> SumShard(const Scan& scan, const Shard& shard,
                                              const Shard::Terms& terms) {
    std::vector<Statement::Table> tables = TablesFor(scan);
    const TimeRange inner = {RoundUp(scan.range.from, kRollUpSpan),
                             RoundDown(scan.range.until, kRollUpSpan)};
    std::string rolled, unrolled = Within(scan.range);
    if (!inner.empty() && scan.step % kRollUpSpan == 0 && scan.subsecond.from <= 0 &&
        scan.subsecond.until >= kSecond) {
      ASSIGN_OR_RETURN(
          const std::string spans,
          shard.Run({absl::StrFormat("SELECT span, series, toUInt8(sum(raw) = sum(summed)) FROM ("
                                     "SELECT span, series, toUInt64(size) AS raw, toUInt64(0) AS "
                                     "summed FROM samples FINAL WHERE %1$s UNION ALL "
                                     "SELECT span, series, toUInt64(0) AS raw, size AS summed FROM "
                                     "rollups FINAL WHERE %1$s) AS sizes GROUP BY span, series",
                                     Within(inner)),
                     {tables[0]}},
                    terms));
      Statement::Table current = {"current_spans", "span UInt32, series UInt64"};
      std::set<uint32_t> stale = {static_cast<uint32_t>(inner.until / kRollUpSpan)};
      if (inner.from > 0) stale.insert(inner.from / kRollUpSpan - 1);
      for (ByteCursor in(spans); !in.done();) {
        const auto span = in.Fixed<uint32_t>();
        const auto series = in.Fixed<Key>();
        in.Fixed<uint8_t>() != 0 ? PutFixed(current.rows, span, series) : void(stale.insert(span));
      }
      if (!current.rows.empty()) {
        tables.push_back(std::move(current));
        const std::string is_current = "(span, series) IN (SELECT span, series FROM current_spans)";
        ASSIGN_OR_RETURN(
            rolled,
            shard.Run({SumOf(scan, absl::StrCat("toUInt64(span) * ", kRollUpSpan),
                             Unnested("rollups", "span", ArraysFor(scan, {"count", "weight"}),
                                      Within(inner) + " AND " + is_current),
                             "1"),
                       tables},
                      terms));
        // Naming the spans lets the index skip the rest.
        tables.push_back({"stale_spans", "span UInt32"});
        for (const uint32_t span : stale) PutFixed(tables.back().rows, span);
        unrolled += " AND span IN (SELECT span FROM stale_spans) AND NOT (" + is_current + ")";
      }
    }
    ASSIGN_OR_RETURN(
        const std::string rest,
        shard.Run({SumOf(scan, kSampleTime,
                         Unnested("samples", "minute",
                                  ArraysFor(scan, {"milli", "count", "weight"}), unrolled),
                         TimeFilters(scan)),
                   tables},
                  terms));
    return rolled + rest;
  }

  Cluster& cluster_;
  const Budget& budget_;
  const Millis horizon_ = cluster_.horizon;
  bool refreshed_ = false;
};

}  // namespace

std::unique_ptr<Reader> BeginClickHouseRead(Cluster& cluster, const Budget& budget) {
  return std::make_unique<ClickHouseReader>(cluster, budget);
}

}  // namespace brazier

// ClickHouse deletes rows in the background, so each call looks at what is left. That needs no
// right to read system.mutations.
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "collector/store/clickhouse/cluster.h"
#include "collector/store/clickhouse/schema.h"

namespace brazier {
namespace {

// Rows that arrive after a deletion has begun need another.
constexpr Millis kRepeatInterval = 30 * kSecond;

constexpr size_t kKeysAtOnce = 8000;  // within max_query_size

struct Condition {
  const char* table;
  std::string sql;
};

std::vector<Condition> ConditionsFor(const Deletion& deletion) {
  const auto [from, until] = deletion.range;
  std::vector<Condition> conditions;
  for (size_t at = 0; at < deletion.series.size(); at += kKeysAtOnce) {
    const std::string series = absl::StrFormat(
        "day BETWEEN %d AND %d AND series IN (%s) AND ", from / kDay, (until - 1) / kDay,
        absl::StrJoin(absl::MakeConstSpan(deletion.series).subspan(at, kKeysAtOnce), ","));
    const auto add = [&](const char* table, const char* first, const char* last, Millis step,
                         Millis end) {
      conditions.push_back({table, absl::StrFormat("%s%s >= %d AND %s <= %d", series, first,
                                                   from / step, last, end / step)});
    };
    add("samples", "minute", "minute", kMinute, until - 1);
    add("traces", "minute", "minute", kMinute, until - 1);
    add("rollups", "span", "span", kRollUpSpan, until - 1);
    add("presence", "first_minute", "end_minute", kMinute, until);
  }
  if (!deletion.capture_id.empty()) {
    conditions.push_back(
        {"captures",
         absl::StrCat("id = unhex('", absl::BytesToHexString(deletion.capture_id), "')")});
  }
  return conditions;
}

}  // namespace

absl::StatusOr<bool> DeleteFromClickHouse(Cluster& cluster, Deletion& deletion, Millis now) {
  const bool due = now >= deletion.progress;
  bool done = true;
  for (const auto& [table, condition] : ConditionsFor(deletion)) {
    for (const Shard& shard : cluster.shards) {
      ASSIGN_OR_RETURN(
          const std::string left,
          shard.Run({absl::StrCat("SELECT 1 FROM ", table, " WHERE"), {}, condition + " LIMIT 1"}));
      if (left.empty()) continue;
      if (!due) return false;
      done = false;
      RETURN_IF_ERROR(
          shard.Run({absl::StrCat("ALTER TABLE ", table, " DELETE WHERE"), {}, condition})
              .status());
    }
  }
  deletion.progress = now + kRepeatInterval;
  if (!done || deletion.series.empty()) return done;
  Statement notice = {"INSERT INTO deletions (day, series) FORMAT RowBinary"};
  for (const Key series : deletion.series) PutFixed<uint32_t, Key>(notice.rows, now / kDay, series);
  RETURN_IF_ERROR(cluster.shards[0].Run(notice).status());
  cluster.presence_deleted = true;
  return true;
}

}  // namespace brazier

#include "collector/store/sqlite/roll_up.h"

#include "collector/store/sqlite/catalog.h"
#include "collector/store/sqlite/schema.h"

namespace brazier {
namespace {

// How long after a span's end its last windows are expected, and how long it must have been quiet.
// Samples that come later still count; they only cost a second merge.
constexpr Millis kGrace = 20 * kSecond;
constexpr Millis kQuiet = 5 * kSecond;

// A span may have several blocks, so that a merge of very varied stacks stays within memory.
constexpr size_t kMergeBytes = 1 << 20;
constexpr size_t kSliceBytes = 1 << 20;
constexpr int kSliceSeries = 256;

Block LoadToMerge(Database& db, const CatalogRow& row, bool with_detail) {
  Block block = LoadBlock(db, row, with_detail);
  if (with_detail) block.traces = LoadTraces(db, row);
  return block;
}

// Adds `blocks` to the span of `level` that holds `time`.
void Deposit(Database& db, int level, Millis time, Key series, std::vector<Block> blocks) {
  const bool detail = level == kMinuteLevel;
  CatalogRow place = {level, true, RoundDown(time, kSpans[level]), series};
  std::vector<CatalogRow> present;
  FindBlocks(db, {level, false, place.start, series}, present);
  FindBlocks(db, place, present);
  if (!present.empty()) {
    Block earlier = LoadToMerge(db, present.back(), detail);
    if (earlier.bytes() < kMergeBytes) {
      place.pending = present.back().pending;
      // The earlier block is already counted above, so the new ones go there directly.
      if (!place.pending) Deposit(db, level + 1, time, series, blocks);
      DeleteBlock(db, present.back());
      blocks.push_back(std::move(earlier));
    }
  }
  const absl::StatusOr<Block> merged = MergeBlocks(place.start, blocks, detail);
  if (!merged.ok()) return db.Fail(merged.status());
  InsertBlock(db, place, *merged);
}

// Rolls up one series' pending blocks of `level` in `span`, and gives their size.
size_t RollSeries(Database& db, int level, TimeRange span, Key series) {
  std::vector<CatalogRow> rows;
  for (Millis start = span.from; start < span.until; start += kSpans[level]) {
    FindBlocks(db, {level, true, start, series}, rows);
  }
  std::vector<Block> blocks;
  size_t bytes = 0;
  for (const CatalogRow& row : rows) {
    bytes += blocks.emplace_back(LoadToMerge(db, row, level == kFreshLevel)).bytes();
    level == kFreshLevel ? DeleteBlock(db, row) : SetPending(db, row, false);
    if (bytes >= kMergeBytes) break;
  }
  if (!blocks.empty()) Deposit(db, level + 1, span.from, series, std::move(blocks));
  return bytes;
}

// The start of the first pending blocks of `level` that are due.
std::optional<Millis> FirstDue(Writer& writer, int level, Millis now) {
  const Millis span = kSpans[level + 1];
  for (Millis from = 0;;) {
    const Millis start = writer.database->IntOr(
        kEndOfTime,
        "SELECT start FROM catalog WHERE level=? AND pending=1 AND start>=? ORDER BY start LIMIT 1",
        level, from);
    from = RoundDown(start, span) + span;
    if (from + kGrace > now) return std::nullopt;
    const auto write = writer.recent_writes.lower_bound(from - span);
    if (write == writer.recent_writes.end() || write->first >= from) return start;
  }
}

}  // namespace

bool RollUp(Writer& writer, Millis now) {
  Database& db = *writer.database;
  std::erase_if(writer.recent_writes,
                [&](const auto& write) { return std::abs(now - write.second) >= kQuiet; });
  for (int level = kFreshLevel; level < kTopLevel; ++level) {
    const std::optional<Millis> start = FirstDue(writer, level, now);
    if (!start) continue;
    std::vector<Key> due;
    for (Rows rows = db.Query("SELECT DISTINCT series FROM catalog WHERE level=? AND pending=1 AND "
                              "start=? ORDER BY series LIMIT ?",
                              level, *start, kSliceSeries);
         rows.Next();) {
      due.push_back(rows.Int(0));
    }
    const TimeRange span = {*start, RoundUp(*start + 1, kSpans[level + 1])};
    size_t bytes = 0;
    for (size_t i = 0; i < due.size() && bytes < kSliceBytes; ++i) {
      bytes += RollSeries(db, level, span, due[i]);
    }
    return true;
  }
  return false;
}

}  // namespace brazier

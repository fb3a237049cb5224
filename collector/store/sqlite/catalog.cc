#include "collector/store/sqlite/catalog.h"

#include "collector/store/records.h"
#include "collector/store/sqlite/schema.h"

namespace brazier {
namespace {

void InsertRow(Database& database, const CatalogRow& row) {
  database.Run("INSERT INTO catalog VALUES(?,?,?,?,?,?,?,?,?)", row.level, row.pending, row.start,
               row.series, row.block, row.first, row.last, row.amount.count, row.amount.weight);
}

}  // namespace

void DeleteCatalogRow(Database& database, const CatalogRow& row) {
  database.Run(
      "DELETE FROM catalog WHERE level=? AND pending=? AND start=? AND series=? AND block=?",
      row.level, row.pending, row.start, row.series, row.block);
}

CatalogRow CatalogRow::From(const Rows& rows) {
  return {.level = static_cast<int>(rows.Int(0)),
          .pending = rows.Int(1) != 0,
          .start = rows.Int(2),
          .series = static_cast<Key>(rows.Int(3)),
          .block = rows.Int(4),
          .first = rows.Int(5),
          .last = rows.Int(6),
          .amount = {rows.Int(7), rows.Int(8)}};
}

void InsertBlock(Database& database, const CatalogRow& place, const Block& block) {
  const std::string sums = place.level == kFreshLevel ? block.sums : PackSums(block.sums);
  database.Run(place.level == kFreshLevel ? "INSERT INTO fresh VALUES(NULL,?,?)"
                                          : "INSERT INTO blocks VALUES(NULL,?,?)",
               Blob{sums}, Blob{block.detail});
  const int64_t id = database.last_id();
  if (!block.traces.empty()) {
    database.Run(place.level == kFreshLevel ? "REPLACE INTO fresh_traces VALUES(?,?)"
                                            : "REPLACE INTO traces VALUES(?,?)",
                 id, Blob{block.traces});
  }
  InsertRow(database, {place.level, place.pending, place.start, place.series, id, block.first,
                       block.last, block.amount});
}

void DeleteBlock(Database& database, const CatalogRow& row) {
  database.Run(
      row.level == kFreshLevel ? "DELETE FROM fresh WHERE id=?" : "DELETE FROM blocks WHERE id=?",
      row.block);
  if (row.level <= kMinuteLevel) {
    database.Run(row.level == kFreshLevel ? "DELETE FROM fresh_traces WHERE id=?"
                                          : "DELETE FROM traces WHERE id=?",
                 row.block);
  }
  DeleteCatalogRow(database, row);
}

std::optional<Block> FindBlock(Database& database, const CatalogRow& row, bool with_detail) {
  static constexpr const char* kQueries[2][2] = {
      {"SELECT sums, '' FROM blocks WHERE id=?", "SELECT sums, detail FROM blocks WHERE id=?"},
      {"SELECT sums, '' FROM fresh WHERE id=?", "SELECT sums, detail FROM fresh WHERE id=?"}};
  Rows rows = database.Query(kQueries[row.level == kFreshLevel][with_detail], row.block);
  if (!rows.Next()) return std::nullopt;
  return Block{UnpackSums(rows.Bytes(0)), std::string(rows.Bytes(1)), row.first, row.last,
               row.amount};
}

Block LoadBlock(Database& database, const CatalogRow& row, bool with_detail) {
  std::optional<Block> block = FindBlock(database, row, with_detail);
  if (!block) database.Fail(Damaged("a block is missing"));
  return std::move(block).value_or(Block());
}

std::string LoadTraces(Database& database, const CatalogRow& row) {
  Rows rows = database.Query(row.level == kFreshLevel ? "SELECT data FROM fresh_traces WHERE id=?"
                                                      : "SELECT data FROM traces WHERE id=?",
                             row.block);
  return rows.Next() ? std::string(rows.Bytes(0)) : "";
}

void SetPending(Database& database, const CatalogRow& row, bool pending) {
  DeleteCatalogRow(database, row);
  CatalogRow changed = row;
  changed.pending = pending;
  InsertRow(database, changed);
}

void FindBlocks(Database& database, const CatalogRow& place, std::vector<CatalogRow>& found) {
  Rows rows =
      database.Query("SELECT * FROM catalog WHERE level=? AND pending=? AND start=? AND series=?",
                     place.level, place.pending, place.start, place.series);
  while (rows.Next()) found.push_back(CatalogRow::From(rows));
}

std::optional<TimeRange> StoredRange(Database& database) {
  TimeRange range = {kEndOfTime, 0};
  for (const int level : {kFreshLevel, kMinuteLevel}) {
    for (const bool pending : {false, true}) {
      const Millis first = database.IntOr(
          kEndOfTime,
          "SELECT start FROM catalog WHERE level=? AND pending=? ORDER BY start LIMIT 1", level,
          pending);
      const Millis last = database.IntOr(
          -kMinute,
          "SELECT start FROM catalog WHERE level=? AND pending=? ORDER BY start DESC LIMIT 1",
          level, pending);
      range = {std::min(range.from, first), std::max(range.until, last + kMinute)};
    }
  }
  return range.empty() ? std::nullopt : std::optional(range);
}

std::string EncodeStack(absl::Span<const Key> frames) {
  std::string stack;
  stack.reserve(2 * frames.size());
  Key previous = 0;
  for (const Key frame : frames) {
    PutSigned(stack, static_cast<int64_t>(frame - std::exchange(previous, frame)));
  }
  return stack;
}

}  // namespace brazier

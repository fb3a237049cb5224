#include "collector/store/sqlite/reconcile.h"

#include "base/metrics.h"
#include "collector/store/records.h"
#include "collector/store/sqlite/damage.h"
#include "collector/store/sqlite/schema.h"

namespace brazier {
namespace {

constexpr size_t kSliceRows = 4096;

// In place of a hash, so that interning never finds such a row.
constexpr int64_t kStandIn = -1;

Counter lost_samples("brazier_store_lost_samples_total",
                     "Stored samples that are known to have been lost to damage.");

}  // namespace

bool Reconciler::Step() {
  bool more = false;
  switch (phase_) {
    case 0:
      more = ListFrames();
      break;
    case 1:
      more = CheckStacks();
      break;
    case 2:
      more = CheckCatalog();
      break;
    case 3:
      more = lost_ && UndoRollUps();
      break;
    case 4:
      more = lost_ && DropOrphans("SELECT id FROM fresh WHERE id>? ORDER BY id LIMIT ?",
                                  "DELETE FROM fresh WHERE id=?", fresh_blocks_);
      break;
    case 5:
      more = lost_ && DropOrphans("SELECT id FROM blocks WHERE id>? ORDER BY id LIMIT ?",
                                  "DELETE FROM blocks WHERE id=?", minute_blocks_);
      break;
    case 6:
      more = lost_ && DropOrphans("SELECT id FROM fresh_traces WHERE id>? ORDER BY id LIMIT ?",
                                  "DELETE FROM fresh_traces WHERE id=?", fresh_blocks_);
      break;
    case 7:
      more = lost_ && DropOrphans("SELECT id FROM traces WHERE id>? ORDER BY id LIMIT ?",
                                  "DELETE FROM traces WHERE id=?", minute_blocks_);
      break;
    default:
      return false;
  }
  if (!more) ++phase_, last_id_ = 0;
  return true;
}

bool Reconciler::ListFrames() {
  size_t seen = 0;
  for (Rows rows = db_.Query("SELECT id, hash FROM frames WHERE id>? ORDER BY id LIMIT ?", last_id_,
                             kSliceRows);
       rows.Next(); ++seen) {
    last_id_ = rows.Int(0);
    if (rows.Int(1) != kStandIn) named_frames_.Add(last_id_);
  }
  return seen == kSliceRows;
}

bool Reconciler::CheckStacks() {
  size_t seen = 0;
  for (Rows rows = db_.Query("SELECT id, data FROM stacks WHERE id>? ORDER BY id LIMIT ?", last_id_,
                             kSliceRows);
       rows.Next(); ++seen) {
    last_id_ = rows.Int(0);
    bool named = true;
    ForEachFrame(rows.Bytes(1), [&](Key frame) {
      if (!named_frames_.Has(frame)) named = false, ReplaceFrame(frame);
    });
    if (named) named_stacks_.Add(last_id_);
  }
  return seen == kSliceRows;
}

void Reconciler::ReplaceFrame(Key frame) {
  const std::string record = EncodeFrame({.name = "[damaged]"});
  if (db_.Run("INSERT OR IGNORE INTO frames VALUES(?,?,?)", frame, kStandIn, Blob{record}) > 0)
    lost_ = true;
}

void Reconciler::ReplaceStack(Key stack) {
  if (db_.IntOr(0, "SELECT 1 FROM stacks WHERE id=?", stack) != 0) return;
  if (nameless_frame_ == 0) {
    nameless_frame_ = 1 + db_.IntOr(0, "SELECT seq FROM sqlite_sequence WHERE name='frames'");
    ReplaceFrame(nameless_frame_);
  }
  const std::string record = EncodeStack({nameless_frame_});
  db_.Run("INSERT INTO stacks VALUES(?,?,?,?)", stack, kStandIn, (NowMillis() + kHour) / kMinute,
          Blob{record});
  lost_ = true;
}

bool Reconciler::CheckCatalog() {
  std::vector<CatalogRow> slice;
  for (Rows rows = db_.Query(
           "SELECT * FROM catalog WHERE (level, pending, start, series, block)>(?,?,?,?,?) "
           "ORDER BY level, pending, start, series, block LIMIT ?",
           last_row_.level, last_row_.pending, last_row_.start, last_row_.series, last_row_.block,
           kSliceRows);
       rows.Next();) {
    slice.push_back(last_row_ = CatalogRow::From(rows));
  }
  for (const CatalogRow& row : slice) CheckBlock(row);
  return slice.size() == kSliceRows;
}

void Reconciler::CheckBlock(const CatalogRow& row) {
  const bool has_series = db_.IntOr(0, "SELECT 1 FROM series WHERE id=?", row.series) != 0;
  const std::optional<Block> block = FindBlock(db_, row, false);
  Amount amount;
  std::vector<Key> nameless;
  const auto check = [&](Key stack) {
    if (stack != 0 && !named_stacks_.Has(stack)) nameless.push_back(stack);
  };
  if (block) {
    const SumsReader sums(block->sums);
    for (const Key thread : sums.threads()) check(thread);
    sums.ForEach([&](Key stack, size_t, Amount its) { check(stack), amount += its; });
  }
  const bool intact = has_series && block && amount == row.amount;
  const TimeRange minute = {row.start, row.start + kMinute};
  if (!intact) {
    DeleteCatalogRow(db_, row);
    lost_ = true;
  }
  if (row.level > kMinuteLevel) {
    // Its minutes name the same stacks, so this is news only if the block itself is wrong.
    for (const Key stack : nameless) ReplaceStack(stack);
  } else if (intact) {
    (row.level == kFreshLevel ? fresh_blocks_ : minute_blocks_).Add(row.block);
    for (const Key stack : nameless) ReplaceStack(stack);
    if (!nameless.empty()) MarkDamage(db_, row.series, minute);
  } else {
    MarkDamage(db_, has_series ? row.series : kAnySeries, minute);
    lost_samples.Add(row.amount.count);
  }
}

// A roll-up may hold samples that its minutes have lost, or the reverse, so all are made again.
bool Reconciler::UndoRollUps() {
  std::vector<CatalogRow> slice;
  for (const char* sql : {"SELECT * FROM catalog WHERE level>1 LIMIT ?",
                          "SELECT * FROM catalog WHERE level=1 AND pending=0 LIMIT ?"}) {
    for (Rows rows = db_.Query(sql, kSliceRows); rows.Next();)
      slice.push_back(CatalogRow::From(rows));
  }
  for (const CatalogRow& row : slice)
    row.level > kMinuteLevel ? DeleteCatalogRow(db_, row) : SetPending(db_, row, true);
  return !slice.empty();
}

bool Reconciler::DropOrphans(const char* select, const char* erase, const KeyBits& used) {
  std::vector<int64_t> slice;
  for (Rows rows = db_.Query(select, last_id_, kSliceRows); rows.Next();)
    slice.push_back(last_id_ = rows.Int(0));
  for (const int64_t id : slice) {
    if (!used.Has(id)) db_.Run(erase, id);
  }
  return slice.size() == kSliceRows;
}

}  // namespace brazier

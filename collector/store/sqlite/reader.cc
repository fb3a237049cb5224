#include "collector/store/sqlite/reader.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "collector/store/records.h"
#include "collector/store/sqlite/catalog.h"
#include "collector/store/sqlite/damage.h"
#include "collector/store/sqlite/schema.h"
#include "collector/store/sqlite/totals.h"

namespace brazier {
namespace {

// Seeking costs about as much as stepping over this many rows.
constexpr int kStepsPerSeek = 6;
constexpr size_t kRecentFrames = 4096;  // few enough to stay in the processor's cache
constexpr size_t kMaxCaptures = 10'000;

// Spans of one level, side by side.
struct Tile {
  int level;
  TimeRange range;
};

// Covers `range` with the longest spans that fit. The minutes at its ends may overhang.
void Cover(TimeRange range, int level, std::vector<Tile>& tiles) {
  if (range.empty()) return;
  if (level == kMinuteLevel) {
    return tiles.push_back({level, {RoundDown(range.from, kMinute), range.until}});
  }
  const TimeRange inner = {RoundUp(range.from, kSpans[level]),
                           RoundDown(range.until, kSpans[level])};
  if (inner.empty()) return Cover(range, level - 1, tiles);
  Cover({range.from, inner.from}, level - 1, tiles);
  tiles.push_back({level, inner});
  Cover({inner.until, range.until}, level - 1, tiles);
}

bool WholeSeconds(const Scan& scan) {
  return scan.subsecond.from <= 0 && scan.subsecond.until >= kSecond;
}

// Finds a dictionary's records, quickly when their keys mostly ascend.
class Cursor {
 public:
  Cursor(Database& db, const char* sql) : db_(db), rows_(db.Query(sql, 0)) {}

  // Valid until the next call.
  absl::string_view Record(Key key) {
    if (key - at_ > kStepsPerSeek) rows_.Restart(key), at_ = 0;
    while (at_ < key && rows_.Next()) at_ = rows_.Int(0);
    if (at_ == key) return rows_.Bytes(1);
    db_.Fail(Damaged("a stack or a frame is missing"));
    return "";
  }

 private:
  Database& db_;
  Rows rows_;
  Key at_ = 0;
};

class SqliteReader final : public Reader {
 public:
  SqliteReader(std::shared_ptr<Database> database, const SeriesIndex& series, const Budget& budget)
      : database_(std::move(database)), db_(*database_), series_(series), budget_(budget) {
    db_.Run("BEGIN");
    horizon_ = db_.IntOr(0, "SELECT time FROM horizon");
  }

  const absl::Status& status() const { return db_.status(); }

  absl::StatusOr<SeriesGroups> FindSeries(const SeriesFilter& filter,
                                          const Grouping& grouping) override {
    RETURN_IF_ERROR(ReportDamageOf(kAnySeries, filter.range));
    ASSIGN_OR_RETURN(SeriesGroups found, series_.Find(filter, grouping, budget_));
    if (!found.range.empty()) found.range.from = std::max(found.range.from, horizon_);
    return found;
  }

  absl::StatusOr<std::vector<std::string>> LabelNames(const SeriesFilter& filter) override {
    RETURN_IF_ERROR(ReportDamageOf(kAnySeries, filter.range));
    return series_.LabelNames(filter, budget_);
  }

  absl::StatusOr<std::vector<Total>> Sum(const Scan& scan) override {
    int level = WholeSeconds(scan) ? kTopLevel : kMinuteLevel;
    while (level > kMinuteLevel && scan.step % kSpans[level] != 0) --level;
    const bool needs_keys = scan.by_stack || scan.by_thread || scan.stacks || scan.threads;
    const auto bucket = [&](Millis time) { return scan.step ? RoundDown(time, scan.step) : 0; };

    Totals totals(scan);
    RETURN_IF_ERROR(ForEachBlock(scan, level, [&](uint32_t group, const CatalogRow& row) {
      const Millis first = row.start + row.first, last = row.start + row.last;
      const bool whole = WholeSeconds(scan) && scan.range.Contains(first) &&
                         scan.range.Contains(last) && bucket(first) == bucket(last);
      if (!whole) {
        for (const StoredSample& sample : Samples(scan, row)) {
          totals.Add({group, bucket(sample.time), sample.thread, sample.stack, sample.amount});
        }
      } else if (!needs_keys) {
        totals.Add({group, bucket(first), 0, 0, row.amount});
      } else if (!totals.AddSums(group, bucket(first), LoadBlock(db_, row, false).sums)) {
        db_.Fail(Damaged("a block cannot be read"));
      }
      RETURN_IF_ERROR(budget_.CheckMemory(totals.bytes()));
      return db_.status();
    }));
    return totals.Take();
  }

  absl::Status ForEachSample(const Scan& scan, const SampleVisitor& visit) override {
    return ForEachBlock(scan, kMinuteLevel, [&](uint32_t group, const CatalogRow& row) {
      for (const StoredSample& sample : Samples(scan, row)) RETURN_IF_ERROR(visit(group, sample));
      return db_.status();
    });
  }

  absl::Status CheckDamage(const Scan& scan) override {
    const auto is_member = [&](Key series) {
      return std::ranges::binary_search(scan.members, series, {}, &SeriesGroups::Member::series);
    };
    ReportDamage(db_, scan.range, is_member, budget_);
    return db_.status();
  }

  absl::StatusOr<std::vector<StackId>> LoadStacks(absl::Span<const Key> keys,
                                                  Profile& profile) override {
    std::vector<StackId> ids;
    std::vector<FrameId> frames;
    absl::flat_hash_map<Key, FrameId> known;
    std::vector<std::pair<Key, FrameId>> recent(kRecentFrames);  // no frame has the key 0
    Cursor stack_rows(db_, "SELECT id, data FROM stacks WHERE id>=? ORDER BY id");
    Cursor frame_rows(db_, "SELECT id, data FROM frames WHERE id>=? ORDER BY id");
    for (const Key key : keys) {
      if (ids.size() % 1024 == 0) RETURN_IF_ERROR(budget_.Check(profile.bytes()));
      RETURN_IF_ERROR(ReserveMemory());
      RETURN_IF_ERROR(db_.status());
      frames.clear();
      ForEachFrame(key == 0 ? "" : stack_rows.Record(key), [&](Key frame) {
        auto& last = recent[frame % kRecentFrames];
        if (last.first == frame && frame != 0) return frames.push_back(last.second);
        const auto [found, added] = known.try_emplace(frame);
        if (added) {
          const absl::StatusOr<FrameId> id = DecodeFrame(frame_rows.Record(frame), profile);
          db_.Fail(id.ok() ? ReserveMemory() : id.status());
          found->second = id.value_or(FrameId{});
        }
        last = *found;
        frames.push_back(found->second);
      });
      ids.push_back(profile.AddStack(frames));
    }
    RETURN_IF_ERROR(db_.status());
    return ids;
  }

  absl::StatusOr<std::vector<CapturePart>> Captures(const std::string& id,
                                                    TimeRange range) override {
    if (id.empty()) RETURN_IF_ERROR(ReportDamageOf(kCaptureList, range));
    std::vector<CapturePart> parts;
    Rows rows = !id.empty() ? db_.Query("SELECT data FROM captures WHERE id=?", id)
                            : db_.Query(
                                  "SELECT data FROM captures WHERE until>? AND start<? "
                                  "ORDER BY until DESC LIMIT ?",
                                  range.from, range.until, kMaxCaptures);
    while (rows.Next()) {
      ASSIGN_OR_RETURN(parts.emplace_back(), DecodeCapture(rows.Bytes(0)));
      RETURN_IF_ERROR(ReserveMemory());
    }
    RETURN_IF_ERROR(db_.status());
    return parts;
  }

 private:
  using BlockVisitor = std::function<absl::Status(uint32_t group, const CatalogRow&)>;

  absl::Status ReportDamageOf(int64_t series, TimeRange range) {
    ReportDamage(db_, range, [series](int64_t marked) { return marked == series; }, budget_);
    return db_.status();
  }

  // Visits blocks of `level` or lower that between them hold each of the scan's samples once.
  absl::Status ForEachBlock(const Scan& scan, int level, const BlockVisitor& visit) {
    if (scan.members.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(CheckDamage(scan));
    std::vector<Tile> tiles;
    Cover({std::max(scan.range.from, horizon_), scan.range.until}, level, tiles);
    for (const Tile& tile : tiles) {
      RETURN_IF_ERROR(WalkCatalog(scan, tile.level, false, tile.range, visit));
      for (int lower = tile.level; lower >= kFreshLevel; --lower) {
        RETURN_IF_ERROR(WalkCatalog(scan, lower, true, tile.range, visit));
      }
    }
    return db_.status();
  }

  // Steps through the catalog where the wanted series are dense, and seeks where they are not.
  absl::Status WalkCatalog(const Scan& scan, int level, bool pending, TimeRange range,
                           const BlockVisitor& visit) {
    const Key lowest = scan.members.front().series;
    Rows rows = db_.Query(
        "SELECT * FROM catalog WHERE level=? AND pending=? AND (start, series)>=(?,?) AND start<? "
        "ORDER BY start, series",
        level, pending, range.from, lowest, range.until);
    for (int skipped = 0; rows.Next();) {
      if (++rows_read_ % 128 == 0) RETURN_IF_ERROR(budget_.Check());
      const CatalogRow row = CatalogRow::From(rows);
      const auto next =
          std::ranges::lower_bound(scan.members, row.series, {}, &SeriesGroups::Member::series);
      const bool past = next == scan.members.end();
      if (!past && next->series == row.series) {
        skipped = 0;
        if (row.start + row.last < scan.range.from || row.start + row.first >= scan.range.until) {
          continue;
        }
        RETURN_IF_ERROR(visit(next->group, row));
      } else if (++skipped >= kStepsPerSeek) {
        skipped = 0;
        rows.Restart(level, pending, row.start + (past ? 1 : 0), past ? lowest : next->series,
                     range.until);
      }
    }
    return db_.status();
  }

  // Those of the block's samples that the scan wants. Valid until the next call.
  const std::vector<StoredSample>& Samples(const Scan& scan, const CatalogRow& row) {
    samples_.clear();
    std::string traces = scan.traces ? LoadTraces(db_, row) : "";
    if (scan.traces && !MayHold(traces, *scan.traces)) return samples_;
    Block block = LoadBlock(db_, row, true);
    block.traces = std::move(traces);
    if (!DecodeSamples(row.start, block.sums, block.detail, samples_) ||
        !DecodeTraces(block, absl::MakeSpan(samples_))) {
      db_.Fail(Damaged("a block cannot be read"));
    }
    std::erase_if(samples_, [&](const StoredSample& sample) {
      return !scan.range.Contains(sample.time) || !scan.subsecond.Contains(sample.time % kSecond) ||
             (scan.stacks && !scan.stacks->contains(sample.stack)) ||
             (scan.threads && !scan.threads->contains(sample.thread));
    });
    return samples_;
  }

  std::shared_ptr<Database> database_;
  Database& db_;
  const SeriesIndex& series_;
  const Budget& budget_;
  Millis horizon_ = 0;
  size_t rows_read_ = 0;
  std::vector<StoredSample> samples_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Reader>> BeginReading(std::shared_ptr<Database> database,
                                                     const SeriesIndex& series,
                                                     const Budget& budget) {
  auto reader = std::make_unique<SqliteReader>(std::move(database), series, budget);
  RETURN_IF_ERROR(reader->status());
  return reader;
}

}  // namespace brazier

#include "collector/store/sqlite/writer.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "collector/store/one_batch.h"
#include "collector/store/records.h"
#include "collector/store/sqlite/catalog.h"
#include "collector/store/sqlite/deletion.h"
#include "collector/store/sqlite/schema.h"

namespace brazier {
namespace {

// SQLite stores this in six bytes.
int64_t IndexHash(const Digest& digest) { return static_cast<int64_t>(digest.first >> 17); }

// Long past, and as wide as a real lease, so that the first renewal does not move the row.
constexpr int32_t kNoLease = 1 << 23;

// About what a row takes beside its data, with its index.
constexpr size_t kRowBytes = 40;

constexpr absl::Duration kDeletionSlice = absl::Milliseconds(100);

absl::Status Collected() { return absl::AbortedError("a dictionary entry has expired"); }

class SqliteTransaction final : public Transaction {
 public:
  SqliteTransaction(Writer& writer, Millis now)
      : writer_(writer), db_(*writer.database), now_(now) {
    writer.Begin();
    horizon_ = std::max(db_.IntOr(0, "SELECT time FROM horizon"), now - writer.options.retention);
    // A longer lease is renewed less often; a shorter one lets a stack be collected sooner.
    history_ = now - StoredRange(db_).value_or(TimeRange{now}).from;
    lease_ = std::clamp(history_ / 8, kMinute, kDay);
  }

  ~SqliteTransaction() override {
    if (!committed_) writer_.Rollback();
  }

  absl::Status Admit(const std::string& sender, Millis time, uint64_t bytes) override {
    Settle();
    account_ = {sender, std::clamp<Millis>(time, 0, now_) / kHour};
    return writer_.shares.Check(*account_, bytes, writer_.disk, history_, now_);
  }

  absl::StatusOr<Key> AddFrame(const FrameText& frame) override {
    const std::string record = EncodeFrame(frame);
    const Digest digest = DigestOf(record);
    if (const Key* known = writer_.frames.Find(digest)) return *known;
    Key key = db_.IntOr(0, "SELECT id FROM frames WHERE hash=? AND data=?", IndexHash(digest),
                        Blob{record});
    if (key == 0) {
      db_.Run("INSERT INTO frames VALUES(NULL,?,?)", IndexHash(digest), Blob{record});
      key = db_.last_id();
      unsettled_ += kRowBytes + record.size();
    }
    RETURN_IF_ERROR(db_.status());
    writer_.frames.Put(digest, key);
    writer_.live_frames.Put(key, true);
    return key;
  }

  absl::StatusOr<Key> AddStack(absl::Span<const Key> frames) override {
    if (frames.empty()) return 0;
    const std::string record = EncodeStack(frames);
    const Digest digest = DigestOf(record);
    if (const Key* known = writer_.stacks.Find(digest)) return *known;
    Key key = db_.IntOr(0, "SELECT id FROM stacks WHERE hash=? AND data=?", IndexHash(digest),
                        Blob{record});
    if (key == 0) {
      for (const Key frame : frames) RETURN_IF_ERROR(CheckFrame(frame));
      db_.Run("INSERT INTO stacks VALUES(NULL,?,?,?)", IndexHash(digest), kNoLease, Blob{record});
      key = db_.last_id();
      unsettled_ += kRowBytes + record.size();
    }
    RETURN_IF_ERROR(db_.status());
    writer_.stacks.Put(digest, key);
    return key;
  }

  absl::StatusOr<Key> AddSeries(const Series& series, Claim claim) override {
    const std::string record = EncodeSeries(series);
    const int64_t hash = IndexHash(DigestOf(record));
    Key key = FindSeries(record);
    RETURN_IF_ERROR(db_.status());
    if (key != 0) return key;
    RETURN_IF_ERROR(writer_.series.Reserve(series, claim, writer_.options, staged_series_));
    db_.Run("INSERT INTO series(hash, data) VALUES(?,?)", hash, Blob{record});
    RETURN_IF_ERROR(db_.status());
    key = db_.last_id();
    unsettled_ += kRowBytes + record.size();
    new_series_[key] = series;
    ranges_[key] = {0, 0};
    return key;
  }

  bool KnowsLabel(const std::string& value) const override {
    return writer_.series.KnowsLabel(value, staged_series_);
  }

  Millis horizon() const override { return horizon_; }

  absl::StatusOr<bool> AddBatch(const BatchId& id, std::vector<SeriesSamples> runs) override {
    const uint64_t stored = db_.IntOr(0, "SELECT sequence FROM sources WHERE name=?", id.source);
    RETURN_IF_ERROR(db_.status());
    if (!id.source.empty() && id.sequence <= stored) return false;

    // Whatever can be Aborted comes before the first block is written.
    Millis newest = now_;
    for (SeriesSamples& run : runs) {
      if (!std::ranges::is_sorted(run.samples, {}, &StoredSample::time)) {
        std::ranges::sort(run.samples, {}, &StoredSample::time);
      }
      const Millis last = run.samples.back().time;
      newest = std::max(newest, last);
      for (const StoredSample& sample : run.samples) {
        if (!Renew(sample.stack, last) || !Renew(sample.thread, last))
          return FailureOr(Collected());
      }
      if (!Widen(run.series,
                 {RoundDown(run.samples.front().time, kMinute), RoundUp(last + 1, kMinute)})) {
        return Collected();
      }
    }
    for (const SeriesSamples& run : runs) {
      for (auto begin = run.samples.begin(); begin != run.samples.end();) {
        const Millis minute = RoundDown(begin->time, kMinute);
        const auto end = std::ranges::lower_bound(begin, run.samples.end(), minute + kMinute, {},
                                                  &StoredSample::time);
        const Block block = EncodeSamples(minute, {begin, end});
        InsertBlock(db_, {kFreshLevel, true, minute, run.series}, block);
        // Each level of roll-ups may repeat the sums.
        unsettled_ += 2 * kRowBytes + block.detail.size() + block.traces.size() +
                      kTopLevel * block.sums.size();
        changed_ = Hull(changed_, {minute, minute + kMinute});
        writer_.recent_writes[minute] = now_;
        begin = end;
      }
    }
    db_.Run(
        "INSERT INTO sources VALUES(?1,?2,?3) ON CONFLICT DO UPDATE SET sequence=?2, "
        "until=max(until,?3)",
        id.source, id.sequence, newest + 1);
    // Such a name ends in a digest, so this is once in 4,096 batches.
    if (id.source.starts_with(kOneBatchSource) && id.source.ends_with("000")) {
      db_.Run(
          "DELETE FROM sources WHERE name>?1 AND name<=(SELECT name FROM sources WHERE name>?1 "
          "ORDER BY name DESC LIMIT 1 OFFSET ?2)",
          std::string(kOneBatchSource), kOneBatchSourcesKept);
    }
    RETURN_IF_ERROR(db_.status());
    return true;
  }

  absl::Status PutCapture(const CapturePart& part) override {
    const std::string record = EncodeCapture(part);
    db_.Run(
        "INSERT INTO captures VALUES(?1,?2,?3,?4,?5,?6) ON CONFLICT DO UPDATE SET state=?3, "
        "start=?4, until=?5, data=?6 WHERE state<=?3",
        part.id, part.node, static_cast<int>(part.state), part.range.from, part.range.until,
        Blob{record});
    return db_.status();
  }

  absl::StatusOr<bool> Delete(Deletion& deletion) override {
    const KeySet doomed(deletion.series.begin(), deletion.series.end());
    const TimeRange range = deletion.range;
    changed_ = Hull(changed_, range);
    const Millis oldest = StoredRange(db_).value_or(TimeRange{range.until}).from;
    Millis& from = deletion.progress = std::max({deletion.progress, range.from, oldest});
    for (const absl::Time start = absl::Now(); from < range.until;) {
      if (absl::Now() - start > kDeletionSlice) return false;
      const Millis until = std::min(range.until, RoundUp(from + 1, kHour));
      DeleteSamples(db_, doomed, {std::exchange(from, until), until});
      RETURN_IF_ERROR(db_.status());
    }
    for (const Key series : deletion.series) {
      const std::optional<TimeRange> life = RangeOf(series);
      if (!life || life->from < range.from || life->until > range.until) continue;
      db_.Run("DELETE FROM series WHERE id=?", series);
      deleted_series_.insert(series);
    }
    if (!deletion.capture_id.empty())
      db_.Run("DELETE FROM captures WHERE id=?", deletion.capture_id);
    RETURN_IF_ERROR(db_.status());
    return true;
  }

  absl::Status Commit() override {
    RETURN_IF_ERROR(writer_.Commit(changed_));
    committed_ = true;
    Settle();
    for (const auto& [key, series] : new_series_) writer_.series.Put(key, series, ranges_[key]);
    for (const auto& [key, range] : ranges_) writer_.series.Widen(key, range);
    if (!deleted_series_.empty())
      writer_.series.RemoveIf([&](Key key, TimeRange) { return deleted_series_.contains(key); });
    return absl::OkStatus();
  }

 private:
  absl::Status FailureOr(const absl::Status& status) const {
    return db_.status().ok() ? status : db_.status();
  }

  void Settle() {
    if (account_ && unsettled_ > 0) writer_.shares.Charge(*account_, unsettled_, now_);
    unsettled_ = 0;
  }

  std::optional<TimeRange> RangeOf(Key series) const {
    if (deleted_series_.contains(series)) return std::nullopt;
    const auto staged = ranges_.find(series);
    return staged != ranges_.end() ? staged->second : writer_.series.RangeOf(series);
  }

  Key FindSeries(const std::string& record) {
    return db_.IntOr(0, "SELECT id FROM series WHERE hash=? AND data=?",
                     IndexHash(DigestOf(record)), Blob{record});
  }

  absl::Status CheckFrame(Key frame) {
    if (writer_.live_frames.Find(frame) != nullptr) return absl::OkStatus();
    if (db_.IntOr(0, "SELECT 1 FROM frames WHERE id=?", frame) == 0) return FailureOr(Collected());
    writer_.live_frames.Put(frame, true);
    return absl::OkStatus();
  }

  // Keeps the stack for as long as a sample at `time` is kept. False if it is gone.
  bool Renew(Key stack, Millis time) {
    const int32_t* known = writer_.leases.Find(stack);
    if (stack == 0 || (known != nullptr && time < *known * kMinute)) return true;
    const int32_t lease = static_cast<int32_t>((time + lease_) / kMinute);
    if (db_.Run("UPDATE stacks SET lease=max(lease,?) WHERE id=?", lease, stack) == 0) return false;
    writer_.leases.Put(stack, lease);
    return true;
  }

  // Makes the series' range cover `range`. False if it is gone.
  bool Widen(Key series, TimeRange range) {
    const std::optional<TimeRange> known = RangeOf(series);
    if (!known) return false;
    if (known->from <= range.from && range.until <= known->until) return true;
    range = Hull(range, *known);
    db_.Run("UPDATE series SET start=?, until=? WHERE id=?", range.from, range.until, series);
    ranges_[series] = range;
    return true;
  }

  Writer& writer_;
  Database& db_;
  const Millis now_;
  Millis horizon_ = 0;
  Millis lease_ = 0;
  Millis history_ = 0;
  bool committed_ = false;
  TimeRange changed_ = {0, 0};
  std::optional<Shares::Account> account_;
  uint64_t unsettled_ = 0;  // bytes

  // For the index, which learns of them only when they are durable.
  std::map<Key, Series> new_series_;
  std::map<Key, TimeRange> ranges_;
  KeySet deleted_series_;
  SeriesIndex::Staged staged_series_;
};

}  // namespace

Digest DigestOf(absl::string_view record) {
  const XXH128_hash_t hash = XXH3_128bits(record.data(), record.size());
  return {hash.low64, hash.high64};
}

void Writer::Begin() {
  database->Run("BEGIN IMMEDIATE");
  changes_before = database->total_changes();
}

absl::Status Writer::Commit(TimeRange samples) {
  const bool changed = database->total_changes() != changes_before;
  if (changed) {
    database->Run("UPDATE commits SET count=?", receipt.commits + 1);
    database->RunScript(
        absl::StrCat("PRAGMA user_version=", kStoreVersion));  // logs the first page
  }
  database->Run("COMMIT");
  absl::Status status = database->status();
  if (!status.ok()) Rollback();
  if (!status.ok() || !changed) return status;
  // The log starts again only when all that it held is in the file.
  const uint64_t starts = health->log_starts;
  const bool restarted = std::exchange(log_starts, starts) != starts;
  receipt = {receipt.commits + 1, restarted ? samples : Hull(receipt.logged, samples)};
  receipt.Write(path, receipt_file);
  return status;
}

void Writer::Rollback() {
  database->Rollback();
  frames.Clear();
  stacks.Clear();
  live_frames.Clear();
  leases.Clear();
}

absl::StatusOr<std::unique_ptr<Transaction>> BeginTransaction(Writer& writer, Millis now) {
  auto transaction = std::make_unique<SqliteTransaction>(writer, now);
  RETURN_IF_ERROR(writer.database->status());
  return transaction;
}

}  // namespace brazier

#include "collector/store/sqlite/rewrite.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "collector/store/records.h"
#include "collector/store/sqlite/damage.h"
#include "collector/store/sqlite/receipt.h"
#include "collector/store/sqlite/schema.h"

namespace brazier {
namespace {

constexpr size_t kMinSlicePages = 16, kMaxSlicePages = 2048;

// With less room than this, the old file's pages are given back.
constexpr uint64_t kComfortableBytes = 64 << 20;

// Version 1 has no checksums, so its rows may have rotted unseen.
bool AnyRow(const Row&) { return true; }
bool IsSeries(const Row& row) { return DecodeSeries(row.back().bytes).ok(); }
bool IsCapture(const Row& row) { return DecodeCapture(row.back().bytes).ok(); }

bool IsFrame(const Row& row) {
  ByteCursor in(row.back().bytes);
  for (int i = 0; i < 4; ++i) in.Text();
  for (int i = 0; i < 4; ++i) in.Unsigned();
  return !in.failed();
}

bool IsBlock(const Row& row) {
  std::vector<StoredSample> samples;
  const std::string sums = UnpackSums(row[1].bytes);
  return row[2].bytes.empty() ? SumsReader(sums).ForEach([](Key, size_t, Amount) {})
                              : DecodeSamples(0, sums, row[2].bytes, samples);
}

bool IsCatalogRow(const Row& row) {
  const int64_t level = row[0].number, start = row[2].number;
  return level >= kFreshLevel && level <= kTopLevel && (row[1].number & ~1) == 0 && start >= 0 &&
         start < kEndOfTime && start % kSpans[level] == 0;
}

// What a lost row of a table means.
enum class Loss {
  kHarmless,
  kFoundLater,  // by the Reconciler
  kBetweenNeighbours,
  kCaptures,
  kUnknown,
};

struct Table {
  const char* name;
  const char* insert;
  Loss loss;
  bool (*is_valid)(const Row&) = AnyRow;
  int since = 1;  // the version
};

constexpr Table kTables[] = {
    // First, so that new rows raise the sequences.
    {"sqlite_sequence", "INSERT INTO sqlite_sequence VALUES(?,?)", Loss::kFoundLater},
    {"horizon", "UPDATE horizon SET time=?", Loss::kHarmless},
    {"damage", "INSERT OR IGNORE INTO damage VALUES(?,?,?,?)", Loss::kUnknown, AnyRow, 2},
    // Without its row, a batch that is sent again counts twice.
    {"sources", "INSERT OR IGNORE INTO sources VALUES(?,?,?)", Loss::kUnknown},
    {"captures", "INSERT OR IGNORE INTO captures VALUES(?,?,?,?,?,?)", Loss::kCaptures, IsCapture},
    {"series", "INSERT OR IGNORE INTO series VALUES(?,?,?,?,?)", Loss::kFoundLater, IsSeries},
    {"frames", "INSERT OR IGNORE INTO frames VALUES(?,?,?)", Loss::kFoundLater, IsFrame},
    {"stacks", "INSERT OR IGNORE INTO stacks VALUES(?,?,?,?)", Loss::kFoundLater},
    {"catalog", "INSERT OR IGNORE INTO catalog VALUES(?,?,?,?,?,?,?,?,?)", Loss::kBetweenNeighbours,
     IsCatalogRow},
    {"fresh", "INSERT OR IGNORE INTO fresh VALUES(?,?,?)", Loss::kFoundLater, IsBlock},
    {"blocks", "INSERT OR IGNORE INTO blocks VALUES(?,?,?)", Loss::kFoundLater, IsBlock},
    {"fresh_traces", "INSERT OR IGNORE INTO fresh_traces VALUES(?,?)", Loss::kUnknown, AnyRow, 3},
    {"traces", "INSERT OR IGNORE INTO traces VALUES(?,?)", Loss::kUnknown, AnyRow, 3},
};

std::string NewPath(const std::string& path) { return path + ".new"; }

std::map<std::string, uint32_t> ReadRoots(Pages& pages) {
  std::map<std::string, uint32_t> roots;
  TreeWalk walk(pages, 1);
  while (const std::optional<TreeWalk::Step> step = walk.Next()) {
    for (const Row& row : step->rows) {
      if (row.size() == 5) roots[row[1].bytes] = row[3].number;
    }
  }
  return roots;
}

// It changes if an earlier release is run on the store between two attempts.
int64_t Fingerprint(const std::string& path) {
  uint64_t sum = 0;
  for (const std::string& file : {path, path + "-wal"}) {
    if (struct stat info{}; stat(file.c_str(), &info) == 0 && info.st_size > 0)
      sum = sum * 31 + info.st_size + absl::ToUnixNanos(absl::TimeFromTimespec(info.st_mtim));
  }
  return static_cast<int64_t>(sum);
}

}  // namespace

absl::StatusOr<Rewrite::Purpose> Rewrite::Needed(const std::string& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Pages> pages, Pages::Open(path));
  if (!pages->exists()) return Purpose::kMaking;
  if (pages->flawed()) return Purpose::kRepairing;
  if (pages->version() < kStoreVersion) return Purpose::kUpgrading;
  if (!pages->has_checksums()) return Purpose::kRestoring;
  const std::optional<int64_t> commits = FirstNumber(*pages, ReadRoots(*pages)["commits"]);
  RETURN_IF_ERROR(pages->status());
  const bool whole = commits && *commits >= Receipt::Read(path).value_or(Receipt()).commits;
  return whole && access(NewPath(path).c_str(), F_OK) != 0 ? Purpose::kNone : Purpose::kRepairing;
}

absl::StatusOr<std::unique_ptr<Rewrite>> Rewrite::Start(const std::string& path) {
  std::unique_ptr<Rewrite> rewrite(new Rewrite(path));
  RETURN_IF_ERROR(rewrite->Resume());
  return rewrite;
}

absl::Status Rewrite::Resume() {
  ASSIGN_OR_RETURN(old_, Pages::Open(path_));
  ASSIGN_OR_RETURN(db_, Database::Open(NewPath(path_), true));
  const int64_t fingerprint = Fingerprint(path_);
  const bool begun = db_->IntOr(0, "PRAGMA user_version") == kStoreVersion;
  bool current = false;
  if (begun) {
    Rows rows =
        db_->Query("SELECT fingerprint, table_number, steps, pages, lost, discarding FROM rewrite");
    complete_ = !rows.Next() && db_->status().ok();
    current = complete_ || (db_->status().ok() && (rows.Int(0) == fingerprint || rows.Int(5) != 0));
    if (current && !complete_) {
      table_ = rows.Int(1), steps_done_ = rows.Int(2), pages_done_ = rows.Int(3);
      lost_ = rows.Int(4) != 0, discarding_ = rows.Int(5) != 0;
    }
  }
  if (!absl::IsDataLoss(db_->status())) RETURN_IF_ERROR(db_->status());
  if (!current) {
    db_.reset();
    for (const char* suffix : {"-journal", ""}) unlink((NewPath(path_) + suffix).c_str());
    ASSIGN_OR_RETURN(db_, Database::Open(NewPath(path_), true));
    Create(fingerprint);
  }
  // A slice must not be undone once its old pages have been given back.
  db_->RunScript(
      "PRAGMA synchronous=EXTRA; PRAGMA secure_delete=OFF; PRAGMA temp_store=MEMORY; PRAGMA "
      "cache_size=-32768");
  if (old_->exists() && !complete_) FindRoots();
  old_->SetAsideIn(path_ + ".damaged");
  if (!old_->exists()) table_ = std::size(kTables);
  return db_->status();
}

void Rewrite::Create(int64_t fingerprint) {
  db_->RunScript(absl::StrCat("PRAGMA page_size=", kPageBytes));
  db_->ReserveBytes(kChecksumBytes);
  db_->RunScript(absl::StrCat("PRAGMA auto_vacuum=INCREMENTAL; BEGIN; PRAGMA application_id=",
                              kApplicationId, "; PRAGMA user_version=", kStoreVersion));
  for (const char* migration : kMigrations) db_->RunScript(migration);
  db_->Run("INSERT INTO rewrite VALUES(?,0,0,0,0,0)", fingerprint);
  db_->Run("COMMIT");
}

void Rewrite::FindRoots() {
  roots_ = ReadRoots(*old_);
  if (roots_.empty() && old_->has_checksums()) {
    // The first page is lost, but the same statements made both files.
    for (Rows rows = db_->Query("SELECT name, rootpage FROM sqlite_schema"); rows.Next();)
      roots_[std::string(rows.Bytes(0))] = rows.Int(1);
  }
  // What is left of a log that has been copied into the file would only undo part of that.
  absl::StatusOr<std::unique_ptr<Pages>> alone = Pages::Open(path_);
  if (!alone.ok()) return db_->Fail(alone.status());
  (*alone)->IgnoreLog();
  const std::optional<int64_t> logged = FirstNumber(*old_, roots_["commits"]);
  if (logged && FirstNumber(**alone, roots_["commits"]) > logged) old_->IgnoreLog();
}

void Rewrite::MarkLostCommits() {
  const std::optional<Receipt> receipt = Receipt::Read(path_);
  const bool behind = receipt && FirstNumber(*old_, roots_["commits"]) < receipt->commits;
  if (behind) MarkDamage(*db_, kAnySeries, receipt->logged);
  if (old_->may_be_stale()) MarkDamage(*db_, kAnySeries, {});
  lost_ = lost_ || behind || old_->may_be_stale();
}

absl::StatusOr<bool> Rewrite::Step(uint64_t free_bytes) {
  if (complete_) return false;
  std::vector<uint32_t> copied;
  db_->Run("BEGIN");
  if (table_ < std::size(kTables)) {
    discarding_ = discarding_ || free_bytes < std::min<uint64_t>(kComfortableBytes,
                                                                 2 * kPageBytes * old_->count());
    // Rows may take more room than they had, and the journal as much again.
    copied = CopySlice(std::clamp(free_bytes / kPageBytes / 8, kMinSlicePages, kMaxSlicePages));
  } else {
    if (!reconciler_) reconciler_.emplace(*db_, lost_);
    const absl::Time until = absl::Now() + absl::Milliseconds(100);
    do {
      complete_ = !reconciler_->Step();
    } while (!complete_ && absl::Now() < until && db_->status().ok());
  }
  db_->Run("UPDATE rewrite SET table_number=?, steps=?, pages=?, lost=?, discarding=?", table_,
           steps_done_, pages_done_, lost_, discarding_);
  if (complete_) db_->Run("DELETE FROM rewrite");
  // Agents may hold keys whose rows are lost, and those must not come to mean something else.
  if (complete_ && lost_) db_->Run("UPDATE sqlite_sequence SET seq=seq+1000000");
  db_->Fail(old_->status());
  db_->Run("COMMIT");
  RETURN_IF_ERROR(db_->status());
  if (discarding_) {
    for (const uint32_t page : copied) old_->Discard(page);
  }
  return !complete_;
}

std::vector<uint32_t> Rewrite::CopySlice(size_t pages) {
  std::vector<uint32_t> copied;
  while (table_ < std::size(kTables) && (copied.size() < pages || in_gap_) && db_->status().ok()) {
    const Table& table = kTables[table_];
    if (!walk_) walk_.emplace(*old_, roots_[table.name]);
    const std::optional<TreeWalk::Step> step =
        table.since <= old_->version() ? walk_->Next() : std::nullopt;
    if (!step) {
      CloseGap(nullptr);
      walk_.reset();
      steps_done_ = steps_walked_ = 0;
      if (++table_ == std::size(kTables)) MarkLostCommits();
    } else if (++steps_walked_ > steps_done_) {
      Copy(*step);
      copied.insert(copied.end(), step->pages.begin(), step->pages.end());
      pages_done_ += std::ssize(step->pages);
      ++steps_done_;
    }
  }
  return copied;
}

void Rewrite::Copy(const TreeWalk::Step& step) {
  const Table& table = kTables[table_];
  const size_t columns = std::ranges::count(absl::string_view(table.insert), '?');
  bool gap = step.gap;
  for (const Row& row : step.rows) {
    if (row.size() != columns || !table.is_valid(row)) {
      gap = true;
      continue;
    }
    db_->RunWith(table.insert, row);
    if (table.loss != Loss::kBetweenNeighbours) continue;
    const CatalogRow place = {static_cast<int>(row[0].number), row[1].number != 0, row[2].number};
    CloseGap(&place);
    before_gap_ = place;
  }
  if (!gap || table.loss == Loss::kHarmless) return;
  lost_ = true;
  if (table.loss == Loss::kCaptures) MarkDamage(*db_, kCaptureList, {});
  in_gap_ = table.loss == Loss::kBetweenNeighbours;
  if (table.loss == Loss::kUnknown || (in_gap_ && (step.disordered || !step.rows.empty())))
    MarkDamage(*db_, kAnySeries, {});
}

void Rewrite::CloseGap(const CatalogRow* next) {
  // Roll-ups are made again.
  if (!std::exchange(in_gap_, false) || before_gap_.level > kMinuteLevel) return;
  const bool alike =
      next != nullptr && next->level == before_gap_.level && next->pending == before_gap_.pending;
  MarkDamage(*db_, kAnySeries,
             alike ? TimeRange{before_gap_.start, next->start + kMinute} : TimeRange{});
}

absl::Status Rewrite::Finish() {
  reconciler_.reset();
  db_.reset();
  // The old log must be gone for good before it could be taken for the new file's.
  for (const std::string& file : {path_ + "-wal", path_ + "-shm", Receipt::PathFor(path_)})
    unlink(file.c_str());
  ASSIGN_OR_RETURN(const UniqueFd folder,
                   OpenFile(std::filesystem::path(path_).parent_path(), O_RDONLY | O_DIRECTORY));
  if (fsync(folder.get()) != 0 || rename(NewPath(path_).c_str(), path_.c_str()) != 0 ||
      fsync(folder.get()) != 0) {
    return ErrnoError("cannot replace " + path_);
  }
  return absl::OkStatus();
}

// The Reconciler has the last tenth.
int Rewrite::percent() const {
  if (table_ == std::size(kTables)) return 90;
  return static_cast<int>(std::min<int64_t>(90, 90 * pages_done_ / (int64_t{old_->count()} + 1)));
}

}  // namespace brazier

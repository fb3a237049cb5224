// Where the collector keeps samples. An engine interns frames, stacks and series, and sums samples
// by key; names, filters and views are the query layer's. tests/unit/collector/store_contract.cc
// is the contract.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "collector/store/budget.h"
#include "profile/profile.h"
#include "profile/selector.h"
#include "profile/trace_ids.h"

namespace brazier {

// An engine's name for a frame, a stack or a series. The empty stack is 0.
using Key = uint64_t;
using KeySet = absl::flat_hash_set<Key>;
inline constexpr Key kLastKey = Key{1} << 63;

// Unix milliseconds, the store's resolution.
using Millis = int64_t;
inline constexpr Millis kSecond = 1000;
inline constexpr Millis kMinute = 60 * kSecond;
inline constexpr Millis kHour = 60 * kMinute;
inline constexpr Millis kDay = 24 * kHour;
inline constexpr Millis kEndOfTime = 100'000 * kDay;  // in 2243; it fits in nanoseconds
inline constexpr int64_t kNanosPerMilli = 1'000'000;

inline Millis NowMillis() { return absl::ToUnixMillis(absl::Now()); }

// For times that are not negative.
constexpr Millis RoundDown(Millis time, Millis step) { return time - time % step; }
constexpr Millis RoundUp(Millis time, Millis step) { return RoundDown(time + step - 1, step); }

struct TimeRange {
  Millis from = 0;
  Millis until = kEndOfTime;  // exclusive

  bool empty() const { return from >= until; }
  bool Contains(Millis time) const { return time >= from && time < until; }
};

// The least range that covers both.
inline TimeRange Hull(TimeRange a, TimeRange b) {
  if (a.empty()) return b;
  return b.empty() ? a : TimeRange{std::min(a.from, b.from), std::max(a.until, b.until)};
}

// Neither part is negative, and a sum stops at the largest int64_t.
struct Amount {
  int64_t count = 0;
  int64_t weight = 0;

  Amount& operator+=(const Amount& other) {
    if (__builtin_add_overflow(count, other.count, &count)) count = INT64_MAX;
    if (__builtin_add_overflow(weight, other.weight, &weight)) weight = INT64_MAX;
    return *this;
  }
  bool operator==(const Amount&) const = default;
};

// A Frame with its strings spelt out. Addresses are not stored: they would multiply the stacks.
struct FrameText {
  absl::string_view name, file, module, build_id;
  uint32_t line = 0;
  uint32_t start_line = 0;
  FrameKind kind = FrameKind::kNative;
  uint8_t flags = 0;
};

struct StoredSample {
  Millis time = 0;
  Key stack = 0;
  Key thread = 0;  // its name, with the sample's attributes; see threads.h
  int32_t pid = 0;
  int32_t tid = 0;
  Amount amount;
  TraceIds ids;  // stored apart, and read only for a scan with `traces`
};

struct SeriesSamples {
  Key series = 0;
  std::vector<StoredSample> samples;  // not empty
};

// A source sends its batches in order, and may send any of them again. A batch without a source is
// never taken for a repeat.
struct BatchId {
  std::string source;
  uint64_t sequence = 0;
};

// One node's share of a capture.
struct CapturePart {
  // These numbers are stored. A part's state only moves forward.
  enum class Origin : uint8_t { kRequest = 0, kTrigger = 1, kUpload = 2 };
  enum class State : uint8_t { kRequested = 0, kRunning = 1, kFailed = 2, kDone = 3 };

  std::string id, node;
  Origin origin = Origin::kRequest;
  State state = State::kRequested;
  std::string selector, event, reason, error;
  int64_t frequency = 0;
  int64_t samples = 0;
  TimeRange range;
  bool timed = true;  // false for a file whose samples had no times
  Labels labels;      // those that all its series share
  bool dated = true;  // false for a file whose `range` is only where it is stored
};

// What a series has kept of its labels. The less it is, the further its holders may go over their
// shares (series_shares.h). The last three may take the store over its limit.
enum class Claim { kExact, kKnownValues, kContainer, kWorkload, kNamespace, kEvent, kAlways };

// Samples to delete, and how far that has got.
struct Deletion {
  std::vector<Key> series;
  TimeRange range;         // of whole minutes
  std::string capture_id;  // if set, its parts go too
  Millis progress = 0;     // the engine's own
};

// Writes that become durable together or not at all; destruction without Commit drops them, and
// the keys that it made. Two failures leave it usable:
//   Aborted     a key from an earlier transaction has since been collected; intern it again
//   OutOfRange  the series' workload, or the store, has as many series as it may
class Transaction {
 public:
  virtual ~Transaction() = default;

  // Charges what follows to `sender`, whose samples are of about `time` and may need `bytes`.
  // ResourceExhausted if it is so far over its share of the disk that older data would have to go.
  virtual absl::Status Admit(const std::string& /*sender*/, Millis /*time*/, uint64_t /*bytes*/) {
    return absl::OkStatus();
  }

  // Equal values get equal keys.
  virtual absl::StatusOr<Key> AddFrame(const FrameText& frame) = 0;
  virtual absl::StatusOr<Key> AddStack(absl::Span<const Key> frames) = 0;
  virtual absl::StatusOr<Key> AddSeries(const Series& series, Claim claim = Claim::kExact) = 0;

  // Whether any series has a label of this value.
  virtual bool KnowsLabel(const std::string& value) const = 0;

  // Samples before this have expired, and must not be added.
  virtual Millis horizon() const = 0;

  // A batch counts once however often it is added. False means that it is known to be a repeat.
  virtual absl::StatusOr<bool> AddBatch(const BatchId& id, std::vector<SeriesSamples> runs) = 0;

  // Replaces the part of this id and node, unless that is in a later state.
  virtual absl::Status PutCapture(const CapturePart& part) = 0;

  // Does some of it, and is true once all is gone. Until then, call again in a later transaction.
  // A series that is left without samples may be forgotten, and its key is then Aborted.
  virtual absl::StatusOr<bool> Delete(Deletion& deletion) = 0;

  virtual absl::Status Commit() = 0;
};

// Series are matched by their first and last minute; samples, exactly.
struct SeriesFilter {
  Selector selector;
  std::string event;       // empty for any
  std::string capture_id;  // empty for the continuous profile
  TimeRange range;
};

// Which labels tell groups of series apart. Event, unit and period always do.
struct Grouping {
  std::vector<std::string> labels;
  bool all_labels = false;
};

struct SeriesGroups {
  struct Member {
    Key series;
    uint32_t group;
  };
  std::vector<Series> groups;
  std::vector<Member> members;  // by key
  TimeRange range = {0, 0};     // from their first minute to their last
};

// Which samples a scan needs, by their ids. An engine may give others too.
struct TraceScan {
  bool only_traced = false;  // those with either id
  KeySet traces;             // if there are any: of those, the ones with such a `trace_low`
  KeySet spans;              // likewise
  bool few = false;          // some of them will do

  bool Wants(const TraceIds& ids) const {
    return !only_traced || (!ids.empty() && (traces.empty() || traces.contains(ids.trace_low)) &&
                            (spans.empty() || spans.contains(ids.span)));
  }
};

// Which samples to read, and what to keep apart when summing them.
struct Scan {
  absl::Span<const SeriesGroups::Member> members;
  TimeRange range;
  TimeRange subsecond = {0, kSecond};  // within each second
  const KeySet* stacks = nullptr;      // if set, only these
  const KeySet* threads = nullptr;
  const TraceScan* traces = nullptr;  // for ForEachSample alone

  Millis step = 0;  // if set, times are rounded down to a multiple of it
  bool by_stack = false;
  bool by_thread = false;
};

// Whatever the scan does not keep apart is 0.
struct Total {
  uint32_t group = 0;
  Millis time = 0;
  Key thread = 0;
  Key stack = 0;
  Amount amount;
};

// For one query, on one thread. It sees every transaction that committed before it was made.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual absl::StatusOr<SeriesGroups> FindSeries(const SeriesFilter& filter,
                                                  const Grouping& grouping) = 0;
  virtual absl::StatusOr<std::vector<std::string>> LabelNames(const SeriesFilter& filter) = 0;

  // In no order, and none twice.
  virtual absl::StatusOr<std::vector<Total>> Sum(const Scan& scan) = 0;

  // Each sample, in no order. The scan's `step`, `by_stack` and `by_thread` are unused.
  using SampleVisitor = std::function<absl::Status(uint32_t group, const StoredSample&)>;
  virtual absl::Status ForEachSample(const Scan& scan, const SampleVisitor& visit) = 0;

  // Tells the budget's `on_damage` what a scan would, without reading samples.
  virtual absl::Status CheckDamage(const Scan&) { return absl::OkStatus(); }

  // Adds the stacks to `profile` and gives their ids. `keys` are distinct and ascending.
  virtual absl::StatusOr<std::vector<StackId>> LoadStacks(absl::Span<const Key> keys,
                                                          Profile& profile) = 0;

  // The parts of one capture, or with an empty id, of the newest 10,000 that overlap `range`.
  virtual absl::StatusOr<std::vector<CapturePart>> Captures(const std::string& id,
                                                            TimeRange range) = 0;
};

struct StoreOptions {
  Millis retention = 30 * kDay;
  uint64_t disk_limit = 0;  // 0 is four fifths of the volume
  size_t max_series = 500'000;
  uint64_t series_bytes = UINT64_MAX;  // of memory
  uint64_t cache_bytes = 64 << 20;     // for pages, and about as much again for keys

  // How long opening waits for an upgrade or a repair. Maintain does the rest, and the store is
  // Unavailable meanwhile.
  absl::Duration patience = absl::InfiniteDuration();
};

// Read is for any thread. Write and Maintain are for one thread, and one transaction at a time.
class Store {
 public:
  virtual ~Store() = default;

  // ResourceExhausted means a full disk, which may pass.
  virtual absl::StatusOr<std::unique_ptr<Transaction>> Write(Millis now) = 0;

  // The same, for a transaction that only deletes, which a store that is full still takes.
  virtual absl::StatusOr<std::unique_ptr<Transaction>> WriteToDelete(Millis now) {
    return Write(now);
  }

  // `budget` must outlive the reader, and the reader must not outlive the store.
  virtual absl::StatusOr<std::unique_ptr<Reader>> Read(const Budget& budget) = 0;

  // Does a few milliseconds of rolling up, expiring and collecting. True if more is due.
  virtual absl::StatusOr<bool> Maintain(Millis now) = 0;

  // A failure here sends writers to another collector. Any thread may call.
  virtual absl::Status Readiness() { return absl::OkStatus(); }
};

}  // namespace brazier

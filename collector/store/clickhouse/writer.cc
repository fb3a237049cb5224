#include <openssl/sha.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "collector/store/clickhouse/cluster.h"
#include "collector/store/clickhouse/schema.h"
#include "collector/store/key_lifetime.h"
#include "collector/store/records.h"

namespace brazier {
namespace {

constexpr size_t kMaxRemembered = 3'000'000;

// SHA-256, so that nobody can make a frame that takes another's key. Never 0 or all ones.
Key KeyOf(char kind, const std::string& record) {
  const std::string text = kind + record;
  uint64_t digest[SHA256_DIGEST_LENGTH / 8];
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         reinterpret_cast<unsigned char*>(digest));
  return (digest[0] >> 1) + 1;
}

template <typename T>
void PutColumn(std::string& out, const std::vector<StoredSample>& samples, auto field) {
  PutNumber(out, samples.size());
  for (const StoredSample& sample : samples)
    PutFixed(out, static_cast<T>(std::invoke(field, sample)));
}

void PutRowKey(std::string& out, Key series, Millis minute, Key batch, size_t size) {
  PutFixed<uint32_t, uint32_t, Key, uint32_t, Key, uint32_t>(
      out, minute / kDay, minute / kRollUpSpan, series, minute / kMinute, batch, size);
}

void PutTraces(std::string& out, Key series, Millis minute, Key batch,
               const std::vector<StoredSample>& samples) {
  std::vector<uint32_t> places;
  for (uint32_t i = 0; i < samples.size(); ++i) {
    if (!samples[i].ids.empty()) places.push_back(i + 1);
  }
  if (places.empty()) return;
  PutRowKey(out, series, minute, batch, samples.size());
  PutNumber(out, places.size());
  for (const uint32_t place : places) PutFixed(out, place);
  for (const auto part : {&TraceIds::trace_high, &TraceIds::trace_low, &TraceIds::span}) {
    PutNumber(out, places.size());
    for (const uint32_t place : places) PutFixed(out, samples[place - 1].ids.*part);
  }
}

void PutSamples(std::string& out, Key series, Millis minute, Key batch,
                const std::vector<StoredSample>& samples) {
  PutRowKey(out, series, minute, batch, samples.size());
  PutColumn<uint16_t>(out, samples,
                      [&](const StoredSample& sample) { return sample.time - minute; });
  PutColumn<Key>(out, samples, &StoredSample::stack);
  PutColumn<Key>(out, samples, &StoredSample::thread);
  PutColumn<int32_t>(out, samples, &StoredSample::pid);
  PutColumn<int32_t>(out, samples, &StoredSample::tid);
  PutColumn<uint64_t>(out, samples, [](const StoredSample& sample) { return sample.amount.count; });
  PutColumn<uint64_t>(out, samples,
                      [](const StoredSample& sample) { return sample.amount.weight; });
}

// Gathers rows, and inserts them table by table, so that nothing is visible before what it needs.
class ClickHouseTransaction final : public Transaction {
 public:
  ClickHouseTransaction(Cluster& cluster, ClickHouseWriter& writer, Millis now)
      : cluster_(cluster), writer_(writer), now_(now), rows_(cluster.shards.size()) {
    // A key may be used for kKeyLifetime. Weekly steps keep the rewriting rare.
    const Millis lease = RoundUp(now + kKeyLifetime + kDay, 7 * kDay);
    if (std::exchange(writer.lease, lease) != lease || writer.written.size() > kMaxRemembered)
      writer.written.clear();
    if (cluster.presence_deleted.exchange(false) || writer.presence.size() > kMaxRemembered / 8)
      writer.presence.clear();
  }

  absl::StatusOr<Key> AddFrame(const FrameText& frame) override {
    return Define('f', EncodeFrame(frame));
  }

  absl::StatusOr<Key> AddStack(absl::Span<const Key> frames) override {
    if (frames.empty()) return 0;
    return Define('s', {reinterpret_cast<const char*>(frames.data()), frames.size() * sizeof(Key)});
  }

  absl::StatusOr<Key> AddSeries(const Series& series, Claim claim) override {
    const std::string record = EncodeSeries(series);
    const Key key = KeyOf('l', record);
    if (IsNewSeries(key)) {
      RETURN_IF_ERROR(cluster_.series.Reserve(series, claim, cluster_.options, staged_series_));
      new_series_[key] = series;
    }
    return Define('l', record);
  }

  bool KnowsLabel(const std::string& value) const override {
    return cluster_.series.KnowsLabel(value, staged_series_);
  }

  Millis horizon() const override { return now_ - cluster_.options.retention; }

  absl::StatusOr<bool> AddBatch(const BatchId& id, std::vector<SeriesSamples> runs) override {
    const std::string source =
        id.source.empty() ? absl::StrCat(arc4random(), " ", arc4random()) : id.source;
    const Key batch = KeyOf('b', absl::StrCat(source, " ", id.sequence));
    // A batch goes whole to its source's shard, where it meets any repeat of itself.
    const size_t shard = KeyOf('b', source) % rows_.size();
    std::map<std::pair<Key, Millis>, std::vector<StoredSample>> blocks;
    for (const SeriesSamples& run : runs) {
      for (const StoredSample& sample : run.samples)
        blocks[{run.series, RoundDown(sample.time, kMinute)}].push_back(sample);
    }
    for (auto& [place, samples] : blocks) {
      const auto [series, minute] = place;
      std::ranges::sort(samples, {}, &StoredSample::stack);  // which compresses better
      PutSamples(rows_[shard].samples, series, minute, batch, samples);
      PutTraces(rows_[shard].traces, series, minute, batch, samples);
      NotePresence(series, minute);
      ClickHouseWriter::Unrolled& span = writer_.unrolled[{RoundDown(minute, kRollUpSpan), shard}];
      span.last_write = now_;
      span.series.insert(series);
    }
    return true;
  }

  absl::Status PutCapture(const CapturePart& part) override {
    std::string& out = rows_.front().captures;
    PutFixed<uint32_t>(out, part.range.until / kDay);
    PutText(out, part.id);
    PutText(out, part.node);
    PutFixed(out, static_cast<uint64_t>(part.state) << 56 | now_, part.range.from,
             part.range.until);
    PutText(out, EncodeCapture(part));
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Delete(Deletion& deletion) override {
    return DeleteFromClickHouse(cluster_, deletion, now_);
  }

  absl::Status Commit() override {
    for (const auto& [place, range] : presence_) {
      PutFixed<uint32_t, Key, uint32_t, uint32_t>(rows_[place.first % rows_.size()].presence,
                                                  place.second / kDay, place.first,
                                                  range.from / kMinute, range.until / kMinute);
    }
    RETURN_IF_ERROR(Insert("dictionary", &Rows::dictionary));
    writer_.written.insert(defined_.begin(), defined_.end());
    RETURN_IF_ERROR(Insert("presence (day, series, first_minute, end_minute)", &Rows::presence));
    RETURN_IF_ERROR(Insert("traces", &Rows::traces));
    RETURN_IF_ERROR(Insert("samples", &Rows::samples));
    RETURN_IF_ERROR(Insert("captures", &Rows::captures));
    for (const auto& [key, series] : new_series_) cluster_.series.Put(key, series, {0, 0});
    for (const auto& [place, range] : presence_) writer_.presence[place] = range;
    for (const auto& [place, range] : presence_) cluster_.series.Widen(place.first, range);
    return absl::OkStatus();
  }

 private:
  struct Rows {
    std::string dictionary, presence, traces, samples, captures;
  };

  bool IsNewSeries(Key key) const {
    return !cluster_.series.RangeOf(key) && !new_series_.contains(key);
  }

  Key Define(char kind, const std::string& record) {
    const Key key = KeyOf(kind, record);
    if (writer_.written.contains(key) || !defined_.insert(key).second) return key;
    std::string& out = rows_[key % rows_.size()].dictionary;
    PutFixed<uint32_t, Key>(out, writer_.lease / kDay, key);
    PutText(out, record);
    return key;
  }

  void NotePresence(Key series, Millis minute) {
    const std::pair place(series, RoundDown(minute, kDay));
    TimeRange range = {minute, minute + kMinute};
    for (const auto* known : {&presence_, &writer_.presence}) {
      const auto found = known->find(place);
      if (found == known->end()) continue;
      if (found->second.Contains(minute)) return;
      range = {std::min(range.from, found->second.from),
               std::max(range.until, found->second.until)};
    }
    presence_[place] = range;
  }

  absl::Status Insert(const std::string& table, std::string Rows::* rows) {
    if (std::ranges::all_of(rows_, &std::string::empty, rows)) return absl::OkStatus();
    absl::Status status = cluster_.OnEveryShard({}, [&](size_t shard, const Shard::Terms&) {
      if ((rows_[shard].*rows).empty()) return absl::OkStatus();
      return cluster_.shards[shard]
          .Run({"INSERT INTO " + table + " FORMAT RowBinary", {}, std::move(rows_[shard].*rows)})
          .status();
    });
    cluster_.NoteInsert(status);
    return status;
  }

  Cluster& cluster_;
  ClickHouseWriter& writer_;
  const Millis now_;
  std::vector<Rows> rows_;  // by shard
  KeySet defined_;
  std::map<Key, Series> new_series_;
  SeriesIndex::Staged staged_series_;
  absl::flat_hash_map<std::pair<Key, Millis>, TimeRange> presence_;
};

}  // namespace

std::unique_ptr<Transaction> BeginClickHouseWrite(Cluster& cluster, ClickHouseWriter& writer,
                                                  Millis now) {
  return std::make_unique<ClickHouseTransaction>(cluster, writer, now);
}

}  // namespace brazier

// A store of any engine, with a record of what was put in it.
#pragma once

#include <functional>
#include <map>
#include <random>

#include "absl/strings/str_split.h"
#include "collector/query/query.h"
#include "tests/unit/support.h"

namespace brazier {

// A Monday's midnight, where a span of every level starts.
inline constexpr Millis kMidnight = 19'723 * kDay;

struct RawSample {
  Millis time;
  std::string stack;  // folded
  Labels labels = {{"pod", "a"}};
  std::string thread = "main";
  Amount amount = {1, 10};
  int32_t tid = 1;
  std::string capture_id;
  TraceIds ids;
};

// Opens the same data each time that it is called with the same folder.
using Engine = std::function<absl::StatusOr<std::unique_ptr<Store>>(const std::string& folder,
                                                                    const StoreOptions&)>;

class StoreRig {
 public:
  explicit StoreRig(Engine engine, StoreOptions options = {})
      : engine_(std::move(engine)), options_(options) {
    Reopen();
  }

  void Reopen() {
    store.reset();
    store = engine_(folder_.path(), options_).value();
  }

  static Key StackKey(Transaction& transaction, const std::string& folded) {
    std::vector<Key> frames;
    for (const absl::string_view name : absl::StrSplit(folded, ';', absl::SkipEmpty())) {
      frames.push_back(transaction.AddFrame({.name = name}).value());
    }
    return transaction.AddStack(frames).value();
  }

  static Series SeriesOf(const RawSample& sample) {
    return {"cpu", "nanoseconds", 10, 0, sample.capture_id, sample.labels};
  }

  static absl::Status Add(Transaction& transaction, const std::vector<RawSample>& samples,
                          const BatchId& id) {
    std::map<Key, SeriesSamples> by_series;
    for (const RawSample& sample : samples) {
      ASSIGN_OR_RETURN(const Key series, transaction.AddSeries(SeriesOf(sample)));
      by_series[series].series = series;
      by_series[series].samples.push_back({sample.time, StackKey(transaction, sample.stack),
                                           StackKey(transaction, sample.thread), 1, sample.tid,
                                           sample.amount, sample.ids});
    }
    std::vector<SeriesSamples> runs;
    for (auto& [series, run] : by_series) runs.push_back(std::move(run));
    return transaction.AddBatch(id, std::move(runs)).status();
  }

  void Write(const std::vector<RawSample>& samples, const BatchId& id = {}) {
    ASSERT_OK_AND_ASSIGN(const auto transaction, store->Write(now));
    ASSERT_OK(Add(*transaction, samples, id));
    ASSERT_OK(transaction->Commit());
  }

  void Delete(const SeriesFilter& filter) {
    Deletion deletion = {.range = filter.range, .capture_id = filter.capture_id};
    const SeriesGroups found = Read()->FindSeries(filter, {}).value();
    for (const SeriesGroups::Member& member : found.members)
      deletion.series.push_back(member.series);
    for (bool done = false; !done;) {
      ASSERT_OK_AND_ASSIGN(const auto transaction, store->Write(now));
      ASSERT_OK_AND_ASSIGN(done, transaction->Delete(deletion));
      ASSERT_OK(transaction->Commit());
    }
  }

  // Lets `time` pass, and does up to `slices` of the upkeep that is then due.
  void Pass(Millis time, int slices = 100'000) {
    now += time;
    while (slices-- > 0 && store->Maintain(now).value()) continue;
  }

  std::unique_ptr<Reader> Read() { return store->Read(budget).value(); }

  static std::string Folded(const Profile& profile, StackId stack) {
    std::string text;
    for (const FrameId frame : profile.stack(stack)) {
      text += (text.empty() ? "" : ";") + std::string(profile.string(profile.frame(frame).name));
    }
    return text;
  }

  std::map<std::string, int64_t> Counts(const SeriesFilter& filter = {}) {
    const Profile profile = MergedProfile(*Read(), {filter}, {}, budget).value();
    std::map<std::string, int64_t> counts;
    for (const Sample& sample : profile.samples)
      counts[Folded(profile, sample.stack)] += sample.count;
    return counts;
  }

 private:
  TempDir folder_;
  Engine engine_;
  StoreOptions options_;

 public:
  std::unique_ptr<Store> store;
  Millis now = kMidnight;
  Budget budget;
};

}  // namespace brazier

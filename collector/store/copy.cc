#include "collector/store/copy.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "collector/store/frame_text.h"
#include "collector/store/ledger.h"

namespace brazier {
namespace {

constexpr int64_t kSamplesAtOnce = 500'000;

// The keys in the target of the stacks that `runs` use.
absl::StatusOr<absl::flat_hash_map<Key, Key>> CopyStacks(
    Reader& reader, const std::map<uint32_t, SeriesSamples>& runs, Transaction& transaction) {
  absl::flat_hash_map<Key, Key> copied;
  for (const auto& [group, run] : runs) {
    for (const StoredSample& sample : run.samples) {
      for (const Key key : {sample.stack, sample.thread}) copied[key] = 0;
    }
  }
  std::vector<Key> keys;
  for (const auto& [key, unset] : copied) keys.push_back(key);
  std::sort(keys.begin(), keys.end());
  Profile profile;
  ASSIGN_OR_RETURN(const std::vector<StackId> stacks, reader.LoadStacks(keys, profile));
  std::vector<Key> frame_keys(profile.frame_count());
  for (uint32_t id = 0; id < frame_keys.size(); ++id) {
    ASSIGN_OR_RETURN(frame_keys[id], transaction.AddFrame(TextOf(profile, FrameId{id})));
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    std::vector<Key> frames;
    for (const FrameId frame : profile.stack(stacks[i])) frames.push_back(frame_keys[Index(frame)]);
    ASSIGN_OR_RETURN(copied[keys[i]], transaction.AddStack(frames));
  }
  return copied;
}

// Copies one minute of the continuous profile or of a capture, and gives the number of samples.
absl::StatusOr<int64_t> CopyMinute(Reader& reader, const std::string& name,
                                   const std::string& capture_id, Millis minute,
                                   Transaction& transaction) {
  const TimeRange range = {std::max(minute, transaction.horizon()), minute + kMinute};
  ASSIGN_OR_RETURN(
      const SeriesGroups found,
      reader.FindSeries({.capture_id = capture_id, .range = range}, {.all_labels = true}));
  std::map<uint32_t, SeriesSamples> by_group;
  int64_t count = 0;
  const TraceScan with_ids;
  const Scan scan = {.members = found.members, .range = range, .traces = &with_ids};
  RETURN_IF_ERROR(reader.ForEachSample(scan, [&](uint32_t group, const StoredSample& sample) {
    by_group[group].samples.push_back(sample);
    count += sample.amount.count;
    return absl::OkStatus();
  }));
  if (by_group.empty()) return 0;
  ASSIGN_OR_RETURN(const auto stacks, CopyStacks(reader, by_group, transaction));
  std::vector<SeriesSamples> runs;
  for (auto& [group, run] : by_group) {
    ASSIGN_OR_RETURN(run.series, transaction.AddSeries(found.groups[group]));
    for (StoredSample& sample : run.samples) {
      sample.stack = stacks.at(sample.stack);
      sample.thread = stacks.at(sample.thread);
    }
    runs.push_back(std::move(run));
  }
  // The hour is the source, so that a series' minutes are mostly on one shard.
  const BatchId id = {absl::StrCat("copy/", name, "/", capture_id, "/", minute / kHour),
                      static_cast<uint64_t>(minute / kMinute)};
  RETURN_IF_ERROR(transaction.AddBatch(id, std::move(runs)).status());
  return count;
}

}  // namespace

absl::Status CopyStore(Store& source, const std::string& name, Store& target, Millis resume,
                       const std::function<absl::Status(const CopyProgress&)>& report) {
  const Budget unlimited;
  ASSIGN_OR_RETURN(const std::unique_ptr<Reader> reader, source.Read(unlimited));
  ASSIGN_OR_RETURN(const SeriesGroups all, reader->FindSeries({}, {}));
  ASSIGN_OR_RETURN(const std::vector<CapturePart> newest, reader->Captures("", {}));
  CopyProgress progress = {all.range};
  for (const CapturePart& part : newest) {
    progress.range = {
        progress.range.empty() ? part.range.from : std::min(progress.range.from, part.range.from),
        std::max(progress.range.until, part.range.until)};
  }
  Millis& minute = progress.done_until = RoundDown(std::max(resume, progress.range.from), kMinute);
  while (minute < progress.range.until) {
    ASSIGN_OR_RETURN(std::unique_ptr<Transaction> transaction, target.Write(NowMillis()));
    for (const int64_t before = progress.samples;
         minute < progress.range.until && progress.samples < before + kSamplesAtOnce;
         minute += kMinute) {
      ASSIGN_OR_RETURN(const std::vector<CapturePart> parts,
                       reader->Captures("", {minute, minute + kMinute}));
      std::set<std::string> ids = {""};
      for (const CapturePart& part : parts) {
        ids.insert(part.id);
        RETURN_IF_ERROR(transaction->PutCapture(part));
      }
      for (const std::string& id : ids) {
        ASSIGN_OR_RETURN(const int64_t count, CopyMinute(*reader, name, id, minute, *transaction));
        progress.samples += count;
      }
      RETURN_IF_ERROR(CopyMinute(*reader, name, kLedger, minute, *transaction).status());
    }
    RETURN_IF_ERROR(transaction->Commit());
    transaction.reset();
    // A minute on, the spans just written count as quiet, and are rolled up.
    for (bool more = true; more;) {
      ASSIGN_OR_RETURN(more, target.Maintain(NowMillis() + kMinute));
    }
    RETURN_IF_ERROR(report(progress));
  }
  return absl::OkStatus();
}

}  // namespace brazier

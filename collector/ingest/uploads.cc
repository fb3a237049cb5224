#include "collector/ingest/uploads.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/metrics.h"
#include "base/text.h"
#include "collector/ingest/admission.h"
#include "collector/ingest/coarsening.h"
#include "collector/ingest/repeats.h"
#include "collector/store/frame_text.h"
#include "profile/attributes.h"
#include "profile/fold.h"
#include "profile/label_names.h"
#include "profile/levels.h"
#include "profile/merge.h"
#include "profile/normalize.h"
#include "profile/quality.h"
#include "profile/request_names.h"
#include "proto/limits.h"

namespace brazier {
namespace {

// Interns a profile's tables as they are asked for.
class Interner {
 public:
  Interner(const Profile& profile, Transaction& transaction, AttributeShares& shares, Millis now)
      : profile_(profile),
        transaction_(transaction),
        shares_(shares),
        now_(now),
        frames_(profile.frame_count()),
        stacks_(profile.stack_count()) {}

  // All but the thread's name and the attributes.
  absl::StatusOr<StoredSample> Convert(const Sample& sample) {
    const Thread& thread = profile_.thread(sample.thread);
    RETURN_IF_ERROR(CheckFrame({.name = profile_.string(thread.name)}));
    ASSIGN_OR_RETURN(const Key stack, StackKey(sample.stack));
    const Amount amount = {std::max<int64_t>(sample.count, 1), sample.weight};
    RETURN_IF_ERROR(CheckAmount(amount));
    return StoredSample{sample.time / kNanosPerMilli, stack, 0, thread.pid, thread.tid, amount};
  }

  // Adds those, which takes places in the shares.
  absl::Status Describe(const Sample& sample, StoredSample& stored) {
    const StringId name = profile_.thread(sample.thread).name;
    const auto [holder, new_series] = holders_.try_emplace(sample.series);
    if (new_series) holder->second = AttributeShares::HolderOf(profile_.series(sample.series));
    const auto [entry, added] = threads_.try_emplace({name, sample.attributes, holder->second});
    AttributeShares::Description& described = entry->second;
    if (added) {
      ASSIGN_OR_RETURN(described,
                       shares_.Describe(transaction_, holder->second, profile_.string(name),
                                        profile_.attributes(sample.attributes), now_));
    }
    stored.thread = described.thread;
    stored.ids = described.ids;
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Key> StackKey(StackId id) {
    Key& key = stacks_[Index(id)];
    if (key != 0) return key;
    if (profile_.stack(id).size() > kMaxStackDepth) {
      return absl::InvalidArgumentError(
          absl::StrCat("a stack has over ", kMaxStackDepth, " frames"));
    }
    std::vector<Key> keys;
    for (const FrameId frame_id : profile_.stack(id)) {
      Key& known = frames_[Index(frame_id)];
      if (known == 0) {
        const FrameText text = TextOf(profile_, frame_id);
        RETURN_IF_ERROR(CheckFrame(text));
        spelt_out_ +=
            text.name.size() + text.file.size() + text.module.size() + text.build_id.size();
        if (spelt_out_ > 8 * kMaxContentBytes) {
          return absl::InvalidArgumentError("the file's frames spell out to over 128 MiB");
        }
        ASSIGN_OR_RETURN(known, transaction_.AddFrame(text));
      }
      keys.push_back(known);
    }
    ASSIGN_OR_RETURN(key, transaction_.AddStack(keys));
    return key;
  }

  const Profile& profile_;
  Transaction& transaction_;
  AttributeShares& shares_;
  const Millis now_;
  std::vector<Key> frames_, stacks_;
  absl::flat_hash_map<SeriesId, AttributeShares::Holder> holders_;
  absl::flat_hash_map<std::tuple<StringId, AttributesId, AttributeShares::Holder>,
                      AttributeShares::Description>
      threads_;
  size_t spelt_out_ = 0;
};

int64_t CountOf(const SeriesSamples& run) {
  int64_t count = 0;
  for (const StoredSample& sample : run.samples) count = SaturatingAdd(count, sample.amount.count);
  return count;
}

Counter repeats("brazier_collector_repeated_samples_total",
                "Samples of pushes and exports that had been stored before.");

// Numbers of samples.
struct Written {
  int64_t coarsened = 0;
  int64_t repeated = 0;
};

absl::StatusOr<Written> Write(const Profile& profile, const Batches& batches,
                              Transaction& transaction, AttributeShares& shares, Millis now) {
  std::map<SeriesId, SeriesSamples> by_series;
  for (const Sample& sample : profile.samples) by_series.try_emplace(sample.series);
  if (by_series.size() > kMaxSeriesAtOnce) {
    return absl::InvalidArgumentError(
        absl::StrCat("the file has over ", kMaxSeriesAtOnce, " series; use fewer label values"));
  }
  // Series and attributes count against limits, so none is added until nothing can refuse the file.
  std::vector<Series> series;
  for (const auto& [id, run] : by_series) {
    Labels& labels = series.emplace_back(profile.series(id)).labels;
    labels.erase(kProfileIdLabel);
    if (labels.size() <= kMaxLabels) MendLabelNames(labels);
    RETURN_IF_ERROR(CheckSeries(series.back()));
  }
  if (!series.empty()) {
    const Labels& labels = series.front().labels;
    const std::string& sender =
        LabelValue(labels, labels.contains("node") ? "node" : "service_name");
    RETURN_IF_ERROR(
        transaction.Admit(series.front().capture_id.empty() ? sender : "uploaded captures", now,
                          profile.bytes() / 2));
  }
  Interner interner(profile, transaction, shares, now);
  for (const Sample& sample : profile.samples) {
    ASSIGN_OR_RETURN(by_series[sample.series].samples.emplace_back(), interner.Convert(sample));
  }
  std::vector<SeriesSamples> runs;
  for (auto& [id, run] : by_series) runs.push_back(std::move(run));
  Refusals refusals;
  DropUntimely(runs, transaction.horizon(), now, refusals);
  if (!refusals.message.empty()) return absl::InvalidArgumentError(refusals.message);
  Written written;
  for (const bool levels : {true, false}) {  // only those can be refused
    for (size_t i = 0; i < runs.size(); ++i) {
      if (IsLevel(series[i].event) != levels) continue;
      ASSIGN_OR_RETURN(const PlacedSeries placed, PlaceSeries(transaction, series[i]));
      runs[i].series = placed.key;
      if (placed.coarsened) written.coarsened = SaturatingAdd(written.coarsened, CountOf(runs[i]));
    }
  }
  absl::flat_hash_map<SeriesId, StoredSample*> next;
  auto run = runs.begin();
  for (const auto& entry : by_series) next[entry.first] = run++->samples.data();
  for (const Sample& sample : profile.samples)
    RETURN_IF_ERROR(interner.Describe(sample, *next[sample.series]++));
  std::map<size_t, std::vector<SeriesSamples>> by_batch;
  run = runs.begin();
  for (const auto& entry : by_series)
    by_batch[batches.of_series[Index(entry.first)]].push_back(std::move(*run++));
  for (auto& [batch, its_runs] : by_batch) {
    int64_t count = 0;
    for (const SeriesSamples& each : its_runs) count = SaturatingAdd(count, CountOf(each));
    ASSIGN_OR_RETURN(const bool added,
                     transaction.AddBatch(batches.ids[batch], std::move(its_runs)));
    if (!added) written.repeated = SaturatingAdd(written.repeated, count);
  }
  return written;
}

// For what the writing thread makes of the profile: its samples again, and then as blocks or rows.
absl::Status ReserveForWriting(const Profile& profile) {
  return ReserveMemory(2 * profile.bytes() + profile.samples.size() * 4 * sizeof(StoredSample));
}

// A count that is taken for samples is a guess, so it is held to what one large machine can do. A
// file that states its unit may be a whole fleet's, and any number of threads may wait at once.
absl::Status CheckPossible(const Profile& profile, Millis length, bool counted) {
  constexpr double kCoresOfMachine = 1024, kCoresOfFleet = 65'536;
  std::map<SeriesId, double> seconds;
  for (const Sample& sample : profile.samples)
    seconds[sample.series] += static_cast<double>(sample.weight) / 1e9;
  const Millis span = length > kSecond ? std::max(length, kMinute) : kHour;
  const double hours = static_cast<double>(span) / kHour;
  for (const auto& [id, sum] : seconds) {
    const std::string& event = profile.series(id).event;
    const double cores = counted && event == "cpu" ? kCoresOfMachine : kCoresOfFleet;
    if (!IsTimed(event) || sum / 3600 <= cores * hours) continue;
    return absl::InvalidArgumentError(absl::StrFormat(
        "the file cannot hold %.0f hours of %s time, which is over %.0f threads for %.3g hours. If "
        "it is weighted in something else, such as cycles or nanoseconds, say so with --unit "
        "(units= in the API). If it covers longer, give --from and --until",
        sum / 3600, event, cores, hours));
  }
  return absl::OkStatus();
}

// Shifts the samples' times, so that `first` becomes `start`.
void MoveTo(Profile& profile, int64_t first, int64_t start) {
  for (Sample& sample : profile.samples) {
    sample.time = sample.time <= first ? start : SaturatingAdd(start, sample.time - first);
  }
}

// SDKs that send a profile for each set of tags put a request's among the labels.
absl::Status TagSamples(Profile& profile, Labels tags) {
  std::erase_if(tags, [](const auto& each) {
    return RequestNames::RoleOf(each.first) == RequestNames::kOther;
  });
  tags.erase(kEndpoint);  // as a label, it comes first anyway
  if (tags.empty()) return absl::OkStatus();
  tags = TakeAttributes(tags);
  LimitAttributes(tags);
  std::vector<std::optional<AttributesId>> tagged(profile.attributes_count());
  for (Sample& sample : profile.samples) {
    std::optional<AttributesId>& id = tagged[Index(sample.attributes)];
    if (!id) {
      RETURN_IF_ERROR(ReserveMemory());
      Labels attributes = profile.attributes(sample.attributes);
      attributes.insert(tags.begin(), tags.end());
      id = profile.AddAttributes(std::move(attributes));
    }
    sample.attributes = *id;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Labels> ParseApplication(absl::string_view name) {
  const absl::Status bad = absl::InvalidArgumentError(
      "the parameter 'name' must be APP or APP{KEY=VALUE,...}, as in cart{region=eu}");
  const size_t brace = std::min(name.find('{'), name.size());
  absl::string_view inner = absl::StripAsciiWhitespace(name.substr(brace));
  if (!inner.empty() && !(absl::ConsumePrefix(&inner, "{") && absl::ConsumeSuffix(&inner, "}")))
    return bad;
  Labels labels = {
      {"service_name", std::string(absl::StripAsciiWhitespace(name.substr(0, brace)))}};
  if (labels["service_name"].empty()) return bad;
  for (const absl::string_view item : absl::StrSplit(inner, ',', absl::SkipWhitespace())) {
    const size_t equals = item.find('=');
    if (equals == item.npos) return bad;
    absl::string_view value = absl::StripAsciiWhitespace(item.substr(equals + 1));
    if (value.size() >= 2 && value.front() == '"' && value.back() == '"') {
      value = value.substr(1, value.size() - 2);
    }
    labels[std::string(absl::StripAsciiWhitespace(item.substr(0, equals)))] = std::string(value);
  }
  return labels;
}

absl::StatusOr<Profile> PrepareUpload(Profile profile, const Upload& upload) {
  const Extent extent = ExtentOf(profile);
  const int64_t ending_now = absl::GetCurrentTimeNanos() - (extent.last - extent.first);
  const int64_t own = extent.dated() ? extent.first : ending_now;
  MoveTo(profile, extent.first, upload.from ? *upload.from * kNanosPerMilli : own);
  // Each edit of the series keeps the old ones, and the sender's labels go on every one.
  size_t label_bytes = 0;
  for (const auto& [name, value] : upload.labels) label_bytes += 128 + name.size() + value.size();
  RETURN_IF_ERROR(ReserveMemory(2 * profile.bytes() + 3 * label_bytes * profile.series_count()));
  const bool sampled = upload.unit.empty() || upload.unit == "samples";
  bool counted = false;
  for (Sample& sample : profile.samples) {
    const Series& series = profile.series(sample.series);
    counted = counted || series.unit == "count" || (series.unit.empty() && sampled);
    // A bare number was read as that many samples.
    if (series.unit.empty() && !sampled) sample.count = 1;
  }
  NormalizeWeights(profile, {upload.event, upload.unit, upload.sample_rate});
  const Millis length = std::max(upload.length, (extent.last - extent.first) / kNanosPerMilli);
  RETURN_IF_ERROR(CheckPossible(profile, length, counted));
  EditSeries(profile, [&](Series& series) {
    series.capture_id.clear();
    // A label of the samples would make a series that some snapshots lack, and so spoil the mean.
    if (IsLevel(series.event) && upload.labels.contains("service_name")) series.labels.clear();
    for (const auto& [name, value] : upload.labels) series.labels[name] = value;
    // These speak to Pyroscope's server.
    for (const char* name : {"__name__", "__delta__"}) series.labels.erase(name);
    std::erase_if(series.labels,
                  [](const auto& each) { return RequestNames::IsPerRequest(each.first); });
  });
  RETURN_IF_ERROR(TagSamples(profile, upload.labels));
  MarkSnapshots(profile);
  return profile;
}

absl::StatusOr<int64_t> StoreUpload(WriteQueue& queue, const Profile& profile) {
  RETURN_IF_ERROR(ReserveForWriting(profile));
  const Batches batches = BatchesOf(profile);
  Written written;
  RETURN_IF_ERROR(queue.Run(profile.bytes(), [&](Transaction& transaction, Millis now) {
    ASSIGN_OR_RETURN(written, Write(profile, batches, transaction, queue.uploads_shares(), now));
    return absl::OkStatus();
  }));
  const int64_t samples = QualityOf(profile).samples;
  const int64_t added = std::max<int64_t>(samples - written.repeated, 0);
  repeats.Add(written.repeated);
  CountSamples(added, std::min(written.coarsened, added), {});
  return samples;
}

absl::Status StoreAsCapture(WriteQueue& queue, Profile profile, const std::string& id,
                            const std::string& name, std::string warnings) {
  RETURN_IF_ERROR(ReserveForWriting(profile));
  const Extent extent = ExtentOf(profile);
  const Millis length = (extent.last - extent.first) / kNanosPerMilli;
  const bool timed = std::ranges::any_of(profile.samples, &Sample::time);
  AddClause(warnings, NormalizeFile(profile));
  const std::vector<std::string> events = Events(profile);
  CapturePart part = {.id = id,
                      .origin = CapturePart::Origin::kUpload,
                      .state = CapturePart::State::kDone,
                      .event = events.empty() ? "cpu" : ValidUtf8(events.front()),
                      .reason = ValidUtf8(name.substr(0, 1024)),
                      .error = ValidUtf8(warnings.substr(0, 1024)),
                      .samples = QualityOf(profile).samples,
                      .timed = timed};
  EditSeries(profile, [&](Series& series) { series.capture_id = part.id; });
  const Batches batches = BatchesOf(profile);
  return queue.Run(profile.bytes(), [&](Transaction& transaction, Millis now) {
    const Millis own = extent.first / kNanosPerMilli;
    part.dated = extent.dated() && own >= transaction.horizon() + kHour && own + length <= now;
    // It moves by whole seconds, so that its heat map is the same. Its samples may reach into one
    // more millisecond than its length.
    const Millis from =
        part.dated
            ? own
            : RoundDown(std::max<Millis>(now - length - 2 - kSecond, 0), kSecond) + own % kSecond;
    part.range = {from, from + length + 2};
    MoveTo(profile, extent.first, from * kNanosPerMilli + extent.first % kNanosPerMilli);
    ASSIGN_OR_RETURN(const Written written,
                     Write(profile, batches, transaction, queue.uploads_shares(), now));
    if (written.coarsened > 0)
      AddClause(part.error, "some labels were coarsened, for want of series");
    return transaction.PutCapture(part);
  });
}

}  // namespace brazier

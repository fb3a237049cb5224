#include "collector/ingest/repeats.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "collector/store/one_batch.h"
#include "profile/merge.h"

namespace brazier {
namespace {

// The same in every collector, which absl::Hash is not.
uint64_t Digest(absl::string_view bytes) { return XXH64(bytes.data(), bytes.size(), 0); }

void Append(std::string& bytes, auto... numbers) {
  for (const uint64_t number : {static_cast<uint64_t>(numbers)...})
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

std::string Spelt(const Labels& labels) {
  std::string text;
  for (const auto& [name, value] : labels) {
    if (name != kProfileIdLabel)
      absl::StrAppend(&text, name.size(), " ", name, value.size(), " ", value);
  }
  return text;
}

// Digests of a profile's entries, by what they hold and not by where they stand in its tables.
class Digests {
 public:
  explicit Digests(const Profile& profile) : profile_(profile) {}

  void AppendSample(std::string& bytes, const Sample& sample) {
    const Thread& thread = profile_.thread(sample.thread);
    Append(bytes, sample.time, sample.weight, thread.pid, thread.tid, Of(thread.name),
           Of(sample.stack), Of(sample.series), Of(sample.attributes));
  }

 private:
  template <typename Id>
  static uint64_t Once(std::vector<uint64_t>& known, Id id, const auto& spell) {
    if (known[Index(id)] == 0) known[Index(id)] = Digest(spell());
    return known[Index(id)];
  }

  uint64_t Of(StringId id) {
    return Once(strings_, id, [&] { return profile_.string(id); });
  }
  uint64_t Of(AttributesId id) {
    return Once(attributes_, id, [&] { return Spelt(profile_.attributes(id)); });
  }
  uint64_t Of(SeriesId id) {
    const Series& series = profile_.series(id);
    return Once(series_, id, [&] {
      return absl::StrCat(series.event, " ", series.capture_id, " ", Spelt(series.labels));
    });
  }
  uint64_t Of(StackId id) {
    return Once(stacks_, id, [&] {
      std::string bytes;
      for (const FrameId each : profile_.stack(id))
        Append(bytes, Of(profile_.frame(each).name), profile_.frame(each).line);
      return bytes;
    });
  }

  const Profile& profile_;
  std::vector<uint64_t> strings_ = std::vector<uint64_t>(profile_.string_count());
  std::vector<uint64_t> attributes_ = std::vector<uint64_t>(profile_.attributes_count());
  std::vector<uint64_t> series_ = std::vector<uint64_t>(profile_.series_count());
  std::vector<uint64_t> stacks_ = std::vector<uint64_t>(profile_.stack_count());
};

}  // namespace

void Identify(Profile& profile, absl::string_view id, size_t position) {
  if (id.empty() && profile.start_time % kNanosPerMilli == 0) return;
  const std::string name = absl::StrCat(Digest(id), "-", profile.start_time, " ", position, " ");
  // By event, since a cumulative profile's differences are gone when it comes again.
  EditSeries(profile, [&](Series& series) {
    series.labels[kProfileIdLabel] = absl::StrCat(name, Digest(series.event));
  });
}

Batches BatchesOf(const Profile& profile) {
  struct Content {
    std::string bytes;
    int64_t time = 0;  // of any one of its samples
  };
  Batches batches = {.of_series = std::vector<size_t>(profile.series_count())};
  std::vector<Content> contents(1);
  std::map<absl::string_view, size_t> by_label;
  for (uint32_t id = 0; id < profile.series_count(); ++id) {
    const std::string& label = LabelValue(profile.series(SeriesId{id}).labels, kProfileIdLabel);
    if (label.empty()) continue;
    const auto [entry, added] = by_label.try_emplace(label, contents.size());
    if (added) contents.push_back({label.substr(0, label.find(' '))});
    batches.of_series[id] = entry->second;
  }
  if (by_label.empty()) return batches;
  Digests digests(profile);
  for (const Sample& sample : profile.samples) {
    const size_t batch = batches.of_series[Index(sample.series)];
    if (batch == 0) continue;
    digests.AppendSample(contents[batch].bytes, sample);
    contents[batch].time = sample.time;
  }
  for (const Content& content : absl::MakeSpan(contents).subspan(1)) {
    batches.ids.push_back({absl::StrFormat("%s%011x%016x", kOneBatchSource,
                                           content.time / kNanosPerMilli, Digest(content.bytes)),
                           1});
  }
  return batches;
}

}  // namespace brazier

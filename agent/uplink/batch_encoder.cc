#include "agent/uplink/batch_encoder.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/compress.h"
#include "profile/merge.h"
#include "proto/limits.h"
#include "proto/uplink.pb.h"

namespace brazier {
namespace {

// A profile in memory is larger than its encoding, so a piece of this size fits any message.
constexpr size_t kMaxPieceBytes = 4 << 20;
constexpr size_t kResetAtEntries = 200'000;
constexpr uint32_t kUnset = UINT32_MAX;

absl::string_view Bytes(const std::vector<uint32_t>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(uint32_t)};
}

void AppendField(std::string& key, absl::string_view text) {
  absl::StrAppend(&key, text.size(), ":", text);
}

}  // namespace

std::vector<Profile> SplitForBatches(Profile profile) {
  std::vector<Profile> pieces;
  if (profile.bytes() <= kMaxPieceBytes) {
    pieces.push_back(std::move(profile));
    return pieces;
  }
  size_t next = 0;
  do {
    Profile& piece = pieces.emplace_back();
    Importer importer(profile, piece);
    while (next < profile.samples.size() && piece.bytes() < kMaxPieceBytes) {
      piece.samples.push_back(importer.Import(profile.samples[next++]));
    }
    piece.start_time = profile.start_time;
    piece.end_time = profile.end_time;
  } while (next < profile.samples.size());
  pieces.front().drops = profile.drops;
  return pieces;
}

class BatchEncoder::Builder {
 public:
  Builder(BatchEncoder& encoder, const Profile& profile)
      : encoder_(encoder),
        profile_(profile),
        hashes_(profile.string_count()),
        frames_(profile.frame_count(), kUnset),
        stacks_(profile.stack_count(), kUnset) {}

  void AddRun(absl::Span<const Sample> run) {
    const int64_t weight = run.front().weight;
    const bool uniform = weight != 0 && std::ranges::all_of(run, [&](const Sample& sample) {
                           return sample.count == 1 && sample.weight == weight;
                         });
    content_.add_run_series(SeriesNumber(profile_.series(run.front().series)));
    content_.add_run_sizes(run.size());
    content_.add_run_weight(uniform ? weight : 0);
    int64_t previous = profile_.start_time / 1000;
    for (const Sample& sample : run) {
      const int64_t time = (sample.time != 0 ? sample.time : profile_.start_time) / 1000;
      content_.add_sample_time(time - std::exchange(previous, time));
      content_.add_sample_stack(StackNumber(sample.stack));
      content_.add_sample_thread(ThreadNumber(sample));
      if (uniform) continue;
      content_.add_sample_count(sample.count);
      content_.add_sample_weight(sample.weight);
    }
  }

  std::string Finish() const { return Zstd(content_.SerializeAsString()); }

 private:
  // The id of `key`, and whether it is new.
  static std::pair<uint32_t, bool> Intern(Ids& ids, absl::string_view key) {
    const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
    const auto [found, added] = ids.try_emplace({hash.low64, hash.high64}, ids.size());
    return {found->second, added};
  }

  XXH128_hash_t HashOf(StringId id) {
    std::optional<XXH128_hash_t>& hash = hashes_[Index(id)];
    if (!hash) hash = XXH3_128bits(profile_.string(id).data(), profile_.string(id).size());
    return *hash;
  }

  uint32_t StringNumber(absl::string_view text) {
    const auto [found, added] = strings_.try_emplace(text, strings_.size());
    if (added) {
      const std::string cut = text.size() <= kMaxFrameText
                                  ? std::string(text)
                                  : absl::StrCat(text.substr(0, kMaxFrameText - 3), "...");
      content_.mutable_strings()->append(cut);
      content_.add_string_sizes(cut.size());
    }
    return found->second;
  }

  uint32_t FrameNumber(absl::string_view name, const Frame& frame) {
    const auto kind = static_cast<uint32_t>(frame.kind);
    const struct {
      XXH128_hash_t texts[4];
      uint32_t numbers[4];
    } key = {{XXH3_128bits(name.data(), name.size()), HashOf(frame.file), HashOf(frame.module),
              HashOf(frame.build_id)},
             {frame.line, frame.start_line, kind, frame.flags}};
    const auto [number, added] =
        Intern(encoder_.frames_, {reinterpret_cast<const char*>(&key), sizeof key});
    if (!added) return number;
    content_.add_frame_name(StringNumber(name));
    content_.add_frame_file(StringNumber(profile_.string(frame.file)));
    content_.add_frame_module(StringNumber(profile_.string(frame.module)));
    content_.add_frame_build_id(StringNumber(profile_.string(frame.build_id)));
    content_.add_frame_line(frame.line);
    content_.add_frame_start_line(frame.start_line);
    content_.add_frame_kind(kind);
    content_.add_frame_flags(frame.flags);
    return number;
  }

  uint32_t StackNumber(StackId id) {
    uint32_t& known = stacks_[Index(id)];
    if (known != kUnset) return known;
    absl::Span<const FrameId> stack = profile_.stack(id);
    numbers_.clear();
    if (stack.size() > kMaxStackDepth) {
      stack = stack.last(kMaxStackDepth - 1);
      numbers_.push_back(FrameNumber("[incomplete: too deep]", {.kind = FrameKind::kIncomplete}));
    }
    for (const FrameId frame_id : stack) {
      const Frame& frame = profile_.frame(frame_id);
      uint32_t& number = frames_[Index(frame_id)];
      if (number == kUnset) number = FrameNumber(profile_.string(frame.name), frame);
      numbers_.push_back(number);
    }
    const auto [number, added] = Intern(encoder_.stacks_, Bytes(numbers_));
    if (added) {
      content_.add_stack_sizes(numbers_.size());
      content_.mutable_stack_frames()->Add(numbers_.begin(), numbers_.end());
    }
    return known = number;
  }

  uint32_t SeriesNumber(const Series& series) {
    key_ = absl::StrCat(series.period, " ");
    for (const auto* text : {&series.event, &series.unit, &series.capture_id})
      AppendField(key_, *text);
    for (const auto& [name, value] : series.labels)
      AppendField(key_, name), AppendField(key_, value);
    const auto [number, added] = Intern(encoder_.series_, key_);
    if (!added) return number;
    content_.add_series_event(StringNumber(series.event));
    content_.add_series_unit(StringNumber(series.unit));
    content_.add_series_capture_id(StringNumber(series.capture_id));
    content_.add_series_period(series.period);
    content_.add_series_label_counts(series.labels.size());
    for (const auto& [name, value] : series.labels) {
      content_.add_series_labels(StringNumber(name));
      content_.add_series_labels(StringNumber(value));
    }
    return number;
  }

  uint32_t ThreadNumber(const Sample& sample) {
    const auto [known, added] =
        threads_.try_emplace({sample.thread, sample.attributes}, threads_.size());
    if (!added) return known->second;
    const Thread& thread = profile_.thread(sample.thread);
    content_.add_thread_name(StringNumber(profile_.string(thread.name)));
    content_.add_thread_pid(thread.pid);
    content_.add_thread_tid(thread.tid);
    const Labels& attributes = profile_.attributes(sample.attributes);
    if (profile_.attributes_count() > 1) content_.add_thread_attribute_counts(attributes.size());
    for (const auto& [name, value] : attributes) {
      content_.add_thread_attributes(StringNumber(name));
      content_.add_thread_attributes(StringNumber(value));
    }
    return known->second;
  }

  BatchEncoder& encoder_;
  const Profile& profile_;
  v1::Content content_;
  absl::flat_hash_map<absl::string_view, uint32_t> strings_;
  std::vector<std::optional<XXH128_hash_t>> hashes_;  // these three by the profile's ids
  std::vector<uint32_t> frames_, stacks_;
  absl::flat_hash_map<std::pair<ThreadId, AttributesId>, uint32_t> threads_;
  std::string key_;
  std::vector<uint32_t> numbers_;
};

void BatchEncoder::Reset() {
  *this = {};
  was_reset_ = true;
}

void BatchEncoder::Encode(const Profile& profile, v1::Batch& batch) {
  if (frames_.size() + stacks_.size() + series_.size() > kResetAtEntries) Reset();
  std::vector<Sample> samples = profile.samples;
  std::ranges::sort(samples, {},
                    [](const Sample& sample) { return std::pair(sample.series, sample.time); });
  Builder builder(*this, profile);
  for (auto begin = samples.begin(); begin != samples.end();) {
    const auto end = std::ranges::upper_bound(samples, begin->series, {}, &Sample::series);
    builder.AddRun({&*begin, static_cast<size_t>(end - begin)});
    begin = end;
  }
  batch.set_start_time(profile.start_time);
  batch.set_end_time(profile.end_time);
  batch.set_reset_dictionary(std::exchange(was_reset_, false));
  batch.set_content(builder.Finish());
}

}  // namespace brazier

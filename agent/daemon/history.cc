#include "agent/daemon/history.h"

#include <set>

#include "absl/container/flat_hash_map.h"
#include "agent/capture/sparing_importer.h"
#include "base/metrics.h"
#include "profile/formats/data.h"
#include "profile/merge.h"
#include "profile/waits.h"

namespace brazier {
namespace {

Gauge history_bytes("brazier_agent_look_back_bytes",
                    "Memory that holds windows for record --last.");

}  // namespace

void History::Add(const Profile& window) {
  if (length_ == absl::ZeroDuration()) return;
  const absl::Time end = absl::FromUnixNanos(window.end_time);
  std::string data = WriteDataQuickly(window);
  data.shrink_to_fit();
  const std::lock_guard lock(mutex_);
  const size_t before = bytes_;
  bytes_ += data.size();
  windows_.push_back({end, std::make_shared<const std::string>(std::move(data))});
  while (!windows_.empty() && (bytes_ > max_bytes_ || windows_.front().end < end - length_)) {
    bytes_ -= windows_.front().data->size();
    windows_.pop_front();
  }
  history_bytes.Add(static_cast<double>(bytes_) - static_cast<double>(before));
}

absl::Status History::ForEach(absl::Time since,
                              const std::function<absl::Status(const Profile&)>& visit) const {
  std::unique_lock lock(mutex_);
  const std::deque<Window> windows = windows_;
  lock.unlock();
  for (const Window& window : windows) {
    if (window.end <= since) continue;
    ASSIGN_OR_RETURN(const Profile profile, ReadData(*window.data));
    RETURN_IF_ERROR(visit(profile));
  }
  return absl::OkStatus();
}

absl::StatusOr<Candidates> History::Containers(absl::Time since) const {
  std::set<Labels> seen;
  RETURN_IF_ERROR(ForEach(since, [&](const Profile& window) {
    std::set<SeriesId> sampled;
    for (const Sample& sample : window.samples) sampled.insert(sample.series);
    for (const SeriesId id : sampled) {
      Labels labels = window.series(id).labels;
      labels.erase("process");
      seen.insert(std::move(labels));
    }
    return absl::OkStatus();
  }));
  Candidates candidates;
  for (const Labels& labels : seen) candidates.push_back({RefOf(labels), {}, labels});
  return candidates;
}

absl::StatusOr<Profile> History::Read(absl::Time since, const Filter& keep,
                                      size_t max_bytes) const {
  const int64_t start = absl::ToUnixNanos(since);
  Profile result;
  RETURN_IF_ERROR(ForEach(since, [&](const Profile& window) {
    SparingImporter importer(window, result, max_bytes);
    absl::flat_hash_map<std::pair<SeriesId, ThreadId>, bool> kept;
    for (const Sample& sample : window.samples) {
      if (sample.time < start) continue;
      const auto [known, fresh] = kept.try_emplace({sample.series, sample.thread});
      if (fresh)
        known->second = keep(window.series(sample.series).labels, window.thread(sample.thread));
      if (!known->second) continue;
      Sample& added = importer.Append(sample);
      if (IsWaitEvent(window.series(sample.series).event))
        added.weight = std::min(added.weight, added.time - start + 1);
    }
    MergeMetadata(window, result);
    if (result.bytes() <= max_bytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        "that is more than the agent may hold at once; shorten --last, narrow the target, or use "
        "'brazier query'");
  }));
  ShareReleases(result);
  if (result.end_time != 0) result.start_time = std::max(result.start_time, start);
  return result;
}

}  // namespace brazier

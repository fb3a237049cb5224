#include "agent/uplink/uplink.h"

#include <cstdlib>
#include <deque>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "agent/uplink/batch_encoder.h"
#include "agent/uplink/sender.h"
#include "agent/uplink/spool_record.h"
#include "base/metrics.h"
#include "base/text.h"
#include "profile/levels.h"
#include "profile/memory.h"
#include "profile/merge.h"
#include "profile/quality.h"

namespace brazier {
namespace {

// Of profiles that wait for a slow disk.
constexpr size_t kMaxWaitingBytes = 32 << 20;

Counter dropped("brazier_agent_dropped_samples_total", "Samples that were lost, by reason.",
                "reason");
Gauge spool_bytes("brazier_agent_spool_bytes", "Bytes of batches that await acknowledgement.");
Gauge spool_batches("brazier_agent_spool_batches", "Batches that await acknowledgement.");

uint64_t Random() { return uint64_t{arc4random()} << 32 | arc4random(); }

// Those that every sampled series has.
Labels SharedLabels(const Profile& profile) {
  if (profile.samples.empty()) return {};
  Labels shared = profile.series(profile.samples.front().series).labels;
  std::vector<bool> seen(profile.series_count());
  for (const Sample& sample : profile.samples) {
    if (seen[Index(sample.series)]) continue;
    seen[Index(sample.series)] = true;
    const Labels& labels = profile.series(sample.series).labels;
    std::erase_if(shared, [&](const auto& label) {
      return !labels.contains(label.first) || labels.at(label.first) != label.second;
    });
  }
  return shared;
}

class SpoolingUplink final : public Uplink {
 public:
  SpoolingUplink(UplinkOptions options, std::unique_ptr<Spool> spool)
      : options_(std::move(options)), spool_(std::move(spool)) {
    const std::lock_guard lock(mutex_);
    sender_.emplace(
        options_, *spool_,
        Sender::Callbacks{
            .on_capture = [this](const v1::Capture& capture) { OnCapture(capture); },
            .on_stop = [this](const std::string& id) { OnStop(id); },
            .on_loss = [](const auto& reason, int64_t count) { dropped.Add(count, reason); },
            .on_unreadable = [this](int64_t count) { LoseSpooled(kSpoolUnreadable, count); },
            .on_sent = [this] { SpoolChanged(); }});
    spooler_ = std::thread([this] { RunSpooler(); });
  }

  ~SpoolingUplink() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    spooler_.join();
    sender_.reset();
  }

  void Send(Profile window) override { Enqueue({std::move(window)}); }

  std::string BeginTriggeredCapture(const CaptureRequest& request) override {
    v1::Capture capture;
    capture.set_id(absl::StrFormat("%016x", Random()));
    capture.set_selector(ValidUtf8(request.selector));
    capture.set_event(ValidUtf8(request.event));
    capture.set_frequency(request.frequency);
    capture.set_duration(absl::ToInt64Nanoseconds(request.duration));
    capture.set_reason(request.reason.empty() ? "triggered" : ValidUtf8(request.reason));
    Enqueue({{}, Track(capture)});
    return capture.id();
  }

  void ReportProgress(const std::string& capture_id, int64_t samples) override {
    std::unique_lock lock(mutex_);
    const auto found = captures_.find(capture_id);
    if (found == captures_.end()) return;
    v1::CaptureStatus status = found->second;
    lock.unlock();
    status.set_samples(samples);
    sender_->SendProgress(status);
  }

  bool StopWanted(const std::string& capture_id) const override {
    const std::lock_guard lock(mutex_);
    return stop_wanted_.contains(capture_id);
  }

  void FinishCapture(const std::string& capture_id, Profile result) override {
    v1::CaptureStatus status = Untrack(capture_id, v1::CaptureStatus::DONE);
    // The collector keeps no notes, and an estimate must not pass for a measurement.
    std::vector<std::string> caveats;
    for (const char* name : {kRetained, kAllocated, kNotFollowed, kOomKill}) {
      if (const auto note = result.notes.find(name);
          note != result.notes.end() && !absl::StartsWith(status.capture().reason(), kOomKill))
        caveats.push_back(absl::StrCat(name, ": ", note->second));
    }
    status.set_error(ValidUtf8(absl::StrJoin(caveats, ". ")));
    Enqueue({std::move(result), std::move(status)});
  }

  void FailCapture(const std::string& capture_id, const absl::Status& why) override {
    v1::CaptureStatus status = Untrack(capture_id, v1::CaptureStatus::FAILED);
    status.set_error(ValidUtf8(why.message()));
    Enqueue({{}, std::move(status)});
  }

  bool Drain(absl::Duration timeout) override {
    sender_->Hurry();
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, absl::ToChronoMilliseconds(std::min(timeout, absl::Hours(24))),
                             [&] { return waiting_.empty() && spool_->size() == 0; });
  }

  UplinkState state() const override {
    UplinkState state = sender_->state();
    const std::lock_guard lock(mutex_);
    state.pending_batches = waiting_.size() + spool_->size();
    state.spool_bytes = spool_->bytes();
    return state;
  }

 private:
  struct Item {
    Profile profile;
    std::optional<v1::CaptureStatus> capture;
    size_t bytes = 0;
  };

  v1::CaptureStatus Track(const v1::Capture& capture) {
    v1::CaptureStatus status;
    *status.mutable_capture() = capture;
    status.set_start_time(absl::GetCurrentTimeNanos());
    const std::lock_guard lock(mutex_);
    return captures_[capture.id()] = status;
  }

  v1::CaptureStatus Untrack(const std::string& id, v1::CaptureStatus::State state) {
    const std::lock_guard lock(mutex_);
    v1::CaptureStatus status = std::move(captures_[id]);
    captures_.erase(id);
    stop_wanted_.erase(id);
    status.mutable_capture()->set_id(id);
    status.set_state(state);
    status.set_end_time(absl::GetCurrentTimeNanos());
    if (status.start_time() == 0) status.set_start_time(status.end_time());
    return status;
  }

  void OnCapture(const v1::Capture& capture) {
    if (const std::lock_guard lock(mutex_); captures_.contains(capture.id())) return;
    Track(capture);
    if (!options_.on_capture) {
      return FailCapture(capture.id(), absl::UnimplementedError("this agent takes no captures"));
    }
    ReportProgress(capture.id(), 0);
    options_.on_capture({capture.id(), capture.selector(), capture.event(), capture.frequency(),
                         absl::Nanoseconds(capture.duration())});
  }

  void OnStop(const std::string& id) {
    const std::lock_guard lock(mutex_);
    if (captures_.contains(id)) stop_wanted_.insert(id);
  }

  void Enqueue(Item item) {
    const std::lock_guard lock(mutex_);
    if (waiting_bytes_ > kMaxWaitingBytes) {
      for (const auto& [reason, count] : item.profile.drops) unreported_[reason] += count;
      unreported_["spool too slow"] += QualityOf(item.profile).samples;
      if (!item.capture) return;
      item.profile = {};
      item.capture->set_state(v1::CaptureStatus::FAILED);
      item.capture->set_error("the agent's disk was too slow to take the result");
    }
    waiting_bytes_ += item.bytes = item.profile.bytes();
    waiting_.push_back(std::move(item));
    changed_.notify_all();
  }

  void RunSpooler() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
      if (waiting_.empty()) return;
      // It stays in the queue until it is delivered or spooled, so that Drain always sees it.
      Item& item = waiting_.front();
      const bool has_time = waiting_bytes_ < kMaxWaitingBytes / 8;
      const std::map<std::string, int64_t> losses = std::exchange(unreported_, {});
      lock.unlock();
      for (const auto& [reason, count] : losses) item.profile.drops[reason] += count;
      Store(std::move(item.profile), std::move(item.capture), has_time);
      SpoolChanged();
      lock.lock();
      waiting_bytes_ -= item.bytes;
      waiting_.pop_front();
      changed_.notify_all();
    }
  }

  // An offer holds the queue up, so it is made only if little else waits.
  void Store(Profile profile, std::optional<v1::CaptureStatus> capture, bool has_time) {
    if (profile.end_time == 0) profile.end_time = absl::GetCurrentTimeNanos();
    if (profile.start_time == 0) profile.start_time = profile.end_time;
    EditSeries(profile, [&](Series& series) {
      series.labels.try_emplace("node", options_.node);
      series.capture_id = capture ? capture->capture().id() : "";
    });
    if (capture && !profile.samples.empty()) {
      capture->set_samples(QualityOf(profile).samples);
      capture->set_start_time(profile.start_time);
      capture->set_end_time(profile.end_time);
      for (const auto& [name, value] : SharedLabels(profile)) {
        (*capture->mutable_labels())[ValidUtf8(name)] = ValidUtf8(value);
      }
    }
    if (!capture) MarkSnapshots(profile);
    std::vector<Profile> pieces = SplitForBatches(std::move(profile));
    for (Profile& piece : pieces) {
      const Quality quality = QualityOf(piece);
      v1::Batch header;
      header.set_source(source_);
      header.set_sequence(++sequence_);
      header.set_samples(quality.samples);
      for (const auto& [reason, count] : quality.incomplete) {
        (*header.mutable_incomplete())[ValidUtf8(reason)] = count;
      }
      for (const auto& [reason, count] : piece.drops) {
        (*header.mutable_drops())[ValidUtf8(reason)] = count;
        if (reason != kSpoolFull && reason != kSpoolUnreadable) dropped.Add(count, reason);
      }
      if (capture && &piece == &pieces.back()) *header.mutable_capture() = *capture;
      const auto shared = std::make_shared<const Profile>(std::move(piece));
      if (has_time && pieces.size() == 1 && sender_->Offer(header, shared)) continue;
      const int64_t lost = spool_->Push(SpoolRecord(std::move(header), *shared), quality.samples);
      if (lost != 0) LoseSpooled(kSpoolFull, lost);
      sender_->Wake();
    }
  }

  // Counts it here at once, and at the collector with the next batch.
  void LoseSpooled(const char* reason, int64_t samples) {
    dropped.Add(samples, reason);
    const std::lock_guard lock(mutex_);
    unreported_[reason] += samples;
  }

  void SpoolChanged() {
    const std::lock_guard lock(mutex_);
    spool_bytes.Set(spool_->bytes());
    spool_batches.Set(spool_->size());
    changed_.notify_all();
  }

  static constexpr char kSpoolFull[] = "spool full";
  static constexpr char kSpoolUnreadable[] = "spool unreadable";

  const UplinkOptions options_;
  const std::unique_ptr<Spool> spool_;
  const uint64_t source_ = Random();
  uint64_t sequence_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  std::deque<Item> waiting_;
  size_t waiting_bytes_ = 0;
  std::map<std::string, int64_t> unreported_;  // drops, for the next batch to carry
  std::map<std::string, v1::CaptureStatus> captures_;
  std::set<std::string> stop_wanted_;  // some of those

  std::optional<Sender> sender_;
  std::thread spooler_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Uplink>> Uplink::Start(UplinkOptions options) {
  if (options.node.empty()) return absl::InvalidArgumentError("the agent needs a node name");
  options.node = ValidUtf8(options.node);
  RETURN_IF_ERROR(UplinkStream::Prepare(options).status());
  ASSIGN_OR_RETURN(std::unique_ptr<Spool> spool,
                   Spool::Open(options.spool_dir, options.spool_limit));
  return std::make_unique<SpoolingUplink>(std::move(options), std::move(spool));
}

}  // namespace brazier

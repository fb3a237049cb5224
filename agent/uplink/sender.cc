#include "agent/uplink/sender.h"

#include <algorithm>
#include <cstdlib>

#include "absl/time/clock.h"
#include "agent/uplink/batch_encoder.h"
#include "agent/uplink/spool_record.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/version.h"
#include "profile/formats/data.h"
#include "proto/limits.h"

namespace brazier {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstPause(100);
constexpr milliseconds kLongestPause(5'000);
constexpr milliseconds kOfferPatience(500);
constexpr milliseconds kReplyTimeout(120'000);

Gauge connected("brazier_agent_connected", "1 while the stream to the collector is open.");
Counter dials("brazier_agent_dials_total", "Attempts to reach the collector.");
Counter sent_bytes("brazier_agent_sent_bytes_total",
                   "Bytes of batches sent, resent ones included.");
Counter acknowledged("brazier_agent_acknowledged_samples_total",
                     "Samples that the collector stored.");

absl::StatusOr<Profile> Parse(const Spool::Record& record, v1::Batch& header) {
  RETURN_IF_ERROR(record.bytes.status());
  RETURN_IF_ERROR(ReadSpoolRecord(*record.bytes, header));
  return ReadData(header.content(), 64 << 20);
}

}  // namespace

Sender::Sender(const UplinkOptions& options, Spool& spool, Callbacks callbacks)
    : options_(options), spool_(spool), callbacks_(std::move(callbacks)) {
  connected.Set(0);
  acknowledged.Add(0);
  thread_ = std::thread([this] { Run(); });
}

Sender::~Sender() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    if (stream_ != nullptr) stream_->Cancel();
  }
  changed_.notify_all();
  thread_.join();
}

bool Sender::Offer(const v1::Batch& header, std::shared_ptr<const Profile> profile) {
  std::unique_lock lock(mutex_);
  if (!state_.connected || hung_up_ || spool_.size() > 0) return false;
  offered_.emplace(header, std::move(profile));
  changed_.notify_all();
  const std::pair<uint64_t, uint64_t> own(header.source(), header.sequence());
  settled_.wait_for(lock, kOfferPatience, [&] { return hung_up_ || delivered_ == own; });
  offered_.reset();
  return delivered_ == own;
}

void Sender::Wake() {
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

void Sender::Hurry() {
  const std::lock_guard lock(mutex_);
  hurrying_ = true;
  changed_.notify_all();
}

void Sender::SendProgress(const v1::CaptureStatus& status) {
  const std::lock_guard lock(mutex_);
  if (state_.connected) progress_[status.capture().id()] = status;
  changed_.notify_all();
}

UplinkState Sender::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

void Sender::Run() {
  for (milliseconds pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    dials.Add();
    const std::string why(Converse().message());
    connected.Set(0);
    std::unique_lock lock(mutex_);
    if (stopping_) return;
    if (why != state_.error) {
      LogWarning("collector %s: %s; spooling and retrying", options_.collector, why);
    }
    state_.connected = false;
    state_.error = why;
    if (healthy_) pause = kFirstPause;
    // At random, so that a fleet does not come back all at once.
    const milliseconds wait = pause / 2 + milliseconds(arc4random_uniform(pause.count() / 2));
    changed_.wait_for(lock, wait, [&] { return stopping_ || hurrying_; });
    if (changed_.wait_for(lock, kFirstPause / 2, [&] { return stopping_; })) return;
  }
}

absl::Status Sender::Converse() {
  healthy_ = false;
  ASSIGN_OR_RETURN(const std::unique_ptr<UplinkStream> stream, UplinkStream::Prepare(options_));
  {
    const std::lock_guard lock(mutex_);
    if (stopping_) return absl::OkStatus();
    stream_ = stream.get();
    hung_up_ = timed_out_ = false;
    progress_.clear();
  }
  stream->Dial();
  std::thread listener([&] { Listen(*stream); });
  Talk(*stream);
  std::unique_lock lock(mutex_);
  // Cancelling at once would hide the collector's reason for ending the call.
  if (!changed_.wait_for(lock, std::chrono::seconds(1), [&] { return hung_up_; })) stream->Cancel();
  lock.unlock();
  listener.join();
  const absl::Status status = stream->Finish();
  lock.lock();
  stream_ = nullptr;
  return timed_out_ ? absl::DeadlineExceededError("it did not answer in two minutes") : status;
}

void Sender::Listen(UplinkStream& stream) {
  for (v1::CollectorMessage message; stream.Read(message);) {
    if (message.has_capture()) callbacks_.on_capture(message.capture());
    if (message.has_stop_capture()) callbacks_.on_stop(message.stop_capture());
    if (!message.has_welcome() && !message.has_ack()) continue;
    if (options_.on_debug_files) options_.on_debug_files(message.debug_files());
    const std::lock_guard lock(mutex_);
    reply_ = message;
    changed_.notify_all();
  }
  const std::lock_guard lock(mutex_);
  hung_up_ = true;
  settled_.notify_all();
  changed_.notify_all();
}

std::optional<v1::CollectorMessage> Sender::Exchange(UplinkStream& stream,
                                                     const v1::AgentMessage& message) {
  std::unique_lock lock(mutex_);
  reply_.reset();
  lock.unlock();
  if (!stream.Write(message)) return std::nullopt;
  lock.lock();
  timed_out_ = !changed_.wait_for(lock, kReplyTimeout, [&] { return reply_ || hung_up_; });
  return reply_;
}

void Sender::Talk(UplinkStream& stream) {
  v1::AgentMessage message;
  v1::Hello& hello = *message.mutable_hello();
  hello.set_protocol(kProtocolVersion);
  hello.set_node(options_.node);
  hello.set_version(Version());
  hello.set_sampler(options_.sampler);
  hello.set_time(absl::GetCurrentTimeNanos());
  if (!Exchange(stream, message)) return;
  connected.Set(1);

  BatchEncoder encoder;
  for (;;) {
    std::unique_lock lock(mutex_);
    state_.connected = true;
    changed_.wait(lock,
                  [&] { return hung_up_ || offered_ || !progress_.empty() || spool_.size() > 0; });
    if (hung_up_) return;
    const auto progress = std::exchange(progress_, {});
    const auto offered = std::exchange(offered_, std::nullopt);
    lock.unlock();
    for (const auto& [id, status] : progress) {
      *message.mutable_progress() = status;
      if (!stream.Write(message)) return;
    }
    if (offered && !Deliver(stream, encoder, offered->first, *offered->second)) return;
    const std::optional<Spool::Record> record = spool_.Front();
    if (!record) continue;
    if (!DeliverRecord(stream, encoder, *record)) return;
    spool_.Remove(record->number);
    callbacks_.on_sent();
  }
}

bool Sender::DeliverRecord(UplinkStream& stream, BatchEncoder& encoder,
                           const Spool::Record& record) {
  v1::Batch header;
  const absl::StatusOr<Profile> profile = Parse(record, header);
  if (!profile.ok()) {
    LogWarning("setting spooled batch %d aside: %s", record.number, profile.status().message());
    spool_.SetAside(record);
    callbacks_.on_unreadable(record.samples);
    return true;
  }
  // An offer may have been acknowledged just too late.
  if (delivered_ == std::pair<uint64_t, uint64_t>(header.source(), header.sequence())) return true;
  return Deliver(stream, encoder, std::move(header), *profile);
}

bool Sender::Deliver(UplinkStream& stream, BatchEncoder& encoder, v1::Batch header,
                     const Profile& profile) {
  v1::AgentMessage message;
  v1::Batch& batch = *message.mutable_batch() = std::move(header);
  encoder.Encode(profile, batch);
  batch.set_spool_bytes(spool_.bytes());
  sent_bytes.Add(message.ByteSizeLong());
  const std::optional<v1::CollectorMessage> reply = Exchange(stream, message);
  if (!reply || reply->ack().source() != batch.source() ||
      reply->ack().sequence() != batch.sequence()) {
    return false;
  }
  const v1::Ack& ack = reply->ack();
  if (ack.reset_dictionary()) encoder.Reset();
  int64_t stored = batch.samples();
  for (const auto& [reason, samples] : ack.refused()) {
    callbacks_.on_loss(reason, samples);
    stored -= samples;
  }
  if (std::exchange(last_refusal_, ack.error()) != ack.error() && !ack.error().empty()) {
    LogWarning("the collector refuses samples: %s", ack.error());
  }
  acknowledged.Add(stored);
  const std::lock_guard lock(mutex_);
  if (!std::exchange(healthy_, true)) LogInfo("sending to the collector at %s", options_.collector);
  state_.error = ack.error();
  state_.acknowledged_samples += stored;
  delivered_ = {batch.source(), batch.sequence()};
  settled_.notify_all();
  return true;
}

}  // namespace brazier

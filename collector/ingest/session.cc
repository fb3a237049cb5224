#include "collector/ingest/session.h"

#include <algorithm>
#include <atomic>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/text.h"
#include "collector/store/key_lifetime.h"
#include "profile/fold.h"
#include "profile/normalize.h"
#include "proto/limits.h"
#include "proto/uplink.pb.h"

namespace brazier {
namespace {

std::atomic<size_t> all_entries = 0;
std::atomic<size_t> sessions = 0;

Counter batch_bytes("brazier_collector_received_bytes_total",
                    "Bytes of the batches that were received.");
Counter repeats("brazier_collector_repeated_batches_total",
                "Batches that were sent again and counted once.");
Counter duplicates("brazier_collector_duplicate_samples_total",
                   "Samples that were left out because two agents of a node sample the same.");
Counter agent_drops("brazier_collector_agent_dropped_samples_total",
                    "Samples that agents say they lost, by reason.", "reason");

std::string Shortened(const std::string& text, size_t size) {
  return ValidUtf8(text.substr(0, size));
}

}  // namespace

absl::Status Session::CheckHello(const v1::Hello& hello, const std::string& proven_node) {
  if (hello.protocol() == 0 || hello.protocol() > kProtocolVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the stream must start with a Hello of protocol ", kProtocolVersion, " or older, not ",
        hello.protocol(), "; upgrade the collector before its agents"));
  }
  if (hello.node().empty() || hello.node().size() > 253) {
    return absl::InvalidArgumentError("the node's name must be 1 to 253 bytes");
  }
  if (!proven_node.empty() && hello.node() != proven_node) {
    return absl::PermissionDeniedError(
        absl::StrCat("the token is bound to the node ", proven_node, ", not ", hello.node()));
  }
  return absl::OkStatus();
}

Session::Session(const v1::Hello& hello, bool proven, Overlaps::Host host, WriteQueue& queue,
                 Agents& agents, Agents::Ask ask)
    : node_(hello.node()),
      queue_(queue),
      agents_(agents),
      decoder_(node_, proven, std::move(host), agents.overlaps, queue.agents_shares()) {
  const Millis now = NowMillis();
  handle_ =
      agents.Connect({.node = node_,
                      .version = Shortened(hello.version(), 64),
                      .sampler = Shortened(hello.sampler(), 64),
                      .last_seen = now,
                      .clock_skew = hello.time() != 0 ? hello.time() / kNanosPerMilli - now : 0},
                     std::move(ask));
  ++sessions;
}

Session::~Session() {
  agents_.Disconnect(handle_);
  all_entries -= counted_entries_;
  --sessions;
}

absl::StatusOr<CapturePart> Session::PartOf(const v1::CaptureStatus& status) const {
  const v1::Capture& capture = status.capture();
  Series labelled = {.event = "any", .labels = {status.labels().begin(), status.labels().end()}};
  if (!IsCaptureId(capture.id())) return absl::InvalidArgumentError("a bad capture id");
  if (!CheckSeries(labelled).ok()) labelled.labels.clear();
  const Millis from =
      std::clamp<Millis>(status.start_time() / kNanosPerMilli, 0, NowMillis() + kMaxClockLead);
  const bool running = status.state() == v1::CaptureStatus::RUNNING;
  const Millis length =
      running ? capture.duration() / kNanosPerMilli : status.end_time() / kNanosPerMilli + 1 - from;
  return CapturePart{.id = capture.id(),
                     .node = node_,
                     .origin = capture.reason().empty() ? CapturePart::Origin::kRequest
                                                        : CapturePart::Origin::kTrigger,
                     .state = running ? CapturePart::State::kRunning
                              : status.state() == v1::CaptureStatus::DONE
                                  ? CapturePart::State::kDone
                                  : CapturePart::State::kFailed,
                     .selector = Shortened(capture.selector(), 16 << 10),
                     .event = Shortened(capture.event(), 1024),
                     .reason = Shortened(capture.reason(), 1024),
                     .error = Shortened(status.error(), 1024),
                     .frequency = capture.frequency(),
                     .samples = std::max<int64_t>(status.samples(), 0),
                     .range = {from, from + std::clamp<Millis>(length, 1, kDay)},
                     .labels = std::move(labelled.labels)};
}

void Session::OnProgress(const v1::CaptureStatus& status) {
  const absl::StatusOr<CapturePart> part = PartOf(status);
  if (!part.ok() || part->state != CapturePart::State::kRunning) return;
  queue_.Run(0, [&](Transaction& transaction, Millis) { return transaction.PutCapture(*part); })
      .IgnoreError();
}

absl::Status Session::OnBatch(const v1::Batch& batch, v1::Ack& ack) {
  const size_t bytes = batch.ByteSizeLong();
  batch_bytes.Add(bytes);
  if (batch.reset_dictionary()) last_reset_ = NowMillis();
  if (NowMillis() > last_reset_ + kKeyLifetime)
    return absl::AbortedError("the dictionary is too old");
  BatchDecoder::Outcome outcome;
  absl::Status status = queue_.Run(bytes, [&](Transaction& transaction, Millis now) {
    CapturePart part;
    if (batch.has_capture()) {
      ASSIGN_OR_RETURN(part, PartOf(batch.capture()));
    }
    ASSIGN_OR_RETURN(outcome, decoder_.Add(batch, transaction, now));
    if (!batch.has_capture()) return absl::OkStatus();
    if (part.state == CapturePart::State::kFailed && !agents_.LastToFail(part))
      return absl::OkStatus();
    if (part.error.empty()) part.error = outcome.refusals.message;
    AddClause(part.error, DescribeLoss(outcome.lost));
    return transaction.PutCapture(part);
  });
  if (absl::IsInvalidArgument(status)) {
    LogWarning("node %s: %s", node_, status.message());
    outcome.refusals.Add("malformed batch", std::clamp<int64_t>(batch.samples(), 0, INT32_MAX),
                         status.message());
  } else if (!status.ok()) {
    return status;
  }
  ack.set_source(batch.source());
  ack.set_sequence(batch.sequence());
  ack.mutable_refused()->insert(outcome.refusals.by_reason.begin(),
                                outcome.refusals.by_reason.end());
  ack.set_error(outcome.refusals.message);
  ack.set_reset_dictionary(WantsReset(outcome.refusals));
  Record(batch, outcome);
  return status;
}

bool Session::WantsReset(const Refusals& refusals) {
  all_entries += decoder_.entries() - std::exchange(counted_entries_, decoder_.entries());
  const size_t budget = agents_.dictionary_bytes / sizeof(Key);
  const bool over_share = all_entries > budget && counted_entries_ > budget / sessions;
  // A series is only ever tried when it is defined, and there may be room by now.
  const bool retry =
      refusals.by_reason.contains("too many series") && NowMillis() > last_reset_ + 10 * kMinute;
  // Nodes' turns are spread over a quarter of the lifetime, so that a fleet does not resend at
  // once.
  const Millis turn = kKeyLifetime / 2 + std::hash<std::string>()(node_) % (kKeyLifetime / 4);
  return over_share || retry || NowMillis() > last_reset_ + turn;
}

void Session::Record(const v1::Batch& batch, const BatchDecoder::Outcome& outcome) {
  if (outcome.repeated) repeats.Add();
  if (!outcome.repeated) {
    CountSamples(outcome.stored, outcome.coarsened, outcome.refusals);
    duplicates.Add(static_cast<double>(outcome.duplicates));
  }
  if (outcome.duplicates > 0 && NowMillis() >= next_warning_) {
    next_warning_ = NowMillis() + kHour;
    LogWarning(
        "node %s: two agents sample the same processes, which are counted once; unless one is "
        "replacing the other, stop one",
        node_);
  }
  agents_.Update(handle_, [&](AgentState& state) {
    state.last_seen = NowMillis();
    state.spool_bytes = batch.spool_bytes();
    if (!batch.has_capture()) state.newest_window = batch.end_time() / kNanosPerMilli;
    if (outcome.repeated) return;
    state.samples = SaturatingAdd(state.samples, std::max<int64_t>(batch.samples(), 0));
    state.stored = SaturatingAdd(state.stored, outcome.stored);
    state.coarsened = SaturatingAdd(state.coarsened, outcome.coarsened);
    state.duplicates = SaturatingAdd(state.duplicates, outcome.duplicates);
    for (const auto& [reason, count] : batch.incomplete())
      AgentState::Count(state.incomplete, reason, count);
    for (const auto& [reason, count] : outcome.refusals.by_reason)
      AgentState::Count(state.drops, reason, count);
    for (const auto& [reason, count] : batch.drops()) {
      AgentState::Count(state.drops, reason, count);
      agent_drops.Add(std::max<int64_t>(count, 0), Shortened(reason, 128));
    }
  });
}

}  // namespace brazier

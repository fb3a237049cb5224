#include "agent/pipeline/detour.h"

#include "absl/time/clock.h"

namespace brazier {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(5);

bool IsPending(const LocatedFrame& frame) {
  return frame.names != nullptr && frame.names->pending != nullptr;
}

}  // namespace

bool Detour::Needs(SampleInFlight& sample) {
  bool waits = false;
  for (LocatedFrame& frame : sample.frames) {
    if (!IsPending(frame)) continue;
    const bool ready = frame.names->pending->Ready();
    if (ready) frame.names = frame.names->pending->Finish(*frame.names);
    waits |= !ready;
  }
  if (waits) last_batches_[sample.image->serial] = sent_ + 1;
  const auto last = last_batches_.find(sample.image->serial);
  if (last == last_batches_.end()) return false;
  if (last->second <= through_) return last_batches_.erase(last), false;
  last->second = sent_ + 1;
  return true;
}

void Detour::Hold(std::shared_ptr<SampleBatch> batch, size_t bytes, std::function<void()> then) {
  if (!stage_) stage_.emplace("brazier-detour");
  absl::erase_if(last_batches_, [&](const auto& last) { return last.second <= through_; });
  ++sent_;
  bytes_ += bytes;
  stage_->Post([this, bytes, batch = std::move(batch), then = std::move(then)] {
    absl::flat_hash_map<SharedNames, SharedNames> finished;
    for (SampleInFlight& sample : *batch) {
      for (LocatedFrame& frame : sample.frames) {
        if (!IsPending(frame)) continue;
        const PendingNames& pending = *frame.names->pending;
        while (!pending.Ready() && bytes_ <= budget_) absl::SleepFor(kPoll);
        SharedNames& names = finished[frame.names];
        if (names == nullptr) names = pending.Finish(*frame.names);
        frame.names = names;
      }
    }
    then();
    bytes_ -= bytes;
    ++through_;
  });
}

void Detour::After(std::function<void()> then) {
  through_ == sent_ ? then() : Hold(std::make_shared<SampleBatch>(), 0, std::move(then));
}

}  // namespace brazier

#include "agent/conveyor.h"

#include <future>

#include "agent/profile_builder.h"

namespace brazier {
namespace {

constexpr uint64_t kLazyTidyNanoseconds = 4'500'000'000;  // and so the longest wait for the namer

// After a process has gone, its files linger for a second, and only then can their helpers end.
constexpr int kEagerTidyings = 4;

}  // namespace

Conveyor::Conveyor(KernelTables* kernel, Budget budget, const std::vector<std::string>& debug_dirs)
    : queue_budget_(budget.queue),
      namer_(budget.namer, debug_dirs),
      walker_(kernel, budget.walker) {}

void Conveyor::Add(SampleInFlight sample, bool hurried) {
  // When the walker is behind, a sample first loses its stack copy, and only later its place.
  const size_t backlog = walk_stage_.backlog() + batch_bytes_;
  if (backlog > queue_budget_ / 4 * 5) return sample.destination->Drop("walker behind");
  // A process that the kernel cannot walk yet may be brief, and its debug files go with it.
  hurried_ |= hurried || sample.raw.urgent;
  if (backlog > queue_budget_ && sample.raw.unfinished != nullptr) {
    sample.raw.unfinished = nullptr;
    sample.raw.stop = BZ_STOP_COPY_DROPPED;
  }
  batch_bytes_ += sample.raw.bytes();
  seen_.insert(sample.image->serial);
  batch_.push_back(std::move(sample));
  if (batch_bytes_ > queue_budget_ / 8) Send();
}

void Conveyor::SendHurried() {
  if (hurried_) Send();
}

void Conveyor::Send() {
  if (batch_.empty()) return;
  sent_ = true;
  walk_stage_.Post(std::exchange(batch_bytes_, 0),
                   [this, batch = std::make_shared<SampleBatch>(std::exchange(batch_, {})),
                    hurried = std::exchange(hurried_, false)] { Walk(*batch, hurried); });
}

void Conveyor::Walk(SampleBatch& batch, bool hurried) {
  if (name_stage_.backlog() > queue_budget_) {
    for (const SampleInFlight& sample : batch) sample.destination->Drop("namer behind");
    return;
  }
  for (SampleInFlight& sample : batch) {
    walker_.Walk(sample);
    sample.raw.frames = std::vector<bz_frame>();
    walked_bytes_ += sample.raw.bytes() + sample.frames.size() * sizeof(LocatedFrame);
    walked_.push_back(std::move(sample));
  }
  if (hurried || walked_bytes_ > queue_budget_ / 8) Release();
}

void Conveyor::Release() {
  if (walked_.empty()) return;
  name_stage_.Post(std::exchange(walked_bytes_, 0),
                   [this, batch = std::make_shared<SampleBatch>(std::exchange(walked_, {}))] {
                     namer_.Deliver(*batch);
                   });
}

void Conveyor::Prepare(std::shared_ptr<const ProcessImage> image, uint64_t now) {
  Send();
  seen_.insert(image->serial);
  walk_stage_.Post(0, [this, now, image = std::move(image)] { walker_.Prepare(*image, now); });
}

void Conveyor::Forget(uint64_t serial) {
  eager_tidyings_ = kEagerTidyings;
  if (seen_.erase(serial) == 0) return;  // most brief processes are never sampled
  Send();
  walk_stage_.Post(0, [this, serial] { walker_.Forget(serial); });
}

void Conveyor::Tidy(uint64_t now) {
  Send();
  const bool both = eager_tidyings_ > 0 || now >= next_tidying_;
  if (std::exchange(sent_, false) || both) walk_stage_.Post(0, [this, now] { walker_.Trim(now); });
  if (!both) return;
  eager_tidyings_ = std::max(eager_tidyings_ - 1, 0);
  next_tidying_ = now + kLazyTidyNanoseconds;
  Flush([this] { namer_.Trim(); });
}

void Conveyor::Flush(std::function<void()> done) {
  Send();
  walk_stage_.Post(0, [this, done = std::move(done)] {
    Release();
    name_stage_.Post(0, done);
  });
}

void Conveyor::Rename(Profile& profile) {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  name_stage_.Post(0, [this, &profile, done] {
    namer_.RenameFromDownloads(profile);
    done->set_value();
  });
  finished.wait();
}

}  // namespace brazier

#include "agent/pipeline/conveyor.h"

#include <future>

#include "absl/time/clock.h"
#include "agent/pipeline/profile_builder.h"
#include "agent/pipeline/waking.h"
#include "base/clock.h"

namespace brazier {
namespace {

// After a process has gone, its files linger for a second, and only then can their helpers end.
constexpr int kEagerTidyings = 4;

constexpr size_t kBatches = 16;  // to the budget, at least
constexpr size_t kReadBatch = 512;
constexpr size_t kDecodedBytes = 6;  // of attributes, for each byte of a request

}  // namespace

Conveyor::Conveyor(KernelTables* kernel, Budget budget, const Namer::Options& naming,
                   KeptAttributes kept)
    : queue_budget_(budget.queue),
      namer_(budget.namer, naming),
      walker_(kernel, budget.walker, std::move(kept)) {}

void Conveyor::Gathering::Add(SampleInFlight sample, Charge::Account& account, size_t extra) {
  size_t size = sample.repeats.size() * sizeof(SampleInFlight::Repeat);
  if (SampleInFlight* earlier = repeats.Find(batch, sample)) {
    earlier->repeats.push_back({sample.time, sample.raw.weight});
    earlier->repeats.insert(earlier->repeats.end(), sample.repeats.begin(), sample.repeats.end());
    size += sizeof(SampleInFlight::Repeat);
    earlier->charge.Add(size);
  } else {
    size += sample.raw.bytes() + extra;
    sample.charge = Charge(account, size);
    batch.push_back(std::move(sample));
  }
  bytes += size;
}

std::shared_ptr<SampleBatch> Conveyor::Gathering::Take() {
  bytes = 0;
  repeats.Clear();
  return std::make_shared<SampleBatch>(std::exchange(batch, {}));
}

Conveyor::Accounts& Conveyor::AccountsOf(const SampleInFlight& sample) {
  return sample.destination->options().continuous ? continuous_ : captures_;
}

size_t Conveyor::Backlog(const SampleInFlight& sample) const {
  const size_t continuous = continuous_.walker + continuous_.namer;
  if (sample.destination->options().continuous) return continuous;
  return continuous + captures_.walker + captures_.namer;
}

void Conveyor::Drop(const SampleInFlight& sample) const {
  const bool walker = continuous_.walker + captures_.walker > continuous_.namer + captures_.namer;
  sample.destination->Drop(walker ? "walker behind" : "namer behind",
                           1 + std::ssize(sample.repeats));
}

// A walker that keeps up is not worth the work.
void Conveyor::ShareStack(SampleInFlight& sample, bool behind) {
  UnfinishedWalk& unfinished = *sample.raw.unfinished;
  if (!behind || unfinished.shared != nullptr) return;
  std::weak_ptr<const SharedStack>& last = last_stacks_[sample.tid];
  last = unfinished.shared =
      std::make_shared<SharedStack>(std::exchange(unfinished.stack, {}), last.lock().get());
}

void Conveyor::Hurry(const SampleInFlight& sample, int urgent_samples) {
  const ProfileBuilder::Options& options = sample.destination->options();
  if (options.continuous && !sample.raw.urgent) return;
  uint64_t due = 0;
  if (options.continuous && options.series.period > 0 && !options.hits &&
      urgent_samples > kPromptSamples) {
    const int64_t period = std::min(options.series.period, kLongestDelayNanoseconds);
    due = MonotonicNow() + std::uniform_int_distribution<int64_t>(0, period)(dice_);
  }
  due_ = std::min(due, due_.value_or(due));
  name_soon_ |=
      !options.continuous || urgent_samples <= kPromptSamples || sample.raw.about == BZ_ABOUT_KILL;
}

void Conveyor::Add(SampleInFlight sample) {
  // When a stage is behind, a sample first loses its stack copy, and only later its place.
  const size_t backlog = Backlog(sample);
  if (backlog > queue_budget_ && sample.raw.about != BZ_ABOUT_KILL) return Drop(sample);
  RawSample& raw = sample.raw;
  // A process that the kernel cannot walk yet may be brief, and its debug files go with it.
  int& urgent_samples = seen_[sample.image->serial];
  if (raw.urgent && urgent_samples <= kPromptSamples) ++urgent_samples;
  Hurry(sample, urgent_samples);
  size_t shared_bytes = 0;
  if (raw.unfinished != nullptr && backlog > queue_budget_ / 8 * 7) {
    raw.unfinished = nullptr;
    raw.stop = BZ_STOP_COPY_DROPPED;
  } else if (raw.unfinished != nullptr) {
    ShareStack(sample, backlog > queue_budget_ / kBatches);
    if (raw.unfinished->shared != nullptr) shared_bytes = raw.unfinished->shared->Claim();
  }
  Charge::Account& account = AccountsOf(sample).walker;
  added_.Add(std::move(sample), account, shared_bytes);
  if (added_.bytes > queue_budget_ / kBatches) Send();
}

void Conveyor::SendHurried() {
  if (due_) Send();
}

void Conveyor::Send() {
  if (added_.batch.empty()) return;
  sent_ = true;
  walk_stage_.Post([this, batch = added_.Take(), due = std::exchange(due_, std::nullopt),
                    name_soon = std::exchange(name_soon_, false)] {
    if (const uint64_t now = MonotonicNow(); due > now)
      absl::SleepFor(absl::Nanoseconds(*due - now));
    Walk(*batch, name_soon);
  });
}

void Conveyor::Walk(SampleBatch& batch, bool name_soon) {
  for (SampleInFlight& sample : batch) {
    // Frames grow as they are located, so what was let in may not fit after all.
    if (Backlog(sample) > queue_budget_ / 4 * 5 && sample.raw.about != BZ_ABOUT_KILL) {
      Drop(std::exchange(sample, {}));
      continue;
    }
    const size_t request_bytes = sample.raw.request.size() * kDecodedBytes;
    walker_.Walk(sample);
    if (!sample.destination->options().hits) sample.raw.frames = std::vector<bz_frame>();
    Charge::Account& account = AccountsOf(sample).namer;
    const size_t located_bytes = sample.frames.size() * sizeof(LocatedFrame) + request_bytes;
    Gathering& next = detour_.Needs(sample) ? held_ : walked_;
    next.Add(std::move(sample), account, located_bytes);
    if (next.bytes > queue_budget_ / kBatches) Release();
  }
  if (name_soon || !held_.batch.empty()) Release();
}

void Conveyor::Release() {
  if (!walked_.batch.empty())
    name_stage_.Post([this, batch = walked_.Take()] { namer_.Deliver(*batch); });
  if (const size_t bytes = held_.bytes; !held_.batch.empty()) Hold(held_.Take(), bytes);
}

void Conveyor::Hold(const std::shared_ptr<SampleBatch>& batch, size_t bytes) {
  detour_.Hold(batch, bytes,
               [this, batch] { name_stage_.Post([this, batch] { namer_.Deliver(*batch); }); });
}

void Conveyor::Prepare(std::shared_ptr<const ProcessImage> image, uint64_t now) {
  Send();
  seen_.try_emplace(image->serial);
  walk_stage_.Post([this, now, image = std::move(image)] { walker_.Prepare(*image, now); });
}

void Conveyor::Preload(std::vector<Mapping> files, uint64_t now) {
  walk_stage_.Post([this, now, files = std::move(files)] { walker_.Preload(files, now); });
}

void Conveyor::Inspect(std::shared_ptr<const ProcessImage> image,
                       std::shared_ptr<ProfileBuilder> destination, uint64_t now) {
  Send();
  seen_.try_emplace(image->serial);
  walk_stage_.Post([this, now, image = std::move(image), destination = std::move(destination)] {
    SampleBatch batch = walker_.Inspect({.time = now, .image = image, .destination = destination});
    Release();
    size_t bytes = 0;
    bool waits = false;
    for (SampleInFlight& sample : batch) {
      bytes += sizeof sample + sample.frames.size() * sizeof(LocatedFrame);
      waits |= detour_.Needs(sample);
    }
    if (waits) return Hold(std::make_shared<SampleBatch>(std::move(batch)), bytes);
    // One process at a time, since these are outside the queue's budget.
    if (!batch.empty()) OnNamer([&] { namer_.Deliver(batch); });
  });
}

void Conveyor::AddRead(std::shared_ptr<const ProcessImage> image,
                       std::shared_ptr<ProfileBuilder> destination, std::vector<RawSample> samples,
                       uint64_t now) {
  seen_.try_emplace(image->serial);
  walk_stage_.Post([this, now, image = std::move(image), destination = std::move(destination),
                    samples = std::make_shared<std::vector<RawSample>>(std::move(samples))] {
    // A few at a time, since these are outside the queue's budget.
    for (SampleBatch batch; !samples->empty(); samples->pop_back()) {
      samples->back().container = image->container;
      samples->back().thread_name = image->name;
      walker_.Walk(batch.emplace_back(
          SampleInFlight{now, 0, std::move(samples->back()), image, destination}));
      if (batch.size() < kReadBatch && samples->size() > 1) continue;
      OnNamer([&] { namer_.Deliver(batch); });
      batch.clear();
    }
  });
}

void Conveyor::Forget(uint64_t serial) {
  eager_tidyings_ = kEagerTidyings;
  if (seen_.erase(serial) == 0) return;  // most brief processes are never sampled
  Send();
  walk_stage_.Post([this, serial] { walker_.Forget(serial); });
}

void Conveyor::Tidy(uint64_t now) {
  Send();
  last_stacks_.clear();
  const bool both = eager_tidyings_ > 0 || now >= next_tidying_;
  if (std::exchange(sent_, false) || both) walk_stage_.Post([this, now] { walker_.Trim(now); });
  if (!both) return;
  eager_tidyings_ = std::max(eager_tidyings_ - 1, 0);
  next_tidying_ = now + kLazyTidyNanoseconds;
  Flush([this] { namer_.Trim(); });
}

void Conveyor::Flush(std::function<void()> done) {
  Send();
  walk_stage_.Post([this, done = std::move(done)] {
    Release();
    detour_.After([this, done] { name_stage_.Post(done); });
  });
}

void Conveyor::OnNamer(const std::function<void()>& job) {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  name_stage_.Post([&job, done] {
    job();
    done->set_value();
  });
  finished.wait();
}

void Conveyor::Rename(Profile& profile) {
  OnNamer([&] { namer_.RenameFromDownloads(profile); });
}

}  // namespace brazier

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agent/pipeline/detour.h"
#include "agent/pipeline/namer.h"
#include "agent/pipeline/repeats.h"
#include "agent/pipeline/stage.h"
#include "agent/pipeline/walker.h"

namespace brazier {

// Carries samples from the tracker's thread through the walker's and the namer's, within one
// budget for both queues. Captures never use up the continuous profile's. All but Rename are for
// the tracker's thread.
class Conveyor {
 public:
  struct Budget {
    size_t walker, namer, queue;
  };

  // `kernel` may be null.
  Conveyor(KernelTables* kernel, Budget budget, const Namer::Options& naming, KeptAttributes kept);

  // A capture's sample, or an urgent one, sets off with the next SendHurried. Others wait for Tidy;
  // see waking.h.
  void Add(SampleInFlight sample);
  void SendHurried();

  // As the Walker's.
  void Prepare(std::shared_ptr<const ProcessImage> image, uint64_t now);
  void Preload(std::vector<Mapping> files, uint64_t now);
  void Inspect(std::shared_ptr<const ProcessImage> image,
               std::shared_ptr<ProfileBuilder> destination, uint64_t now);
  void Forget(uint64_t serial);

  // For samples that user space has made, with whole lists of frames.
  void AddRead(std::shared_ptr<const ProcessImage> image,
               std::shared_ptr<ProfileBuilder> destination, std::vector<RawSample> samples,
               uint64_t now);

  // Call it about once a second. It wakes the other threads only when that may do some good.
  void Tidy(uint64_t now);

  // Calls `done`, on the namer's thread, when all that has been added is through.
  void Flush(std::function<void()> done);

  // As Pipeline::RenameFromDownloads.
  void Rename(Profile& profile);

 private:
  // What waits for the walker, and for the namer.
  struct Accounts {
    Charge::Account walker = 0, namer = 0;
  };

  // Samples that are gathered for a stage.
  struct Gathering {
    // Charges the sample to `account`, with `bytes` beyond its own size.
    void Add(SampleInFlight sample, Charge::Account& account, size_t extra);
    std::shared_ptr<SampleBatch> Take();

    SampleBatch batch;
    size_t bytes = 0;
    RepeatFinder repeats;
  };

  Accounts& AccountsOf(const SampleInFlight& sample);
  // The backlog that counts against this sample.
  size_t Backlog(const SampleInFlight& sample) const;
  void Drop(const SampleInFlight& sample) const;
  void ShareStack(SampleInFlight& sample, bool behind);
  void Hurry(const SampleInFlight& sample, int urgent_samples);
  void Send();
  void OnNamer(const std::function<void()>& job);  // waits for it

  // These run on the walker's thread.
  void Walk(SampleBatch& batch, bool name_soon);
  void Release();
  void Hold(const std::shared_ptr<SampleBatch>& batch, size_t bytes);

  const size_t queue_budget_;
  Accounts continuous_, captures_;

  // Each stage is destroyed, and so finished, before what it uses or feeds.
  Namer namer_;
  Stage name_stage_{"brazier-name"};
  Detour detour_{queue_budget_ / 4};
  Walker walker_;
  Gathering walked_, held_;  // for the namer, and for the detour
  Stage walk_stage_{"brazier-walk"};

  // The serials that the walker has been given, with a count of their urgent samples.
  absl::flat_hash_map<uint64_t, int> seen_;
  absl::flat_hash_map<int, std::weak_ptr<const SharedStack>> last_stacks_;  // by thread
  Gathering added_;
  std::optional<uint64_t> due_;  // when the batch is to be walked, if something in it is hurried
  bool name_soon_ = false;       // and whether the namer must follow at once
  std::minstd_rand dice_;
  bool sent_ = false;       // since the last Tidy
  int eager_tidyings_ = 0;  // still to do
  uint64_t next_tidying_ = 0;
};

}  // namespace brazier

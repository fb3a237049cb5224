#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "agent/namer.h"
#include "agent/stage.h"
#include "agent/walker.h"

namespace brazier {

// Carries samples from the tracker's thread through the walker's and the namer's, within a budget
// for each queue. All but Rename are for the tracker's thread.
class Conveyor {
 public:
  struct Budget {
    size_t walker, namer, queue;
  };

  // `kernel` may be null.
  Conveyor(KernelTables* kernel, Budget budget, const std::vector<std::string>& debug_dirs);

  // A sample that is `hurried` or urgent sets off with the next SendHurried. Others may wait for
  // Tidy, and again before the namer, since a large batch is handled with warm caches and one round
  // trip for DWARF.
  void Add(SampleInFlight sample, bool hurried);
  void SendHurried();

  // As the Walker's.
  void Prepare(std::shared_ptr<const ProcessImage> image, uint64_t now);
  void Forget(uint64_t serial);

  // Call it about once a second. It wakes the other threads only when that may do some good.
  void Tidy(uint64_t now);

  // Calls `done`, on the namer's thread, when all that has been added is through.
  void Flush(std::function<void()> done);

  // As Pipeline::RenameFromDownloads.
  void Rename(Profile& profile);

 private:
  void Send();

  // These two run on the walker's thread.
  void Walk(SampleBatch& batch, bool hurried);
  void Release();

  const size_t queue_budget_;

  // Each stage is destroyed, and so finished, before what it uses or feeds.
  Namer namer_;
  Stage name_stage_{"brazier-name"};
  Walker walker_;
  SampleBatch walked_;
  size_t walked_bytes_ = 0;
  Stage walk_stage_{"brazier-walk"};

  absl::flat_hash_set<uint64_t> seen_;  // the serials that the walker has been given
  SampleBatch batch_;
  size_t batch_bytes_ = 0;
  bool hurried_ = false;    // something in the batch is
  bool sent_ = false;       // since the last Tidy
  int eager_tidyings_ = 0;  // still to do
  uint64_t next_tidying_ = 0;
};

}  // namespace brazier

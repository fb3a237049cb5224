#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "agent/pipeline/sample_in_flight.h"
#include "agent/pipeline/stage.h"

namespace brazier {

// Where samples wait for PendingNames, between the walker and the namer, while those of other
// processes go past. It keeps each process's samples in order. For the walker's thread.
class Detour {
 public:
  // With more than `budget` bytes waiting, samples go on with the names that they have.
  explicit Detour(size_t budget) : budget_(budget) {}

  // Finishes the sample's names that are ready. If true, it must be in the next batch to Hold.
  bool Needs(SampleInFlight& sample);

  // Calls `then` when the batch's names are finished, on another thread.
  void Hold(std::shared_ptr<SampleBatch> batch, size_t bytes, std::function<void()> then);

  // Calls `then` when all that is held is through, which is usually at once.
  void After(std::function<void()> then);

 private:
  const size_t budget_;
  std::atomic<size_t> bytes_ = 0;
  uint64_t sent_ = 0;  // batches
  std::atomic<uint64_t> through_ = 0;
  absl::flat_hash_map<uint64_t, uint64_t> last_batches_;  // by a process's serial
  std::optional<Stage> stage_;                            // few pipelines need its thread
};

}  // namespace brazier

#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "collector/ingest/attribute_shares.h"
#include "collector/store/store.h"

namespace brazier {

// The store's one writing thread. Work that arrives during a commit shares the next, and the
// store's upkeep runs in between.
class WriteQueue {
 public:
  using Work = std::function<absl::Status(Transaction&, Millis now)>;

  WriteQueue(Store& store, size_t max_waiting_bytes);
  ~WriteQueue();

  // Waits until `work` has run and is durable. `bytes` is what the caller holds meanwhile: when too
  // much is waiting, the answer is Unavailable at once. Any thread may call.
  absl::Status Run(size_t bytes, const Work& work) { return Await({&work, bytes}); }

  // For work that only deletes.
  absl::Status RunDeletion(const Work& work) { return Await({&work, 0, true}); }

  // Only for work, while it runs.
  AttributeShares& agents_shares() { return agents_shares_; }
  AttributeShares& uploads_shares() { return uploads_shares_; }

 private:
  struct Job {
    const Work* work;
    size_t bytes;
    bool deletes = false;
    absl::Status status;
    bool done = false;
    std::condition_variable finished;
  };

  absl::Status Await(Job job);
  void Loop();
  void Commit(const std::vector<Job*>& jobs);
  bool Maintain(absl::Duration at_least);

  Store& store_;
  const size_t max_waiting_bytes_;
  absl::Status last_write_, last_upkeep_;           // so that a lasting failure is logged once
  AttributeShares agents_shares_, uploads_shares_;  // apart, as an upload may name any workload

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<Job*> waiting_;
  size_t bytes_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace brazier

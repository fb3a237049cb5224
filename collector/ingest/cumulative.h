// Profiles that count from their process's start, as Go's of allocations and locks do. We store
// what each has added to the one before it, its baseline.
//
// No count of a process ever falls. So a profile is only subtracted from one that it covers: one
// with no stack that it lacks, or has less of. A profile that covers none is the first of its
// process. It covers a time that we do not know, so it only becomes a baseline.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "collector/store/store.h"

namespace brazier {

// The events of a profile that are cumulative.
using CumulativeEvents = std::set<std::string>;

// For a sender that gives the baseline too.
absl::Status SubtractPrevious(const Profile& previous, const CumulativeEvents& events,
                              Profile& profile);

// The last profiles of each sender, in memory. Any thread may use it.
class Baselines {
 public:
  struct Totals;
  class Update;

  explicit Baselines(size_t max_bytes) : max_bytes_(max_bytes) {}

 private:
  // One for each process that sends under the same labels.
  using Processes = std::vector<std::shared_ptr<const Totals>>;

  struct Sender {
    uint64_t service = 0;  // a hash of its service_name
    Processes processes;
  };
  struct Service {
    int64_t bytes = 0;
    std::set<std::pair<Millis, uint64_t>> senders;  // by their last arrival
  };

  // These need the mutex. Keep makes room at the cost of the service that holds the most, or else
  // drops the sender.
  void Keep(uint64_t id, const Sender& sender);
  bool Drop(uint64_t id);
  void Resize(uint64_t service, int64_t growth);

  const int64_t max_bytes_;
  std::mutex mutex_;
  std::map<uint64_t, Sender> senders_;
  std::map<uint64_t, Service> services_;
  std::set<std::pair<int64_t, uint64_t>> by_size_;  // of the services
  std::set<uint64_t> busy_;
  int64_t bytes_ = 0;
};

// What one request does to them. Nothing moves before Commit, so a request that fails and is sent
// again loses nothing.
class Baselines::Update {
 public:
  // Null is for a collector that shares its store. Each would subtract the last profile that it had
  // seen itself, and the differences would overlap.
  explicit Update(Baselines* baselines) : baselines_(baselines) {}
  Update(const Update&) = delete;
  Update& operator=(const Update&) = delete;
  ~Update();

  // Leaves the other events as they are. Unavailable while another request has this sender.
  // Unimplemented without baselines.
  absl::Status Subtract(const Labels& sender, const CumulativeEvents& events, Profile& profile);

  // Once the differences are stored.
  void Commit();

 private:
  absl::StatusOr<Sender*> Claim(uint64_t sender);

  Baselines* const baselines_;
  std::map<uint64_t, Sender> claimed_;
  std::vector<const char*> results_;  // for /metrics
};

}  // namespace brazier

// Keeps a workload's attributes few enough to be summed by. Each set of them is a row of the
// store's dictionary and splits every roll-up, so endless values, such as URLs with ids in them,
// would slow queries that never name them. Trace and span ids are stored apart, and have no such
// limit.
//
// A value keeps its place while it is in use, and frees it after an hour. One that finds no place
// becomes "[other]": detail is given up, never samples. For the store's writing thread.
#pragma once

#include <array>

#include "absl/container/flat_hash_map.h"
#include "collector/store/store.h"

namespace brazier {

class AttributeShares {
 public:
  // One event of one workload, over all nodes. A capture has an end, and so needs no limit.
  using Holder = uint32_t;
  static constexpr Holder kUnlimited = 0;
  static Holder HolderOf(const Series& series);

  // The parts of a StoredSample that a thread's name and attributes make.
  struct Description {
    Key thread = 0;
    TraceIds ids;
  };

  // `attributes` have passed LimitAttributes.
  absl::StatusOr<Description> Describe(Transaction& transaction, Holder holder,
                                       absl::string_view thread, Labels attributes, Millis now);

 private:
  // Each has its own total, so that no flood of other attributes costs anyone an endpoint.
  enum Pool : uint32_t { kEndpoints, kRest };

  struct Place {
    uint32_t quota;
    uint32_t minute : 31;  // of its last use
    uint32_t pool : 1;
  };

  void Limit(Holder holder, Labels& attributes, Millis now);
  bool Admit(Pool pool, uint64_t quota, uint32_t limit, uint64_t item, Millis now);
  void Sweep(Millis now);

  absl::flat_hash_map<uint64_t, Place> places_;   // by a hash of the quota and the item
  absl::flat_hash_map<uint32_t, uint32_t> used_;  // by quota
  std::array<size_t, 2> totals_ = {};             // by pool
  Millis swept_ = 0;
};

}  // namespace brazier

// Shares out the memory that requests' attributes take in one window, since a program may publish
// any number of values.
//
// A pod may add more only while it holds less than is still free. So any number of greedy pods
// leave some room, and a modest one finds it. A pod gives up its ids sooner than its endpoints.
// This bounds bytes on one node. The collector bounds distinct values, over nodes and time.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "profile/profile.h"

namespace brazier {

class RequestBudget {
 public:
  static constexpr char kOtherEndpoint[] = "[other]";

  explicit RequestBudget(size_t bytes) : free_(static_cast<int64_t>(bytes)) {}

  // Adds as much of `request` as the tenant has room for, and all of `own`, which may be null.
  AttributesId Add(Profile& profile, absl::string_view tenant, const Labels& request,
                   const Labels* own);

  int64_t reduced() const { return reduced_; }  // samples that have lost something

 private:
  struct Share {
    int64_t bytes = 0;
    absl::flat_hash_set<size_t> endpoints;  // hashes of the sets that it has without ids
  };

  AttributesId Charge(Profile& profile, Share& share, Labels attributes);

  int64_t free_;
  int64_t reduced_ = 0;
  absl::flat_hash_map<std::string, Share> shares_;
};

}  // namespace brazier

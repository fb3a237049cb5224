#pragma once

#include <string>

#include "profile/labels.h"

namespace brazier {

// The label for the name that a process gives its service.
inline constexpr char kOwnServiceName[] = "service.name";

// What a process says of itself. Immutable, and shared by its samples.
struct Publication {
  Labels labels;              // for its series
  std::string note;           // why its samples lack what its threads publish; or empty
  bool has_requests = false;  // its threads may publish them

  bool operator==(const Publication&) const = default;
};

}  // namespace brazier

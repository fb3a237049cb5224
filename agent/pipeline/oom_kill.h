#pragma once

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "agent/cgroups/cgroup_path.h"

namespace brazier {

// A process that the kernel has killed for memory. Sizes are in bytes.
struct OomKill {
  absl::Time time;
  int pid = 0;
  std::string name;
  ContainerRef container;
  uint64_t resident = 0;  // anonymous and shared
  uint64_t used = 0;      // these two are of its cgroup
  uint64_t limit = 0;     // 0 for none

  // "java (PID 42) was killed with 480 MiB, at its cgroup's limit of 512 MiB"
  std::string Describe() const;
};

struct SampleInFlight;
OomKill KillOf(const SampleInFlight& sample);

}  // namespace brazier

// Decides when a container's CPU use, throttling or growth calls for a capture.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/cgroups/cpu_usage.h"
#include "agent/cgroups/strain.h"
#include "agent/daemon/options.h"

namespace brazier {

// It does no I/O. Not thread-safe.
class Triggers {
 public:
  struct Observation {
    Labels labels;
    CpuReading reading;
    std::optional<MemoryUse> memory;
  };

  explicit Triggers(const TriggerOptions& options) : options_(options) {}

  // Takes a reading of every container, once a window, and compares it with the one before. Gives
  // the capture for the container that is furthest over a threshold, if no other is under way and
  // the container is not cooling down. A restart does not end a cool-down.
  std::optional<CaptureRequest> Check(absl::Time now, const std::vector<Observation>& observations);

 private:
  const TriggerOptions options_;
  std::map<std::string, CpuReading> previous_;        // by container id
  std::map<std::string, std::vector<double>> sizes_;  // the last readings of memory, likewise
  std::map<std::string, absl::Time> cooling_until_;   // by name
  absl::Time busy_until_;
};

// With its names, so that the collector can list a capture under them.
std::string SelectorFor(const Labels& labels);

}  // namespace brazier

// What an agent always keeps of memory, and the capture that it makes of that at an OOM kill.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "agent/daemon/continuous.h"
#include "agent/daemon/memory_gauge.h"

namespace brazier {

// For one thread. The arguments must outlive it.
class MemoryWatch {
 public:
  struct Outputs {
    std::function<void(Profile)> window;
    Uplink* uplink;              // for captures and containers' use; may be null
    std::function<void()> wake;  // any thread calls it, to have Tick called at once
  };

  // What cannot be had is logged and left out. `cpu` is the continuous profile of `selection`.
  MemoryWatch(const AgentOptions& options, Scope& scope, const Selection& selection,
              Pipeline& pipeline, Continuous& cpu, Outputs outputs);

  // As Continuous::Tick.
  absl::Time Tick(absl::Time now);

 private:
  struct Kept {
    AgentOptions options;
    std::unique_ptr<Continuous> profile;  // null if it cannot be had
  };
  // The kills of one container that came together.
  struct Incident {
    OomKill largest;
    absl::Time first;
    int victims = 1;
    std::optional<MemoryUse> use;
  };

  void Keep(Kept& kept, const char* event, const Selection& selection, Pipeline& pipeline);
  void Notice(const OomKill& kill);
  bool Seal(const Incident& incident, bool last_try);

  const AgentOptions& options_;
  Scope& scope_;
  Continuous& cpu_;
  const Outputs outputs_;
  MemoryGauge gauge_;
  absl::Time next_reading_;

  std::mutex mutex_;
  std::vector<OomKill> kills_;  // not yet noticed
  std::vector<Incident> incidents_;
  std::map<std::string, absl::Time> quiet_until_;  // by container id

  bool scheduled_ = false;  // the window in hand is on time, and no look-back's
  Kept resident_, in_use_, allocated_;
};

}  // namespace brazier

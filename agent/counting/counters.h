// Counting events for a selection, as `perf stat` does.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/cgroups/selection.h"
#include "agent/events/event_kind.h"
#include "agent/events/event_list.h"
#include "base/fd.h"

namespace brazier {

struct CountedEvent {
  EventKind event;
  bool joins_previous = false;  // in a group, whose events are on the PMU together or not at all
};

absl::StatusOr<std::vector<CountedEvent>> FindCounters(const std::vector<ListedEvent>& listed);

// Summed over threads or CPUs.
struct Count {
  bool supported = false;
  uint64_t value = 0;
  uint64_t enabled = 0;  // nanoseconds for which it should have counted
  uint64_t running = 0;  // and for which it did: fewer when events take turns on the PMU

  // What `value` would be had it counted all the time. Nothing if it never got a turn.
  std::optional<double> Scaled() const;

  Count operator-(const Count& earlier) const;
};

class Counters {
 public:
  // An event that this machine lacks is left unsupported. With `from_exec`, the selection is a
  // process that is about to exec, and counting starts then.
  static absl::StatusOr<Counters> Open(std::vector<CountedEvent> events, const Selection& selection,
                                       bool from_exec);

  // As given, but with ":u" added where we may not count in the kernel.
  const std::vector<CountedEvent>& events() const { return events_; }

  // One for each event, since the start.
  std::vector<Count> Read() const;

 private:
  struct Place {
    int owner = -1;  // a thread, a cgroup's descriptor, or -1 for every task
    int cpu = -1;
    bool by_cgroup = false;
    bool inherit = false;
    bool threads_only = false;  // new processes do not inherit
    bool from_exec = false;
  };

  absl::Status OpenAt(const Place& place);
  absl::Status OpenOnCpus(const Selection& selection);
  absl::Status OpenOnThreads(const Selection& selection, bool from_exec);

  std::vector<CountedEvent> events_;
  std::vector<std::vector<UniqueFd>> counters_;  // by event
};

}  // namespace brazier

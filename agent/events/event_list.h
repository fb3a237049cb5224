// The lists that -e takes, as perf spells them.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace brazier {

struct ListedEvent {
  std::string name;             // with its group's modifiers
  bool joins_previous = false;  // in a group
};

// Parts a list such as "task-clock,{cycles,instructions}:u,cpu/event=0x3c,umask=0/". The names are
// not looked up.
absl::StatusOr<std::vector<ListedEvent>> SplitEventList(absl::string_view list);

// Replaces each pattern, such as "sched:*", with the tracepoints that match. One must.
absl::StatusOr<std::vector<ListedEvent>> ExpandPatterns(const std::vector<ListedEvent>& events);

}  // namespace brazier

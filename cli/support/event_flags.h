// -e and --filter, for every command that samples or counts.
#pragma once

#include <string>
#include <vector>

#include "agent/events/event_list.h"
#include "cli/support/flags.h"

namespace brazier {

// Calls `set` with all the events so far, at each flag. As in perf, a pattern stands for the
// tracepoints that match it, and a filter is for all the events of the -e before it.
void AddEventFlags(Flags& flags, std::function<void(const std::vector<ListedEvent>&)> set,
                   const std::string& help);

}  // namespace brazier

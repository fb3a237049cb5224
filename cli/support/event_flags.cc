#include "cli/support/event_flags.h"

#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/events/event_kind.h"

namespace brazier {

void AddEventFlags(Flags& flags, std::function<void(const std::vector<ListedEvent>&)> set,
                   const std::string& help) {
  struct Given {
    std::vector<ListedEvent> events;
    size_t last_list = 0;  // where it starts
  };
  const auto given = std::make_shared<Given>();
  const auto add_events = [given, set](const std::string& list) -> absl::Status {
    ASSIGN_OR_RETURN(std::vector<ListedEvent> events, SplitEventList(list));
    ASSIGN_OR_RETURN(events, ExpandPatterns(events));
    given->last_list = given->events.size();
    given->events.insert(given->events.end(), events.begin(), events.end());
    set(given->events);
    return absl::OkStatus();
  };
  const auto add_filter = [given, set = std::move(set)](const std::string& filter) {
    if (given->events.empty()) return absl::InvalidArgumentError("it comes after -e TRACEPOINT");
    if (filter.empty()) return absl::InvalidArgumentError("the value is empty");
    for (size_t i = given->last_list; i < given->events.size(); ++i) {
      std::string& name = given->events[i].name;
      absl::StrAppend(&name, absl::StrContains(name, kFilterMark) ? " && " : kFilterMark, "(",
                      filter, ")");
    }
    set(given->events);
    return absl::OkStatus();
  };
  flags.AddInOrder("-e,--event", "EVENT,...", add_events, help);
  flags.AddInOrder("--filter", "TEST", add_filter,
                   "Of the tracepoints before it, take the hits that pass, such as 'fd == 3'");
}

}  // namespace brazier

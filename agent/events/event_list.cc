#include "agent/events/event_list.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/events/tracefs.h"

namespace brazier {
namespace {

// Takes what comes before the next comma that is not within a group, a PMU's terms, a probe's path
// or the brackets of a function's name.
absl::string_view TakeItem(absl::string_view& list) {
  const bool probe = absl::StartsWith(list, "uprobe:") || absl::StartsWith(list, "usdt:");
  size_t end = probe ? std::min(list.find(':', list.find(':') + 1), list.size()) : 0;
  bool in_terms = false;
  for (int depth = 0; end < list.size() && (list[end] != ',' || depth > 0 || in_terms); ++end) {
    if (absl::StrContains("{<(", list[end])) ++depth;
    if (absl::StrContains("}>)", list[end]) && depth > 0) --depth;
    if (list[end] == '/' && !probe && depth == 0) in_terms = !in_terms;
  }
  const absl::string_view item = list.substr(0, end);
  list.remove_prefix(std::min(end + 1, list.size()));
  return item;
}

// A probed function's name may have these characters too.
bool IsPattern(absl::string_view name) {
  for (const char* probe : {"kprobe:", "uprobe:", "usdt:"}) {
    if (absl::StartsWith(name, probe)) return false;
  }
  return absl::StrContains(name, ':') && name.find_first_of("*?[") != name.npos;
}

}  // namespace

absl::StatusOr<std::vector<ListedEvent>> SplitEventList(absl::string_view list) {
  std::vector<ListedEvent> events;
  do {
    absl::string_view members = TakeItem(list);
    absl::string_view modifiers;
    if (absl::StartsWith(members, "{")) {
      const size_t close = members.rfind('}');
      if (close == members.npos) return absl::InvalidArgumentError("a group lacks its '}'");
      modifiers = members.substr(close + 1);
      members = members.substr(1, close - 1);
    }
    const size_t first = events.size();
    do {
      events.push_back({absl::StrCat(TakeItem(members), modifiers), events.size() > first});
    } while (!members.empty());
  } while (!list.empty());
  return events;
}

absl::StatusOr<std::vector<ListedEvent>> ExpandPatterns(const std::vector<ListedEvent>& events) {
  std::vector<ListedEvent> all;
  for (const ListedEvent& event : events) {
    const size_t before = all.size();
    if (!IsPattern(event.name)) {
      all.push_back(event);
      continue;
    }
    ASSIGN_OR_RETURN(const Tracefs tracefs, Tracefs::Open());
    for (const std::string& name : tracefs.List()) {
      if (fnmatch(event.name.c_str(), name.c_str(), 0) == 0)
        all.push_back({name, event.joins_previous});
    }
    if (all.size() == before) {
      return absl::NotFoundError(
          absl::StrCat("no tracepoint matches '", event.name, "'; see 'brazier list tracepoint'"));
    }
  }
  return all;
}

}  // namespace brazier

#include "cli/support/inputs.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/replay/file_replayer.h"
#include "base/log.h"
#include "profile/formats/perf/perf_names.h"
#include "profile/merge.h"

namespace brazier {

Inputs::Inputs(const std::string& given_event) : given_event_(given_event) {
  options.warn = [](const std::string& text) { LogWarning("%s", text); };
}

Inputs::Inputs(Flags& flags) : Inputs(std::string()) {
  const auto set_event = [this](const std::string& name) {
    given_event_ = name;
    event = PerfEventName(name);
    return absl::OkStatus();
  };
  flags.AddParsed("-e,--event,--event-filter", "EVENT", set_event,
                  "The event or pprof sample type to take (default: the first)");
  flags.Add("--symfs", "DIR", &symfs_, "Look for a perf.data's programs and libraries under DIR");
  filters.Declare(flags);
}

absl::StatusOr<Profile> Inputs::Read(const std::vector<std::string>& paths) {
  if (paths.empty() && isatty(STDIN_FILENO)) {
    return absl::InvalidArgumentError("nothing to read; name a file, or pipe a profile in");
  }
  const auto read = [this](const std::string& path) {
    const std::unique_ptr<FileReplayer> replayer = FileReplayer::Create(symfs_);
    ReadOptions with_names = options;
    with_names.replayer = replayer.get();
    absl::StatusOr<Profile> profile = ReadProfileFile(path, with_names);
    if (const std::string missing = replayer->Missing(); !missing.empty())
      LogWarning("%s", missing);
    return profile;
  };
  ASSIGN_OR_RETURN(Profile profile, read(paths.empty() ? "-" : paths[0]));
  for (size_t i = 1; i < paths.size(); ++i) {
    ASSIGN_OR_RETURN(const Profile next, read(paths[i]));
    Merge(next, profile);
  }
  filters.Apply(profile);
  // Our own files keep cycles:u apart from cycles:k, while perf's are read without modifiers.
  const bool as_given = std::ranges::count(Events(profile), given_event_) > 0;
  event = as_given ? given_event_ : PerfEventName(given_event_);
  return profile;
}

absl::Status Inputs::CheckEvent(const Profile& profile) const {
  const std::vector<std::string> events = Events(profile);
  if (!event.empty()) {
    if (profile.samples.empty() || std::ranges::count(events, event) > 0) return absl::OkStatus();
    return absl::NotFoundError(absl::StrCat(
        "there are no samples of '", event, "'; ",
        events.empty() ? "the input names no event" : "there are " + absl::StrJoin(events, ", ")));
  }
  if (events.size() > 1 && events != std::vector<std::string>{kEventAfter, kEventBefore}) {
    LogWarning("taking only %s and leaving out %s; choose with --event-filter", events[0],
               absl::StrJoin(events.begin() + 1, events.end(), ", "));
  }
  return absl::OkStatus();
}

Arguments SpellOutFlags(Arguments arguments, absl::string_view names) {
  const std::vector<std::string> known = absl::StrSplit(
      absl::StrCat(names, " help event= event-filter= symfs= output= format= group-by="), ' ');
  for (auto word = arguments.begin(); word != arguments.end() && *word != "--"; ++word) {
    absl::string_view flag = *word;
    if (flag.size() <= 2 || !absl::ConsumePrefix(&flag, "-")) continue;
    absl::ConsumePrefix(&flag, "-");
    const size_t equals = std::min(flag.find('='), flag.size());
    const std::string given = absl::AsciiStrToLower(flag.substr(0, equals));
    std::vector<absl::string_view> matches;
    for (const absl::string_view name : known) {
      if (absl::StripSuffix(name, "=") == given) {
        matches = {name};
        break;
      }
      if (absl::StartsWith(name, given)) matches.push_back(name);
    }
    // "event" and "event-filter" are one flag.
    if (matches.empty() || (matches.size() > 1 && matches[0] != "event=")) continue;
    const bool takes_value = absl::ConsumeSuffix(&matches[0], "=");
    const bool value_follows = takes_value && equals == flag.size();
    const bool empty_value = takes_value && flag.substr(equals) == "=";
    *word = absl::StrCat("--", matches[0], empty_value ? "" : flag.substr(equals));
    // CLI11 would take the next word as the value of "--title=".
    if (empty_value) word = arguments.insert(word + 1, "");
    if (value_follows && word + 1 != arguments.end()) ++word;
  }
  return arguments;
}

}  // namespace brazier

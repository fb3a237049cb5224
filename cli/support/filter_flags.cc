#include "cli/support/filter_flags.h"

#include "base/log.h"
#include "profile/normalize.h"
#include "profile/waits.h"

namespace brazier {

void FilterFlags::Declare(Flags& flags) {
  const auto into = [this](const std::string& name) {
    return [this, name](const std::string& text) -> absl::Status {
      given_[name] = text;
      return filter.Set(name, text);
    };
  };
  flags.AddParsed("--frames", "all|language|own", into("frames"),
                  "language leaves out a runtime's plumbing, and own its libraries too");
  for (const auto& [name, help] :
       {std::pair("own", "Take such functions, files or modules for the program's own"),
        {"library", "Take such functions, files or modules for a library's"},
        {"focus", "Keep the stacks that have such a frame"},
        {"ignore", "Drop the stacks that have such a frame"},
        {"hide", "Remove such frames, and charge their callers"}}) {
    flags.AddJoined(std::string("--") + name, "REGEX", "|", into(name), help);
  }
  flags.Add("--no-idle", &filter.no_idle, "Of off-cpu and wall, leave out the waits for work");
}

void FilterFlags::DropStacks(Profile& profile) const {
  const bool had_any = !profile.samples.empty();
  ApplyFilter({.focus = filter.focus, .ignore = filter.ignore}, profile);
  if (had_any && profile.samples.empty()) LogWarning("no stack passes --focus and --ignore");
}

void FilterFlags::Apply(Profile& profile) const {
  DropStacks(profile);
  if (filter.no_idle) DropIdle(profile);
  DropFrames(filter, profile);
  if (const std::string text = DescribeFilter(given_); !text.empty())
    AddClause(profile.notes[kFiltersNote], text);
}

Filter FilterFlags::ForReading() const {
  Filter shown = filter;
  if (!given_.contains("frames")) shown.frames = Frames::kLanguage;
  return shown;
}

std::map<std::string, std::string> FilterFlags::Parameters() const {
  std::map<std::string, std::string> parameters = given_;
  if (filter.no_idle) parameters["idle"] = "hide";
  return parameters;
}

}  // namespace brazier

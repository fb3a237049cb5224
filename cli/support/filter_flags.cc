#include "cli/support/filter_flags.h"

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "profile/attributes.h"
#include "profile/normalize.h"
#include "profile/waits.h"

namespace brazier {
namespace {

// `first` is a selector, and `second` the text of another.
absl::StatusOr<Selector> Both(const Selector& first, const std::string& second) {
  ASSIGN_OR_RETURN(const Selector parsed, Selector::Parse(second));
  if (first.matchers().empty()) return parsed;
  const std::string head = first.ToString();
  return Selector::Parse(
      absl::StrCat(head.substr(0, head.size() - 1), ",", parsed.ToString().substr(1)));
}

}  // namespace

void FilterFlags::Declare(Flags& flags, Scope scope) {
  const auto into = [this](const std::string& name) {
    return [this, name](const std::string& text) -> absl::Status {
      given_[name] = text;
      return filter.Set(name, text);
    };
  };
  const auto add_pattern = [&](const char* name, const char* help) {
    flags.AddJoined(std::string("--") + name, "REGEX", "|", into(name), help);
  };
  add_pattern("own", "Take such functions, files or modules for the program's own");
  add_pattern("library", "Take such functions, files or modules for a library's");
  if (scope == kOnlyRules) return;
  flags.AddParsed("--frames", "all|language|own", into("frames"),
                  "language leaves out a runtime's plumbing, and own its libraries too");
  add_pattern("focus", "Keep the stacks that have such a frame");
  add_pattern("ignore", "Drop the stacks that have such a frame");
  add_pattern("hide", "Remove such frames, and charge their callers");
  const auto where = [this](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(where_, Both(where_, text));
    return absl::OkStatus();
  };
  flags.AddParsed("--where", "SELECTOR", where,
                  "Keep the samples with such labels and attributes, as 'endpoint=\"/pay\"'");
  flags.Add("--no-idle", &filter.no_idle, "Of off-cpu and wall, leave out the waits for work");
}

void FilterFlags::Select(Profile& profile) const { KeepMatching(where_, profile); }

void FilterFlags::DropStacks(Profile& profile) const {
  const bool was_empty = profile.samples.empty();
  Select(profile);
  if (!was_empty && profile.samples.empty()) LogWarning("no sample matches --where");
  const bool had_any = !profile.samples.empty();
  ApplyFilter({.focus = filter.focus, .ignore = filter.ignore}, profile);
  if (had_any && profile.samples.empty()) LogWarning("no stack passes --focus and --ignore");
}

void FilterFlags::Apply(Profile& profile) const {
  DropStacks(profile);
  if (filter.no_idle) DropIdle(profile);
  DropFrames(filter, profile);
  if (!where_.matchers().empty())
    AddClause(profile.notes[kFiltersNote], "only " + where_.ToString());
  if (const std::string text = DescribeFilter(given_); !text.empty())
    AddClause(profile.notes[kFiltersNote], text);
}

Filter FilterFlags::ForReading() const {
  Filter shown = filter;
  if (!given_.contains("frames")) shown.frames = Frames::kLanguage;
  return shown;
}

absl::StatusOr<std::map<std::string, std::string>> FilterFlags::Parameters(
    const std::string& selector) const {
  ASSIGN_OR_RETURN(const Selector both, Both(where_, selector));
  std::map<std::string, std::string> parameters = given_;
  parameters["query"] = where_.matchers().empty() ? selector : both.ToString();
  if (filter.no_idle) parameters["idle"] = "hide";
  return parameters;
}

}  // namespace brazier

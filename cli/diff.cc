#include <unistd.h>

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/log.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/support/collector_client.h"
#include "cli/support/flame_flags.h"
#include "cli/support/inputs.h"
#include "cli/support/outputs.h"
#include "profile/fold_diff.h"
#include "profile/formats/folded.h"
#include "profile/sums.h"
#include "profile/views/growth.h"

namespace brazier {
namespace {

absl::Status ParsePoints(absl::string_view text, std::optional<double>& points) {
  double value = 0;
  if (!absl::SimpleAtod(absl::StripSuffix(text, "%"), &value) || !(value >= 0 && value <= 100)) {
    return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not a share such as 5%"));
  }
  points = value;
  return absl::OkStatus();
}

// "SELECTOR@FROM..UNTIL", or just the selector for the collector's default range.
absl::StatusOr<Profile> Fetch(const std::string& side, const Inputs& inputs,
                              const CollectorClient& client) {
  const size_t at = side.find('@', side.rfind('}'));
  ASSIGN_OR_RETURN(CollectorClient::Parameters parameters,
                   inputs.filters.Parameters(side.substr(0, at)));
  parameters.insert({{"event", inputs.event}, {"format", "pprof"}});
  if (at != side.npos) {
    const size_t dots = side.find("..", at);
    if (dots == side.npos) return absl::InvalidArgumentError("a range is @FROM..UNTIL");
    parameters["from"] = side.substr(at + 1, dots - at - 1);
    parameters["until"] = side.substr(dots + 2);
  }
  ASSIGN_OR_RETURN(const std::string body, client.Get("/api/v1/profile", parameters));
  return ReadProfile(body);
}

absl::StatusOr<Profile> ReadSide(const std::string& side, Inputs& inputs,
                                 const CollectorClient& client) {
  if (absl::StrContains(side, '{') && access(side.c_str(), F_OK) != 0) {
    absl::StatusOr<Profile> profile = Fetch(side, inputs, client);
    RETURN_IF_ERROR(Annotate(profile.status(), side));
    return profile;
  }
  ASSIGN_OR_RETURN(Profile profile, inputs.Read({side}));
  RETURN_IF_ERROR(Annotate(inputs.CheckEvent(profile), side));
  KeepEvent(profile, inputs.event);
  return profile;
}

// Folded text names no event, and a stored profile has its own name for the timer.
absl::Status CheckSameEvent(const Profile& before, const Profile& after) {
  const auto event_of = [](const Profile& profile) -> std::string {
    const std::vector<std::string> events = Events(profile);
    if (events.empty() || events[0] == "samples") return "";
    const std::string event = events[0].substr(0, events[0].rfind(':'));
    const bool on_cpu = event == "cpu-clock" || event == "task-clock" || event == "cycles";
    return on_cpu ? "cpu" : events[0];
  };
  const std::string first = event_of(before), second = event_of(after);
  if (first.empty() || second.empty() || first == second) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("one side has ", Printable(first),
                                                 " and the other ", Printable(second),
                                                 "; choose one event with -e"));
}

int Gate(const Profile& before, const Profile& after, double points, const Filter& filter,
         bool json) {
  // A pipeline must not pass because it measured nothing.
  if (before.samples.empty() || after.samples.empty()) {
    return Finish(absl::FailedPreconditionError("cannot compare shares: a side has no samples"));
  }
  const std::vector<Growth> grown = GrownFunctions(before, after, points, filter);
  const absl::Status status = Print(json ? GrowthJson(grown, points) : GrowthText(grown, points));
  return status.ok() && !grown.empty() ? kExitGateTripped : Finish(status);
}

}  // namespace

int RunDiff(const Arguments& arguments) {
  Flags flags("diff",
              "Prints each stack with its count before and after, or with -o FILE.svg draws the "
              "change. Reads any profile, and writes only those two formats.");
  std::vector<std::string> sides;
  DiffOptions options;
  bool normalize = false, json = false;
  std::optional<double> points;
  flags.Positional("PROFILE", &sides, "BEFORE, then AFTER: files, or SELECTOR@FROM..UNTIL");
  flags.Add("-n,--normalize", &normalize, "Scale BEFORE to AFTER's total; a drawing always does");
  flags.Add("-s,--strip-hex", &options.strip_hex, "Replace hex addresses with 0x...");
  flags.AddParsed(
      "--fail-above", "N%", [&](const std::string& text) { return ParsePoints(text, points); },
      "List the functions whose share grew by over N points; exit with 3 if any did");
  flags.Add("--json", &json, "List them as JSON");
  Inputs inputs(flags);
  const Format* folded = *FormatNamed("folded");
  const Format* svg = *FormatNamed("svg");
  Outputs outputs(flags, folded);
  FlameFlags flame(flags);
  const CollectorClient client(flags);
  const std::string names =
      absl::StrCat(FlameFlags::kNames, " normalize strip-hex fail-above= json url= token-file=");
  if (const auto status = flags.Parse(SpellOutFlags(arguments, names))) return *status;
  if (sides.size() != 2) return UsageError("give two profiles: brazier diff BEFORE AFTER");
  if (json && !points) return UsageError("--json is for the list of --fail-above");
  if (flame.chart()) return UsageError("a difference has no order of time for --flamechart");
  if (const absl::Status status = flame.Check(); !status.ok()) return UsageError(status.message());
  if (const auto status = outputs.Check()) return *status;
  if (std::ranges::any_of(outputs.formats(),
                          [&](const Format* f) { return f != folded && f != svg; })) {
    return UsageError("a difference is written as .folded or .svg");
  }
  const bool writes = !points || flags.Given("--output") || flags.Given("--format");
  if (points && writes && outputs.uses_stdout()) {
    return UsageError("--fail-above prints to standard output; give -o a file");
  }

  inputs.options.keep_times = false;
  inputs.options.keep_addresses = false;
  const absl::StatusOr<Profile> before = ReadSide(sides[0], inputs, client);
  if (!before.ok()) return Finish(before.status());
  const absl::StatusOr<Profile> after = ReadSide(sides[1], inputs, client);
  if (!after.ok()) return Finish(after.status());
  if (const absl::Status status = CheckSameEvent(*before, *after); !status.ok()) {
    if (points) return Finish(status);
    LogWarning("%s", status.message());
  }

  options.fold.group_by = outputs.options.group_by;
  const auto make = [&](const Format& format, const PieceSink& sink) {
    const bool drawn = &format == svg;
    FoldedStacks stacks =
        DiffStacks(*before, *after,
                   {drawn ? flame.ForDrawing(options.fold) : options.fold, options.strip_hex});
    if (normalize || drawn) NormalizeDiff(stacks, /*exact=*/drawn);
    if (!drawn) return StreamFolded(stacks, sink);
    return flame.Draw(
        sink, stacks,
        {absl::StrCat("Change in share from ", BaseName(sides[0]), " to ", BaseName(sides[1]))});
  };
  if (const absl::Status status = writes ? outputs.Write(make) : absl::OkStatus(); !status.ok()) {
    return Finish(status);
  }
  return points ? Gate(*before, *after, *points, inputs.filters.filter, json) : kExitDone;
}

}  // namespace brazier

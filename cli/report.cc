#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/support/inputs.h"
#include "cli/tui/report_screen.h"
#include "profile/views/summary.h"

namespace brazier {
namespace {

using Direction = Report::Direction;

constexpr size_t kPieceBytes = 64 << 10;

struct GraphFlags {
  bool shown = false;
  std::optional<Direction> direction;
  double min_percent = 0.5;
};

// perf's "graph,0.5,caller", where "caller" puts callers first and so shows callees.
absl::Status ParseCallGraph(absl::string_view text, GraphFlags& graph) {
  graph.shown = true;
  for (const absl::string_view part : absl::StrSplit(text, ',')) {
    if (part == "none") {
      graph.shown = false;
    } else if (part == "caller" || part == "callee") {
      graph.direction = part == "caller" ? Direction::kCallees : Direction::kCallers;
    } else if (part != "graph" && !absl::SimpleAtod(part, &graph.min_percent)) {
      return absl::InvalidArgumentError(
          absl::StrCat("'", part, "' is none of graph, none, caller, callee, or a percentage"));
    }
  }
  return absl::OkStatus();
}

// As in perf, -g may have a value or not.
Arguments SpellOutCallGraph(Arguments words) {
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    GraphFlags graph;
    if (words[i] == "-g" && ParseCallGraph(words[i + 1], graph).ok()) words[i] = "--call-graph";
  }
  return words;
}

absl::Status PrintPlainly(const Profile& profile, const ReportScreen::Settings& settings,
                          const GraphFlags& graph, double percent_limit) {
  const Report report(profile, settings.report);
  const ReportTable table(report, settings.show_samples);
  const bool children = settings.report.children;
  std::string text = absl::StrCat(
      "# Total Lost Samples: ", Summarize(profile, 0).lost, "\n#\n# Samples: ", report.samples(),
      report.event().empty() ? "" : absl::StrCat(" of event '", Printable(report.event()), "'"),
      "\n# Event count (approx.): ", report.weight(), "\n#\n#", table.Heading().substr(1), "\n#\n");
  const auto add_line = [&text](absl::string_view line) {
    absl::StrAppend(&text, line, "\n");
    return text.size() < kPieceBytes ? absl::OkStatus() : Print(std::exchange(text, std::string()));
  };
  for (size_t i = 0; i < report.rows().size(); ++i) {
    const ReportRow& row = report.rows()[i];
    const double percent = report.Percent(children ? row.total : row.self);
    if (percent < percent_limit) break;
    RETURN_IF_ERROR(add_line(table.Row(row)));
    if (!graph.shown || percent < graph.min_percent) continue;
    const Direction direction =
        graph.direction.value_or(children ? Direction::kCallees : Direction::kCallers);
    for (const CallLine& call : report.Calls(i, direction, graph.min_percent)) {
      RETURN_IF_ERROR(add_line(table.Call(call)));
    }
    text += "\n";
  }
  return Print(text);
}

}  // namespace

int RunReport(const Arguments& arguments) {
  Flags flags("report",
              "Shows where a profile's samples fell, as perf report does. Reads any profile.");
  std::vector<std::string> files;
  ReportScreen::Settings settings;
  GraphFlags graph;
  bool stdio = false, no_children = false;
  double percent_limit = 0;
  flags.Positional("FILE", &files, "Profiles to merge (default brazier.data)");
  flags.Add("-i,--input", "FILE", &files, "The same");
  Inputs inputs(flags);
  const auto sort = [&](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(settings.report.keys, ParseSortKeys(text));
    return absl::OkStatus();
  };
  flags.AddJoined(
      "-s,--sort", "KEYS", ",", sort,
      "The columns: any of container,comm,pid,dso,symbol,srcline (default comm,dso,symbol)");
  flags.Add("-n,--show-nr-samples", &settings.show_samples, "Show the number of samples");
  flags.Add("--children", &settings.report.children,
            "Rank by the time in a function and all it calls");
  flags.Add("--no-children", &no_children, "Rank by its own time, which is the default");
  flags.Add("-g", &graph.shown, "Show callers under each row, or callees with --children");
  flags.AddJoined(
      "--call-graph", "HOW", ",",
      [&](const std::string& text) { return ParseCallGraph(text, graph); },
      "As perf's: none, callee (who called), caller (what it called), a least percentage");
  flags.Add("--percent-limit", "N", &percent_limit, "Leave out rows below N percent");
  flags.Add("--stdio", &stdio, "Print plain text even on a terminal");
  if (const auto status = flags.Parse(SpellOutCallGraph(arguments))) return *status;
  if (files.empty()) files = {"brazier.data"};
  if (no_children) settings.report.children = false;
  settings.show_calls = graph.shown;

  inputs.options.keep_times = false;
  inputs.options.keep_addresses = false;
  // The screen has a key for the others.
  settings.filter = {.frames = std::exchange(inputs.filters.filter.frames, Frames::kAll),
                     .rules = inputs.filters.filter.rules};
  absl::StatusOr<Profile> profile = inputs.Read(files);
  if (!profile.ok()) return Finish(profile.status());
  if (const absl::Status status = inputs.CheckEvent(*profile); !status.ok()) return Finish(status);
  settings.report.event = inputs.event;
  settings.events = Events(*profile);
  if (const std::unique_ptr<ReportScreen> screen = stdio ? nullptr : ReportScreen::Open(settings)) {
    screen->Show(*std::move(profile), [&](const Profile&, const std::string&) { return files[0]; });
    screen->Interact(absl::InfiniteDuration());
    return kExitDone;
  }
  ApplyFilter(settings.filter, *profile);
  return Finish(PrintPlainly(*profile, settings, graph, percent_limit));
}

}  // namespace brazier

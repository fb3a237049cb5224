#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/support/recording_input.h"
#include "cli/tui/report_screen.h"
#include "profile/views/summary.h"

namespace brazier {
namespace {

using Direction = Report::Direction;

constexpr size_t kPieceBytes = 64 << 10;

struct GraphFlags {
  bool shown = false;
  bool folded = false;
  std::optional<Direction> direction;
  double min_percent = 0.5;
  std::string value = "percent";  // of a folded stack; or "period" or "count"
};

// perf's "graph,0.5,caller", where "caller" puts callers first and so shows callees.
absl::Status ParseCallGraph(absl::string_view text, GraphFlags& graph) {
  graph.shown = true;
  bool has_number = false;
  for (const absl::string_view part : absl::StrSplit(text, ',')) {
    if (part == "none") {
      graph.shown = false;
    } else if (part == "caller" || part == "callee") {
      graph.direction = part == "caller" ? Direction::kCallees : Direction::kCallers;
    } else if (part == "graph" || part == "folded") {
      graph.folded = part == "folded";
    } else if (part == "percent" || part == "period" || part == "count") {
      graph.value = std::string(part);
    } else if (part != "function" && (has_number || !absl::SimpleAtod(part, &graph.min_percent))) {
      return absl::InvalidArgumentError(absl::StrCat(
          "'", part, "' is none of graph, folded, none, caller, callee, percent, period, count, ",
          "or one percentage"));
    } else {
      has_number |= part != "function";
    }
  }
  if (graph.value != "percent" && !graph.folded)
    return absl::InvalidArgumentError("a graph has percentages; " + graph.value + " is for folded");
  return absl::OkStatus();
}

// As in perf, -g may have a value or not.
Arguments SpellOutCallGraph(Arguments words) {
  const auto is_value = [](absl::string_view word) {
    const absl::string_view first = word.substr(0, word.find(','));
    GraphFlags graph;
    return first == "flat" || first == "fractal" || ParseCallGraph(first, graph).ok();
  };
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "-g" && i + 1 < words.size() && is_value(words[i + 1]))
      words[i] = "--call-graph";
    if (words[i].starts_with("-g") && is_value(words[i].substr(2)))
      words[i].replace(0, 2, "--call-graph=");
  }
  return words;
}

std::string FoldedLine(const Report& report, const Report::Chain& chain, const std::string& value) {
  if (value == "percent")
    return absl::StrFormat("%.2f%% %s", report.Percent(chain.weight), chain.names);
  return absl::StrCat(value == "count" ? chain.samples : chain.weight, " ", chain.names);
}

// As in perf, a column that can have only one value is left out.
void DropFixedColumns(ReportOptions& options) {
  for (const auto& [key, values] : {std::pair(SortKey::kComm, &options.only.comms),
                                    {SortKey::kDso, &options.only.dsos},
                                    {SortKey::kSymbol, &options.only.symbols}}) {
    const auto is_other = [key = key](SortKey other) { return other != key; };
    if (values->size() == 1 && std::ranges::any_of(options.keys, is_other))
      std::erase(options.keys, key);
  }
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
  if (!LogEnabled(LogLevel::kInfo)) text.clear();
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
    if (graph.folded) {
      for (const Report::Chain& chain : report.Chains(i, direction)) {
        if (report.Percent(chain.weight) < graph.min_percent) break;
        RETURN_IF_ERROR(add_line(FoldedLine(report, chain, graph.value)));
      }
      continue;
    }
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
  ReportScreen::Settings settings;
  GraphFlags graph;
  bool stdio = false, no_children = false, quiet = false;
  double percent_limit = 0;
  RecordingInput input(flags);
  Inputs& inputs = input.inputs;
  const auto sort = [&](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(settings.report.keys, ParseSortKeys(text));
    return absl::OkStatus();
  };
  flags.AddJoined(
      "-s,--sort", "KEYS", ",", sort,
      "The columns: any of container,comm,pid,dso,symbol,srcline,endpoint,trace_id,span_id "
      "(default comm,dso,symbol)");
  flags.Add("-n,--show-nr-samples", &settings.show_samples, "Show the number of samples");
  flags.Add("--children", &settings.report.children,
            "Rank by the time in a function and all it calls");
  flags.Add("--no-children", &no_children, "Rank by its own time, which is the default");
  flags.Add("-g", &graph.shown, "Show callers under each row, or callees with --children");
  flags.AddJoined(
      "--call-graph", "HOW", ",",
      [&](const std::string& text) { return ParseCallGraph(text, graph); },
      "As perf's: graph, folded or none; callee (who called) or caller; a least percentage; count");
  flags.Add("--percent-limit", "N", &percent_limit, "Leave out rows below N percent");
  flags.Add("--stdio", &stdio, "Print plain text even on a terminal");
  flags.Add("-q,--quiet", &quiet, "Print no heading and no warnings");
  if (const auto status = flags.Parse(SpellOutCallGraph(arguments))) return *status;
  if (quiet) SetLogLevel(LogLevel::kError);
  if (graph.folded) stdio = true;
  settings.report.only = input.choice;
  DropFixedColumns(settings.report);
  if (no_children) settings.report.children = false;
  settings.show_calls = graph.shown;

  inputs.options.keep_times = false;
  inputs.options.keep_addresses = false;
  // The screen has a key for the others.
  settings.filter = {.frames = std::exchange(inputs.filters.filter.frames, Frames::kAll),
                     .rules = inputs.filters.filter.rules};
  absl::StatusOr<Profile> profile = input.Read();
  if (!profile.ok()) return Finish(profile.status());
  if (const absl::Status status = inputs.CheckEvent(*profile); !status.ok()) return Finish(status);
  settings.report.event = inputs.event;
  settings.events = Events(*profile);
  if (const std::unique_ptr<ReportScreen> screen = stdio ? nullptr : ReportScreen::Open(settings)) {
    screen->Show(*std::move(profile),
                 [&](const Profile&, const std::string&) { return input.files[0]; });
    screen->Interact(absl::InfiniteDuration());
    return kExitDone;
  }
  ApplyFilter(settings.filter, *profile);
  return Finish(PrintPlainly(*profile, settings, graph, percent_limit));
}

}  // namespace brazier

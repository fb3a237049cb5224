#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/support/collector_client.h"
#include "cli/support/filter_flags.h"
#include "collector/query/times.h"
#include "profile/formats/formats.h"

namespace brazier {
namespace {

struct Output {
  std::string path;
  const Format* format;
};

absl::StatusOr<std::vector<Output>> ChooseOutputs(std::vector<std::string> paths,
                                                  const std::string& format) {
  if (paths.empty()) paths = {"-"};
  std::vector<Output> outputs;
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(const Format* chosen, !format.empty() ? FormatNamed(format)
                                           : path == "-"   ? FormatNamed("folded")
                                                           : FormatOfPath(path));
    outputs.push_back({path, chosen});
  }
  return outputs;
}

// A piece may end within a character, which matters to a terminal.
absl::Status PrintAll(const PieceWriter& write) {
  if (isatty(STDOUT_FILENO) == 0) return write(Print);
  ASSIGN_OR_RETURN(const std::string text, Gathered(write));
  return Print(text);
}

// The collector writes the format, so that a long range need not come as single samples.
absl::Status Fetch(const CollectorClient& client, CollectorClient::Parameters parameters,
                   const std::vector<Output>& outputs) {
  for (const Output& output : outputs) {
    if (output.path != "-") RETURN_IF_ERROR(CheckWritable(output.path));
  }
  for (const Output& output : outputs) {
    parameters["format"] = output.format->name;
    bool empty = true;
    const PieceWriter fetch = [&](const PieceSink& sink) {
      return client.Stream("/api/v1/profile", parameters, [&](absl::string_view piece) {
        empty &= piece.empty();
        return sink(piece);
      });
    };
    RETURN_IF_ERROR(output.path == "-" ? PrintAll(fetch) : WriteFile(output.path, fetch));
    if (empty) LogWarning("no samples match; check the selector, --from and --event");
    if (output.path != "-") LogInfo("wrote %s", output.path);
  }
  return absl::OkStatus();
}

}  // namespace

int RunQuery(const Arguments& arguments) {
  CollectorClient::Parameters parameters;
  std::vector<std::string> selectors, paths;
  std::string format;
  Flags flags("query", "Fetches a merged profile from a collector.");
  flags.Positional("SELECTOR", &selectors, "Such as '{namespace=\"shop\",pod=~\"cart-.*\"}'");
  flags.Add("--from", "TIME", &parameters["from"],
            "now-15m (the default), Unix seconds or RFC 3339");
  flags.Add("--until", "TIME", &parameters["until"], "The default is now");
  flags.Add("-e,--event", "EVENT", &parameters["event"], "The default is cpu");
  flags.Add("--capture", "ID", &parameters["capture"],
            "Read a capture, not the continuous profile");
  const auto into = [&parameters](const char* name) {
    return [&parameters, name](const std::string& text) {
      parameters[name] = text;
      return absl::OkStatus();
    };
  };
  FilterFlags filters;
  filters.Declare(flags);
  flags.AddJoined("--thread", "REGEX", "|", into("thread"), "Keep the threads of such a name");
  flags.AddJoined("--group-by", "KEYS", ",", into("group_by"),
                  "Root frames: labels, attributes, thread (the default) or none");
  flags.Add("-o,--output", "FILE", &paths,
            "The extension picks the format; the default is folded stacks on -");
  flags.Add("--format", "FORMAT", &format,
            "svg, html, folded, pprof, speedscope, firefox, perf-script or data");
  const CollectorClient client(flags);
  if (const auto status = flags.Parse(arguments)) return *status;

  if (selectors.size() > 1 || (selectors.empty() && parameters["capture"].empty())) {
    return UsageError(
        "give one selector, in quotes, such as '{pod=\"cart-0\"}'; '{}' is everything");
  }
  const auto filtering = filters.Parameters(selectors.empty() ? "" : selectors.front());
  const absl::StatusOr<std::vector<Output>> outputs = ChooseOutputs(paths, format);
  absl::Status usage = outputs.status();
  usage.Update(filtering.status());
  for (const char* end : {"from", "until"}) {
    if (!parameters[end].empty()) usage.Update(ParseTime(parameters[end], 0).status());
  }
  if (!usage.ok()) return UsageError(usage.message());
  parameters.insert(filtering->begin(), filtering->end());
  return Finish(Fetch(client, parameters, *outputs));
}

}  // namespace brazier

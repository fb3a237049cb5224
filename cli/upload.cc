#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/support/collector_client.h"
#include "cli/support/debug_upload.h"
#include "cli/support/inputs.h"
#include "collector/ingest/uploads.h"
#include "profile/formats/data.h"
#include "profile/merge.h"
#include "profile/quality.h"
#include "profile/selector.h"

namespace brazier {
namespace {

// The file is read here and sent in our own format, which is far smaller than text and carries any
// label value unharmed.
absl::Status UploadFile(const CollectorClient& client, Inputs& inputs, const std::string& path,
                        const Labels& labels, CollectorClient::Parameters parameters) {
  ASSIGN_OR_RETURN(Profile profile, inputs.Read({path}));
  // -e names the event of a file that does not say, and picks among those of a file that does.
  if (!inputs.event.empty() && !Events(profile).empty()) {
    RETURN_IF_ERROR(inputs.CheckEvent(profile));
    std::erase_if(profile.samples, [&](const Sample& sample) {
      return profile.series(sample.series).event != inputs.event;
    });
  }
  EditSeries(profile, [&](Series& series) {
    for (const auto& [name, value] : labels) series.labels[name] = value;
  });
  std::string service = LabelValue(labels, "service_name");
  if (service.empty())
    service =
        path == "-" ? "upload" : std::string(BaseName(path).substr(0, BaseName(path).find('.', 1)));
  parameters["name"] = service;
  parameters["event"] = inputs.event;
  RETURN_IF_ERROR(client.Post("/ingest", parameters, WriteData(profile)).status());
  LogInfo("stored %s samples as %s", FormatCount(QualityOf(profile).samples),
          Selector::Of({{"service_name", service}}).ToString());
  return absl::OkStatus();
}

}  // namespace

int RunUpload(const Arguments& arguments) {
  std::vector<std::string> paths;
  Labels labels;
  CollectorClient::Parameters parameters;
  Flags flags("upload",
              "Adds a profile, in any format that Brazier reads, to a collector; or gives it debug "
              "files, with which agents name stripped programs.");
  flags.Positional("FILE", &paths, "The profile, or - for standard input");
  bool debug = false;
  std::string name_space;
  flags.Add("--debug", &debug, "The files are ELF files with symbols, or portable PDBs");
  flags.Add("-n,--namespace", "NS", &name_space, "They serve only this Kubernetes namespace");
  flags.AddRepeated(
      "--label", "K=V",
      [&](const std::string& label) {
        const size_t equals = label.find('=');
        if (equals == label.npos || !IsLabelName(label.substr(0, equals))) {
          return absl::InvalidArgumentError("'" + label + "' is not NAME=VALUE");
        }
        labels[label.substr(0, equals)] = label.substr(equals + 1);
        return absl::OkStatus();
      },
      "Adds a label; service_name defaults to the file's name");
  flags.Add("--from", "TIME", &parameters["from"],
            "When it began; the default is the file's own time, or now");
  flags.Add("--until", "TIME", &parameters["until"], "When it ended, for a file that covers hours");
  flags.AddParsed(
      "--unit", "UNIT",
      [&](const std::string& unit) {
        parameters["units"] = unit;
        if (std::ranges::count(kUploadUnits, unit) > 0) return absl::OkStatus();
        return absl::InvalidArgumentError("give one of " + absl::StrJoin(kUploadUnits, ", "));
      },
      "What a folded file's numbers are: samples (the default), cycles, bytes, nanoseconds...");
  Inputs inputs(flags);
  flags.Add("-F,--freq", "HZ", &parameters["sampleRate"],
            "The rate of folded CPU samples; the default is 100");
  const CollectorClient client(flags);
  if (const auto status = flags.Parse(arguments)) return *status;
  if (debug) {
    for (const char* flag : {"--label", "--from", "--until", "--unit", "--freq"}) {
      if (flags.Given(flag)) return UsageError(absl::StrCat(flag, " is not for debug files"));
    }
    if (paths.empty()) return UsageError("give the debug files to upload");
    if (flags.Given("--namespace") && name_space.empty()) return UsageError("--namespace is empty");
    int status = kExitDone;
    for (const std::string& path : paths)
      status = std::max(status, Finish(UploadDebugFile(client, path, name_space)));
    return status;
  }
  if (flags.Given("--namespace"))
    return UsageError("--namespace is for --debug; give --label namespace=NS");
  if (paths.size() != 1) return UsageError("give one file to upload");
  return Finish(UploadFile(client, inputs, paths.front(), labels, parameters));
}

}  // namespace brazier

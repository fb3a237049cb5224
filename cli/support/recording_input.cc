#include "cli/support/recording_input.h"

#include <unistd.h>

#include "absl/strings/str_split.h"

namespace brazier {

RecordingInput::RecordingInput(Flags& flags) : inputs(flags) {
  flags.Positional("FILE", &files, "Profiles to merge (default brazier.data, or else perf.data)");
  flags.Add("-i,--input", "FILE", &files, "The same");
  const auto add_list = [&](const char* names, const char* value, std::vector<std::string>& list,
                            const char* help) {
    const auto parse = [&list](const std::string& text) {
      if (text.empty()) return absl::InvalidArgumentError("the value is empty");
      list = absl::StrSplit(text, ',');
      return absl::OkStatus();
    };
    flags.AddJoined(names, value, ",", parse, help);
  };
  add_list("-c,--comms", "NAME,...", choice.comms, "Only the threads of these names");
  add_list("--pid", "PID,...", choice.pids, "Only these processes");
  add_list("--tid", "TID,...", choice.tids, "Only these threads");
  add_list("-d,--dsos", "NAME,...", choice.dsos, "Only what fell in these programs or libraries");
  add_list("-S,--symbols", "NAME,...", choice.symbols, "Only what fell in these functions");
  const auto parse_times = [this](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(times_, TimeRanges::Parse(text));
    return absl::OkStatus();
  };
  flags.AddJoined("--time", "RANGES", " ", parse_times,
                  "Only START,STOP in seconds, 10%-20% of the length, or the second tenth: 10%/2");
}

absl::StatusOr<Profile> RecordingInput::Read() {
  if (files.empty()) {
    const bool only_perfs = access("brazier.data", F_OK) != 0 && access("perf.data", F_OK) == 0;
    files = {only_perfs ? "perf.data" : "brazier.data"};
  }
  if (times_) inputs.options.keep_times = true;
  ASSIGN_OR_RETURN(Profile profile, inputs.Read(files));
  if (times_) {
    // The range may start with another event's sample, and is not to choose the event.
    const std::vector<std::string> events = Events(profile);
    RETURN_IF_ERROR(times_->Keep(profile));
    const auto first = std::ranges::find_if(profile.samples, [&](const Sample& sample) {
      return events.empty() || profile.series(sample.series).event == events[0];
    });
    if (first != profile.samples.end()) std::rotate(profile.samples.begin(), first, first + 1);
  }
  return profile;
}

}  // namespace brazier

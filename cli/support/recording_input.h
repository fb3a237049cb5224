// What report and script share with perf's commands of those names: the file, and which of its
// samples to take.
#pragma once

#include <optional>

#include "cli/support/inputs.h"
#include "profile/views/sample_choice.h"

namespace brazier {

class RecordingInput {
 public:
  // Declares FILE, -i, the flags of Inputs, --time, and those of `choice`.
  explicit RecordingInput(Flags& flags);

  // Without a file it reads brazier.data, or failing that perf.data. Applies --time.
  absl::StatusOr<Profile> Read();

  std::vector<std::string> files;
  Inputs inputs;
  SampleChoice choice;  // for the caller to apply

 private:
  std::optional<TimeRanges> times_;
};

}  // namespace brazier

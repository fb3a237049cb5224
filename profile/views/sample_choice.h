// perf's ways to choose samples: by thread, by the module or function that they fell in, and by
// time.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "profile/profile.h"

namespace brazier {

// The depth of the frame that a stack's weight is its own for: the function that holds any inlined
// code, and no state. `stack` is not empty.
size_t OwnDepth(const Profile& profile, absl::Span<const FrameId> stack);

// A frame's module. Code that a runtime has loaded or made has none, and goes by its kind.
std::string SharedObjectOf(const Profile& profile, const Frame& frame);

// Each list that is not empty must have the name.
struct SampleChoice {
  std::vector<std::string> comms, pids, tids;
  std::vector<std::string> dsos;  // by path or by the file's name
  std::vector<std::string> symbols;

  bool Takes(const Profile& profile, ThreadId thread, const Frame& frame) const;
  bool Takes(const Profile& profile, const Sample& sample) const;  // by its own frame
};

// Ranges as perf's --time takes them, parted by spaces: "START,STOP" in seconds, of which either
// may be empty. Or parted by commas: "10%-20%" of the profile's length, or "10%/2" for its second
// tenth.
class TimeRanges {
 public:
  static absl::StatusOr<TimeRanges> Parse(absl::string_view text);

  // Drops the other samples. Fails if none has a time, or none is left.
  absl::Status Keep(Profile& profile) const;

 private:
  std::vector<std::pair<int64_t, int64_t>> nanoseconds_;  // both ends are within
  std::vector<std::pair<double, double>> percents_;       // the end is within only if it is 100
};

}  // namespace brazier

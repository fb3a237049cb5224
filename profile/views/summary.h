// How far a profile can be trusted, and where its time went.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "profile/filter.h"
#include "profile/profile.h"

namespace brazier {

struct Summary {
  struct Function {
    std::string name;  // as it is folded
    double self = 0;   // shares of the event's weight, from 0 to 1
    double total = 0;
  };

  std::string event;  // what all but the drops and notes are of
  int64_t samples = 0;
  int64_t lost = 0;
  std::map<std::string, int64_t> drops;       // `lost`, by reason
  int64_t whole = 0;                          // samples whose stack reaches its root
  std::map<std::string, int64_t> incomplete;  // the other samples, by reason
  int64_t frames = 0;                         // frames of code, over all samples
  int64_t named_frames = 0;
  int64_t nanoseconds = 0;  // the profile's length, or 0
  std::map<std::string, std::string> notes;
  std::vector<Function> top;  // by `self`
};

// An empty `event` means the first, as for Counting. `top` is of the frames that `view` shows.
Summary Summarize(const Profile& profile, size_t top_functions = 10, absl::string_view event = "",
                  const Filter& view = {});

// The closing text of `record`, with a part for each of `events` if there are several. It is safe
// for a terminal, and ends with a line end.
std::string FormatSummary(const Profile& profile, const std::vector<std::string>& events = {},
                          const Filter& view = {});

// "2,970 samples in 30s"
std::string SamplesTaken(const Summary& summary);

// "99.2%". Only all is "100%", and only none is "0%".
std::string FormatShare(int64_t part, int64_t whole);

}  // namespace brazier

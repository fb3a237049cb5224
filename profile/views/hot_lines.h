// A function's cost by line.
#pragma once

#include <vector>

#include "profile/functions.h"
#include "profile/own_code.h"

namespace brazier {

// Its text points into a profile.
struct HotLine {
  CodeName code;
  uint32_t line = 0;
  uint32_t start_line = 0;  // of the function, if that is known
  Cost cost;
  SeriesId series{};  // of its heaviest sample
};

// The lines of the function whose frames are 0 in `is_other`, the heaviest first.
std::vector<HotLine> HotLines(const Profile& profile, absl::Span<const uint32_t> is_other);

// Its file's path as far as the frame tells. Java's frames have only the file's name.
std::string SourcePathOf(const CodeName& code);

}  // namespace brazier

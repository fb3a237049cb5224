// Telling other profilers' files by their start. Every build can, even one that cannot read them.
#pragma once

#include "absl/strings/string_view.h"

namespace brazier {

bool IsJfr(absl::string_view start);
bool IsCpuProfile(absl::string_view start);
bool IsBcc(absl::string_view start);
bool IsDtrace(absl::string_view start);

// For a file that no build reads, and that could pass for folded stacks or for speedscope's: says
// what it is, and what to do with it. Empty for any other.
absl::string_view OtherToolsText(absl::string_view start);

}  // namespace brazier

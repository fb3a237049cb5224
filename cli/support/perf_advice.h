// What to use for each of perf's flags that we lack.
#pragma once

#include "absl/strings/string_view.h"

namespace brazier {

// `flag` is like "-b" or "--branch-any". Empty unless perf's `command` has it.
absl::string_view PerfAdvice(absl::string_view command, absl::string_view flag);

}  // namespace brazier

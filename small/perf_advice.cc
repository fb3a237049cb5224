#include "cli/support/perf_advice.h"

namespace brazier {

absl::string_view PerfAdvice(absl::string_view, absl::string_view) { return ""; }

}  // namespace brazier

// Other tools allow any text as a label's name, and we allow what IsLabelName does.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "profile/labels.h"

namespace brazier {

// What a name may not hold becomes '_', so `http-route` is `http_route`. One that may not start as
// it does gets a '_' in front.
std::string LabelNameOf(absl::string_view text);

// Renames each label so. If that name is taken, it gets a '_' at its end, and no value is lost.
void MendLabelNames(Labels& labels);

}  // namespace brazier

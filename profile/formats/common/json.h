// What the formats in JSON share.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "absl/functional/function_ref.h"
#include "profile/formats/common/input.h"
#include "profile/formats/common/options.h"

namespace brazier {

// Parses all of `input`, and gives it to `read`, which may throw the library's exceptions. Text
// that is `cut` short ends at the last comma within four levels, and is of use if `profile` then
// has samples. `what` names the format in errors.
absl::Status ReadJson(Input& input, const ReadOptions& options, const Profile& profile,
                      absl::string_view what,
                      absl::FunctionRef<absl::Status(const nlohmann::json&, bool cut)> read);

// "the WHAT file is invalid: WHY"
absl::Status InvalidFile(absl::string_view what, absl::string_view why);

// As a string in JSON.
std::string JsonQuoted(absl::string_view text);

}  // namespace brazier

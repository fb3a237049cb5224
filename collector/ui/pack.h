#pragma once

#include <string>

#include "base/status.h"
#include "profile/profile.h"

namespace brazier {

// The note of an export that the store could not give whole.
inline constexpr char kDamageNote[] = "damage";

// A page makes a series of each set of attributes. With more sets, it gets no trace or span ids.
inline constexpr uint32_t kMaxPageAttributeSets = 10'000;

// A profile as the page reads it: columns in JSON, gzipped, in base64. src/data/local/profile.ts
// describes the columns. `view` is the fragment of the URL that the page opens with. Fails if the
// profile is more than a browser can parse.
absl::StatusOr<std::string> PackForPage(const Profile& profile, absl::string_view name,
                                        absl::string_view view = "");

}  // namespace brazier

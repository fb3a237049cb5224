// What `annotate` prints: a function's source, with its samples by line.
#pragma once

#include <functional>
#include <string>

#include "profile/views/source.h"

namespace brazier {

using SourceFinder = std::function<absl::StatusOr<Excerpt>(absl::Span<const HotLine>)>;

// `wanted` is a function's name, or the end or any part of it. If several have that, each is shown,
// the heaviest first. The profile has one event. The text is safe for a terminal.
absl::StatusOr<std::string> Annotation(const Profile& profile, absl::string_view wanted,
                                       const SourceFinder& find);

}  // namespace brazier

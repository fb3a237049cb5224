// Other tools' formats that a board does not need. small/foreign_formats.cc stands in for them, and
// docs/formats.md says what each one's samples become.
#pragma once

#include "base/pieces.h"
#include "profile/formats/common/options.h"

namespace brazier {

// Flight recordings of the JDK and of async-profiler.
absl::Status ReadJfr(Input& input, const ReadOptions& options, Profile& profile);

// The same, with the `labels` that Pyroscope's SDK for Java sends beside one.
absl::Status ReadLabelledJfr(Input& input, absl::string_view labels, const ReadOptions& options,
                             Profile& profile);

// What Node's --cpu-prof and Chrome's DevTools write.
absl::Status ReadCpuProfile(Input& input, const ReadOptions& options, Profile& profile);

// Text with a line for each frame and a count under each stack.
absl::Status ReadBcc(Input& input, const ReadOptions& options, Profile& profile);
absl::Status ReadDtrace(Input& input, const ReadOptions& options, Profile& profile);

// One event, with a track for each thread, for the Firefox Profiler.
absl::Status StreamFirefox(const Profile& profile, const WriteOptions& options,
                           const PieceSink& sink);

}  // namespace brazier

// Senders retry what they got no answer to, which we may have stored. Their profiles are named
// here as batches, which the store counts once.
#pragma once

#include <vector>

#include "collector/store/store.h"

namespace brazier {

// A label for the series of a profile that may come again. It is not stored. Its value is the
// sender's name for the profile and then, after a space, anything that keeps it apart from a copy
// in the same request.
inline constexpr char kProfileIdLabel[] = "__profile_id__";

// Gives a pushed file that label, from the sender's `id` for it, or else from its start. Some SDKs
// round that, and then two workers may send the very same file. Such a file is left as it is.
void Identify(Profile& profile, absl::string_view id, size_t position);

struct Batches {
  std::vector<BatchId> ids = {{}};  // the first is for series without that label
  std::vector<size_t> of_series;    // by SeriesId
};

// A batch's id is a digest of its profile's name and of every sample with its labels and time. So
// profiles that differ in any of those both count, even where a sender uses a name again.
Batches BatchesOf(const Profile& profile);

}  // namespace brazier

// Brazier's own format: lossless, down to the ids. docs/formats.md gives the layout.
#pragma once

#include <string>

#include "profile/formats/formats.h"

namespace brazier {

std::string WriteData(const Profile& profile);

// Compresses less, for what is soon thrown away.
std::string WriteDataQuickly(const Profile& profile);

// Checks every checksum and id. A file that is damaged or cut short is DataLoss, one of a later
// version is Unimplemented, and one that needs more than `max_bytes` is ResourceExhausted.
absl::StatusOr<Profile> ReadData(absl::string_view bytes, size_t max_bytes = size_t{1} << 30);

// For the table of formats. Given ReadOptions::warn, a cut file gives its whole blocks.
bool IsData(absl::string_view start);
absl::Status ReadDataStream(Input& input, const ReadOptions& options, Profile& profile);

}  // namespace brazier

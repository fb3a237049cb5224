// OpenTelemetry's ExportProfilesServiceRequest, as opentelemetry-proto 1.10 and 1.11 lay it out.
#pragma once

#include <string>

#include "base/status.h"
#include "profile/profile.h"

namespace brazier {

inline constexpr char kOtlpExportMethod[] =
    "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export";

// One resource for each series of `samples`, which are some of the profile's. Each gets a random
// id.
std::string WriteOtlp(const Profile& profile, absl::Span<const Sample> samples);

// InvalidArgument for a malformed message, and for one in an earlier layout. ResourceExhausted if
// the profile would take over `max_bytes`. With `id_label`, each series has that label: the id of
// its OTLP profile, a space and that profile's position, or "none".
absl::StatusOr<Profile> ReadOtlp(absl::string_view request, size_t max_bytes,
                                 const std::string& id_label = "");

}  // namespace brazier

// OTLP over HTTP, in binary or as JSON.
#pragma once

#include "collector/http/call.h"

namespace brazier {

inline constexpr char kOtlpPath[] = "/v1development/profiles";

Answer PostOtlp(Call& call);

// Turns an ErrorResponse for that path into the protocol's own.
void RewordForOtlp(absl::string_view path, ServerResponse& response);

}  // namespace brazier

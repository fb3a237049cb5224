// The bodies of requests and answers, for the routes that speak other projects' protocols.
#pragma once

#include "base/http/server.h"

namespace brazier {

// Whether the Content-Type is `type`, whatever its parameters.
bool HasType(const ServerRequest& request, absl::string_view type);

// The body without its Content-Encoding. Over `max_bytes` is ResourceExhausted.
absl::StatusOr<std::string> DecodedBody(const ServerRequest& request, size_t max_bytes);

// What an ErrorResponse says.
std::string ErrorMessage(const ServerResponse& response);

}  // namespace brazier

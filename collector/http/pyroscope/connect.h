// Unary calls of the Connect protocol: a POST of one message, in binary or as JSON.
#pragma once

#include "collector/http/call.h"

namespace google::protobuf {
class Descriptor;
class Message;
}  // namespace google::protobuf

namespace brazier {

// Whether the path is of one of the services that we speak Connect for.
bool IsConnectPath(absl::string_view path);

// Gives the refusal if the call is in neither form. Otherwise it applies the caller's deadline.
std::optional<ServerResponse> AdmitConnect(Call& call);

// The request in binary, however it came. Over `max_bytes` is ResourceExhausted.
absl::StatusOr<std::string> ConnectBytes(const Call& call, const google::protobuf::Descriptor& type,
                                         size_t max_bytes);

// For a query. A field that we do not know may be a filter, so it is Unimplemented.
absl::Status ReadConnect(const Call& call, google::protobuf::Message& request);

// In the form that the request had.
Answer ConnectAnswer(const Call& call, const google::protobuf::Message& response);

// Turns an ErrorResponse for a Connect path into the protocol's own.
void RewordForConnect(absl::string_view path, ServerResponse& response);

}  // namespace brazier

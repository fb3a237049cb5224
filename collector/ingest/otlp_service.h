#pragma once

#include <memory>

#include "collector/access/access.h"
#include "collector/ingest/write_queue.h"

namespace grpc {
class ServerContext;
class Service;
}  // namespace grpc

namespace brazier {

// OpenTelemetry's ProfilesService. The server must leave messages compressed, since gRPC would
// inflate them without a bound. The references must outlive it.
std::unique_ptr<grpc::Service> MakeOtlpService(const Access& access, WriteQueue& queue,
                                               MemoryPool& memory);

// Stores an export of either transport, all of it or none. A node that is not empty overrides the
// sender's. Only Unavailable is worth trying again; ResourceExhausted means that it is too large.
absl::Status StoreExport(WriteQueue& queue, absl::string_view request,
                         const std::string& proven_node);

// One of a call's headers, or "".
std::string HeaderOf(const grpc::ServerContext& context, const char* name);

}  // namespace brazier

#pragma once

#include <memory>
#include <string>

#include "base/http/server.h"
#include "collector/access/access.h"
#include "collector/debug_files/debug_files.h"
#include "collector/ingest/agents.h"
#include "collector/ingest/write_queue.h"

namespace brazier {

// Serves proto/uplink.proto, OTLP and gRPC's health service, with a thread for each agent.
class GrpcServer {
 public:
  // The references must outlive it.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const std::string& address,
                                                           const ServerTls& tls,
                                                           const Access& access, WriteQueue& queue,
                                                           Agents& agents, MemoryPool& memory,
                                                           DebugFileStore& debug_files);

  // Acknowledges the batches that are being stored, and ends every stream.
  virtual ~GrpcServer() = default;

  virtual int port() const = 0;
};

}  // namespace brazier

// A store, with a gRPC port for agents and an HTTP port for people.
#pragma once

#include <memory>
#include <string>

#include "collector/api.h"
#include "collector/ingest/capture_relay.h"
#include "collector/ingest/cumulative.h"
#include "collector/ingest/grpc_server.h"
#include "collector/store/clickhouse/clickhouse_store.h"

namespace brazier {

struct CollectorOptions {
  std::string data_dir = "brazier-data";
  ClickHouseOptions clickhouse;  // with a URL, it takes the place of `data_dir`
  StoreOptions store;
  uint64_t debug_limit = uint64_t{1} << 30;  // for uploaded debug files
  uint64_t memory_limit = uint64_t{1} << 30;
  std::string grpc_address = "127.0.0.1:7040";
  std::string http_address = "127.0.0.1:7041";
  ServerTls tls;            // of both ports
  bool plain_http = false;  // leaves `tls` to the gRPC port
  AccessOptions access;
  bool no_auth = false;  // allows a port beyond loopback that nothing guards
  ApiOptions api;        // Start sets what follows from the rest

  // For `brazier view`: no gRPC port, nothing expires, and files and queries may be large.
  static CollectorOptions ForView(const std::string& data_dir, const std::string& http_address);

  // InvalidArgument for options that contradict one another or let strangers in.
  absl::Status Check() const;
};

class Collector {
 public:
  static absl::StatusOr<std::unique_ptr<Collector>> Start(CollectorOptions options);

  // Finishes the writes and requests that are under way.
  ~Collector();

  // Stores a profile as the capture `id`.
  absl::Status Import(Profile profile, const std::string& id, const std::string& name);

  const std::string& grpc_address() const { return grpc_address_; }
  const std::string& url() const { return url_; }

 private:
  explicit Collector(uint64_t memory_limit) : memory_(memory_limit) {}

  MemoryPool memory_;
  std::unique_ptr<Access> access_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<DebugFileStore> debug_files_;
  std::unique_ptr<WriteQueue> queue_;
  Agents agents_{memory_.dictionary_bytes()};
  std::unique_ptr<Baselines> baselines_;
  std::unique_ptr<CaptureDispatcher> captures_;
  std::unique_ptr<CaptureRelay> relay_;
  std::unique_ptr<Api> api_;
  std::unique_ptr<HttpServer> http_;
  std::unique_ptr<GrpcServer> grpc_;
  std::string grpc_address_, url_;
};

}  // namespace brazier

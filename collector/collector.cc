#include "collector/collector.h"

#include "collector/http/otlp_route.h"
#include "collector/http/pyroscope/connect.h"
#include "collector/ingest/uploads.h"
#include "collector/store/clickhouse/shelf.h"
#include "collector/store/sqlite/sqlite_store.h"

namespace brazier {
namespace {

// After this, the ports open and probes are answered while the store is upgraded or repaired.
constexpr absl::Duration kPatienceAtStart = absl::Seconds(5);

constexpr int kHttpWorkers = 24;

void RewordError(absl::string_view path, ServerResponse& response) {
  RewordForConnect(path, response);
  RewordForOtlp(path, response);
}

}  // namespace

CollectorOptions CollectorOptions::ForView(const std::string& data_dir,
                                           const std::string& http_address) {
  return {.data_dir = data_dir,
          .store = {.retention = kEndOfTime},
          .http_address = http_address,
          .api = {.query_timeout = absl::Minutes(5),
                  .query_memory = uint64_t{4} << 30,
                  .max_upload = 1 << 30,
                  .view = true}};
}

absl::Status CollectorOptions::Check() const {
  ASSIGN_OR_RETURN(const HostPort grpc, HostPort::Parse(grpc_address));
  ASSIGN_OR_RETURN(const HostPort http, HostPort::Parse(http_address));
  if (tls.cert_file.empty() != tls.key_file.empty() ||
      (tls.cert_file.empty() && !tls.client_ca_file.empty())) {
    return absl::InvalidArgumentError("TLS needs both --tls-cert-file and --tls-key-file");
  }
  if (plain_http && !tls.client_ca_file.empty()) {
    return absl::InvalidArgumentError("--plain-http cannot check client certificates");
  }
  if (store.retention < kMinute)
    return absl::InvalidArgumentError("--retention must be 1m or more");
  if (store.disk_limit != 0 && store.disk_limit < 1 << 20) {
    return absl::InvalidArgumentError("--disk-limit must be 1M or more");
  }
  if (memory_limit < 128 << 20) {
    return absl::InvalidArgumentError("--memory-limit must be 128M or more");
  }
  if (no_auth || !tls.client_ca_file.empty()) return absl::OkStatus();
  if (!IsLoopback(grpc.host) && !access.guards_writing()) {
    return absl::InvalidArgumentError(
        "anyone who reaches " + grpc_address +
        " could write; give --agent-token-file, or --no-auth to allow it");
  }
  if (!IsLoopback(http.host) && !access.guards_reading()) {
    return absl::InvalidArgumentError(
        "anyone who reaches " + http_address +
        " could read and capture; give --user-token-file, or --no-auth to allow it");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Collector>> Collector::Start(CollectorOptions options) {
  RETURN_IF_ERROR(options.Check());
  HostPort grpc = *HostPort::Parse(options.grpc_address),
           http = *HostPort::Parse(options.http_address);
  options.store.patience = kPatienceAtStart;
  options.access.loopback = options.api.loopback = IsLoopback(http.host);
  options.api.need_certificate = !options.tls.client_ca_file.empty();

  std::unique_ptr<Collector> collector(new Collector(options.memory_limit));
  Collector& c = *collector;
  options.store.series_bytes = c.memory_.series_bytes();
  options.store.cache_bytes = c.memory_.cache_bytes();
  ASSIGN_OR_RETURN(c.access_, Access::Create(options.access));
  ASSIGN_OR_RETURN(c.store_, options.clickhouse.urls.empty()
                                 ? OpenSqliteStore(options.data_dir, options.store)
                                 : OpenClickHouseStore(options.clickhouse, options.store));
  ASSIGN_OR_RETURN(std::unique_ptr<Shelf> shelf, options.clickhouse.urls.empty()
                                                     ? OpenFolderShelf(options.data_dir)
                                                     : OpenClickHouseShelf(options.clickhouse));
  c.debug_files_ = std::make_unique<DebugFileStore>(std::move(shelf), options.debug_limit);
  c.queue_ = std::make_unique<WriteQueue>(*c.store_, c.memory_.transit_bytes());
  if (options.clickhouse.urls.empty())
    c.baselines_ = std::make_unique<Baselines>(options.memory_limit / 32);
  c.captures_ = std::make_unique<CaptureDispatcher>(*c.store_, *c.queue_, c.agents_);
  if (!options.api.view) {
    ASSIGN_OR_RETURN(c.grpc_, GrpcServer::Start(options.grpc_address, options.tls, *c.access_,
                                                *c.queue_, c.agents_, c.memory_, *c.debug_files_));
    grpc.port = c.grpc_->port();
    c.relay_ = std::make_unique<CaptureRelay>(*c.store_, c.agents_);
  }
  options.api.agent_port = {grpc.port, options.access.guards_writing(),
                            !options.tls.cert_file.empty()};
  c.api_ = std::make_unique<Api>(Backend{*c.store_, *c.queue_, c.agents_, *c.captures_, *c.access_,
                                         c.memory_, *c.debug_files_, c.baselines_.get()},
                                 options.api);
  ASSIGN_OR_RETURN(
      c.http_, HttpServer::Start(
                   {.address = options.http_address,
                    .tls = options.plain_http ? ServerTls() : options.tls,
                    .handler = std::bind_front(&Api::Handle, c.api_.get()),
                    .threads = kHttpWorkers,
                    .is_instant = Api::IsInstant,
                    .is_urgent = Api::IsUrgent,
                    .admit_body = std::bind_front(&Api::Admit, c.api_.get()),
                    .reword_error = RewordError,
                    .max_connections = c.memory_.connections(),
                    .max_body = options.api.max_upload,
                    .max_buffered = std::max(c.memory_.transit_bytes(), options.api.max_upload)}));
  http.port = c.http_->port();
  if (http.host.empty()) http.host = "0.0.0.0";
  c.grpc_address_ = grpc.ToString();
  c.url_ = (options.plain_http || options.tls.cert_file.empty() ? "http://" : "https://") +
           http.ToString();
  return collector;
}

absl::Status Collector::Import(Profile profile, const std::string& id, const std::string& name) {
  return StoreAsCapture(*queue_, std::move(profile), id, name, "");
}

Collector::~Collector() {
  if (api_ != nullptr) api_->Stopping();
}

}  // namespace brazier

#include "collector/ingest/grpc_server.h"

#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <set>

#include "base/http/server_tls.h"
#include "base/metrics.h"
#include "base/text.h"
#include "collector/ingest/debug_file_service.h"
#include "collector/ingest/otlp_service.h"
#include "collector/ingest/session.h"
#include "proto/grpc_setup.h"
#include "proto/limits.h"
#include "proto/uplink.grpc.pb.h"

namespace brazier {
namespace {

using Stream = grpc::ServerReaderWriter<v1::CollectorMessage, v1::AgentMessage>;

constexpr int kMaxAgents = 4096;
constexpr Millis kPatience = 10 * kSecond;  // for a Hello, and for an agent to take a message
constexpr Millis kReadmitAfter = kMinute;
constexpr unsigned kTlsReloadSeconds = 5;

Counter refused_streams("brazier_collector_refused_streams_total",
                        "Agents' streams that the collector ended, by gRPC status.", "code");

// What other threads may do to a stream: write to it, and cancel it.
class Link {
 public:
  Link(grpc::ServerContext* context, Stream* stream) : context_(context), stream_(stream) {}

  bool Write(const v1::CollectorMessage& message) {
    const std::lock_guard lock(writing_);
    if (stream_ == nullptr) return false;
    deadline_ = NowMillis() + kPatience;
    const bool written = stream_->Write(message);
    deadline_ = kEndOfTime;
    return written;
  }

  void Ask(const CapturePart& part) {
    v1::CollectorMessage message;
    if (part.state != CapturePart::State::kRequested) {
      message.set_stop_capture(part.id);
      Write(message);
      return;
    }
    v1::Capture& capture = *message.mutable_capture();
    capture.set_id(part.id);
    capture.set_selector(ValidUtf8(part.selector));
    capture.set_event(ValidUtf8(part.event));
    capture.set_frequency(part.frequency);
    capture.set_duration((part.range.until - part.range.from) * kNanosPerMilli);
    Write(message);
  }

  void Close() {
    const std::lock_guard lock(writing_);
    stream_ = nullptr;
  }

  // Only while the stream's handler runs.
  void CancelIfStuck(Millis now, bool stopping) {
    if (now > deadline_ || (stopping && !storing)) context_->TryCancel();
  }

  std::atomic<bool> storing = false;

 private:
  grpc::ServerContext* context_;
  std::mutex writing_;
  Stream* stream_;
  std::atomic<Millis> deadline_ = NowMillis() + kPatience;
};

std::shared_ptr<grpc::ServerCredentials> Credentials(const ServerTls& tls) {
  if (tls.cert_file.empty()) return grpc::InsecureServerCredentials();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          tls.key_file, tls.cert_file, tls.client_ca_file, kTlsReloadSeconds));
  options.watch_identity_key_cert_pairs();
  if (!tls.client_ca_file.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

class Service final : public GrpcServer, public v1::Collector::Service {
 public:
  Service(const Access& access, WriteQueue& queue, Agents& agents, MemoryPool& memory,
          DebugFileStore& debug_files)
      : access_(access),
        queue_(queue),
        agents_(agents),
        memory_(memory),
        debug_files_(debug_files) {}

  ~Service() override {
    if (server_ == nullptr) return;
    server_->GetHealthCheckService()->Shutdown();
    stopping_ = true;
    changed_.notify_all();
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(10));
    stopped_ = true;
    watchdog_.join();
  }

  absl::Status Listen(const std::string& text, const ServerTls& tls) {
    ASSIGN_OR_RETURN(HostPort address, HostPort::Parse(text));
    if (address.host.empty()) address.host = "::";
    if (address.host == "localhost") address.host = "127.0.0.1";
    // gRPC would start with unusable files, and fail every handshake.
    if (!tls.cert_file.empty()) RETURN_IF_ERROR(ServerTlsContext(tls).Refresh());
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address.ToString(), Credentials(tls), &port_);
    builder.RegisterService(this);
    builder.RegisterService(otlp_.get());
    builder.RegisterService(debug_file_service_.get());
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
    builder.SetResourceQuota(
        grpc::ResourceQuota().Resize(memory_.transit_bytes()).SetMaxThreads(kMaxAgents));
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
    for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int>>{
             // gRPC would inflate a message before it checks the size.
             {GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0},
             {GRPC_ARG_ALLOW_REUSEPORT, 0},
             {GRPC_ARG_MAX_CONCURRENT_STREAMS, 4},
             {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kPatience},
             {GRPC_ARG_MAX_CONNECTION_IDLE_MS, kMinute},
             {GRPC_ARG_KEEPALIVE_TIME_MS, 30 * kSecond},
             {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20 * kSecond},
             {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
             {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5 * kSecond}}) {
      builder.AddChannelArgument(name, value);
    }
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError("cannot listen on " + text +
                                    "; is it in use, or not this host's?");
    }
    watchdog_ = std::thread([this] { Watch(); });
    return absl::OkStatus();
  }

  int port() const override { return port_; }

  grpc::Status Connect(grpc::ServerContext* context, Stream* stream) override {
    const auto link = std::make_shared<Link>(context, stream);
    std::unique_lock lock(mutex_);
    links_.insert(link.get());
    lock.unlock();
    const absl::Status status = Serve(*context, *stream, link);
    link->Close();
    lock.lock();
    links_.erase(link.get());
    if (!status.ok()) refused_streams.Add(1, absl::StatusCodeToString(status.code()));
    return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
  }

 private:
  absl::Status Serve(const grpc::ServerContext& context, Stream& stream,
                     const std::shared_ptr<Link>& link) {
    const std::string authorization = HeaderOf(context, "authorization");
    ASSIGN_OR_RETURN(const std::string proven_node, access_.AdmitAgent(authorization));
    v1::AgentMessage message;
    if (!stream.Read(&message)) return absl::OkStatus();
    RETURN_IF_ERROR(Session::CheckHello(message.hello(), proven_node));
    const Overlaps::Host host = {HeaderOf(context, "brazier-boot-id").substr(0, 64),
                                 HeaderOf(context, "brazier-pid-namespace").substr(0, 64)};
    Session session(message.hello(), !proven_node.empty(), host, queue_, agents_,
                    [link](const CapturePart& part) { link->Ask(part); });
    v1::CollectorMessage reply;
    reply.mutable_welcome()->set_protocol(kProtocolVersion);
    reply.set_debug_files(debug_files_.Version());
    link->Write(reply);

    for (Millis admitted = NowMillis(); !stopping_ && stream.Read(&message); message = {}) {
      // A revoked or expired token must not live on in its stream. An outage of the API may.
      if (NowMillis() > admitted + kReadmitAfter) {
        admitted = NowMillis();
        const absl::Status status = access_.AdmitAgent(authorization).status();
        if (!absl::IsUnavailable(status)) RETURN_IF_ERROR(status);
      }
      if (message.has_progress()) session.OnProgress(message.progress());
      if (!message.has_batch()) continue;
      link->storing = true;
      reply.Clear();
      const absl::Status status = session.OnBatch(message.batch(), *reply.mutable_ack());
      reply.set_debug_files(debug_files_.Version());
      if (status.ok() || absl::IsInvalidArgument(status)) link->Write(reply);
      link->storing = false;
      RETURN_IF_ERROR(status);
    }
    return absl::OkStatus();
  }

  void Watch() {
    std::unique_lock lock(mutex_);
    while (!stopped_) {
      changed_.wait_for(lock, std::chrono::milliseconds(stopping_ ? 20 : 1000));
      const Millis now = NowMillis();
      for (Link* link : links_) link->CancelIfStuck(now, stopping_);
    }
  }

  const Access& access_;
  WriteQueue& queue_;
  Agents& agents_;
  MemoryPool& memory_;
  const std::unique_ptr<grpc::Service> otlp_ = MakeOtlpService(access_, queue_, memory_);
  DebugFileStore& debug_files_;
  const std::unique_ptr<grpc::Service> debug_file_service_ =
      MakeDebugFileService(access_, debug_files_);
  int port_ = 0;
  std::atomic<bool> stopping_ = false, stopped_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<Link*> links_;
  std::unique_ptr<grpc::Server> server_;
  std::thread watchdog_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    const std::string& address, const ServerTls& tls, const Access& access, WriteQueue& queue,
    Agents& agents, MemoryPool& memory, DebugFileStore& debug_files) {
  SetUpGrpc();
  auto service = std::make_unique<Service>(access, queue, agents, memory, debug_files);
  RETURN_IF_ERROR(service->Listen(address, tls));
  return service;
}

}  // namespace brazier

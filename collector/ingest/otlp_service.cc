#include "collector/ingest/otlp_service.h"

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <semaphore>

#include "absl/cleanup/cleanup.h"
#include "base/compress.h"
#include "base/metrics.h"
#include "base/text.h"
#include "collector/ingest/repeats.h"
#include "collector/ingest/uploads.h"
#include "profile/otlp/otlp.h"
#include "proto/limits.h"

namespace brazier {
namespace {

using grpc::ByteBuffer;

constexpr int kExportSlots = 4;
constexpr size_t kMaxExportedProfile = 64 << 20;
constexpr auto kExportPatience = std::chrono::seconds(2);

Counter exports("brazier_collector_otlp_exports_total", "OTLP requests, by gRPC status.", "code");

class OtlpService final : public grpc::Service {
 public:
  // On the wire a unary call is a stream of one message. Taken as a stream, its sender is checked
  // before it is read.
  OtlpService(const Access& access, WriteQueue& queue, MemoryPool& memory)
      : access_(access), queue_(queue), memory_(memory) {
    AddMethod(new grpc::internal::RpcServiceMethod(
        kOtlpExportMethod, grpc::internal::RpcMethod::CLIENT_STREAMING,
        new grpc::internal::ClientStreamingHandler<OtlpService, ByteBuffer, ByteBuffer>(
            &OtlpService::Export, this)));
  }

 private:
  grpc::Status Export(grpc::ServerContext* context, grpc::ServerReader<ByteBuffer>* stream,
                      ByteBuffer* response) {
    const absl::Status status = Receive(HeaderOf(*context, "authorization"), *stream);
    exports.Add(1, absl::StatusCodeToString(status.code()));
    const grpc::Slice empty;
    *response = ByteBuffer(&empty, 1);
    return {static_cast<grpc::StatusCode>(status.code()), ValidUtf8(status.message())};
  }

  absl::Status Receive(const std::string& authorization, grpc::ServerReader<ByteBuffer>& stream) {
    ASSIGN_OR_RETURN(const std::string proven_node, access_.AdmitAgent(authorization));
    ByteBuffer buffer;
    std::vector<grpc::Slice> slices;
    if (!stream.Read(&buffer) || !buffer.Dump(&slices).ok())
      return absl::InvalidArgumentError("the call has no request");
    if (!slots_.try_acquire_for(kExportPatience))
      return absl::UnavailableError("the collector is busy with other exports; try again");
    const absl::Cleanup release = [this] { slots_.release(); };
    const absl::Status status = MemoryLease(memory_).Run(absl::FromChrono(kExportPatience),
                                                         [&] { return Take(slices, proven_node); });
    return absl::IsOutOfRange(status) ? absl::InvalidArgumentError(status.message()) : status;
  }

  absl::Status Take(const std::vector<grpc::Slice>& slices, const std::string& proven_node) {
    absl::StatusOr<std::string> request = std::string();
    for (const grpc::Slice& slice : slices) request->append(slice.begin(), slice.end());
    if (IsCompressed(*request)) {
      request = WithinMemory<std::string>(request->size(), kMaxContentBytes,
                                          [&](size_t limit) { return Inflate(*request, limit); });
    }
    // A sender would retry after DataLoss, and give up after a full disk.
    if (absl::IsDataLoss(request.status()))
      return absl::InvalidArgumentError(request.status().message());
    RETURN_IF_ERROR(request.status());
    return StoreExport(queue_, *request, proven_node);
  }

  const Access& access_;
  WriteQueue& queue_;
  MemoryPool& memory_;
  std::counting_semaphore<> slots_{kExportSlots};
};

}  // namespace

std::unique_ptr<grpc::Service> MakeOtlpService(const Access& access, WriteQueue& queue,
                                               MemoryPool& memory) {
  return std::make_unique<OtlpService>(access, queue, memory);
}

absl::Status StoreExport(WriteQueue& queue, absl::string_view request,
                         const std::string& proven_node) {
  ASSIGN_OR_RETURN(Profile profile,
                   WithinMemory<Profile>(request.size(), kMaxExportedProfile, [&](size_t limit) {
                     return ReadOtlp(request, limit, kProfileIdLabel);
                   }));
  Upload upload;
  if (!proven_node.empty()) upload.labels["node"] = proven_node;
  ASSIGN_OR_RETURN(profile, PrepareUpload(std::move(profile), upload));
  const absl::Status status = StoreUpload(queue, profile).status();
  return absl::IsResourceExhausted(status) ? absl::UnavailableError(status.message()) : status;
}

std::string HeaderOf(const grpc::ServerContext& context, const char* name) {
  const auto header = context.client_metadata().find(name);
  if (header == context.client_metadata().end()) return "";
  return {header->second.data(), header->second.size()};
}

}  // namespace brazier

#include "collector/ingest/debug_file_service.h"

#include <semaphore>

#include "absl/cleanup/cleanup.h"
#include "collector/ingest/otlp_service.h"
#include "proto/uplink.grpc.pb.h"

namespace brazier {
namespace {

// A rollout makes every agent ask at once. Each read holds a part in memory, and no slow agent
// holds a turn.
constexpr int kReadsAtOnce = 4;
constexpr auto kPatience = std::chrono::seconds(10);

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

class DebugFileService final : public v1::DebugFiles::Service {
 public:
  DebugFileService(const Access& access, DebugFileStore& files) : access_(access), files_(files) {}

  grpc::Status List(grpc::ServerContext* context, const v1::ListRequest*,
                    v1::DebugFileList* list) override {
    return ToGrpc(InTurn(*context, [&] {
      ASSIGN_OR_RETURN(const std::vector<Shelf::Entry> entries, files_.List());
      for (const Shelf::Entry& entry : entries) list->add_names(entry.name.Text());
      return absl::OkStatus();
    }));
  }

  grpc::Status Get(grpc::ServerContext* context, const v1::PartRequest* request,
                   v1::DebugFilePart* part) override {
    return ToGrpc(InTurn(*context, [&] {
      ASSIGN_OR_RETURN(const DebugFileName name, DebugFileName::Parse(request->name()));
      ASSIGN_OR_RETURN(*part->mutable_data(), files_.Get(name, request->part()));
      return absl::OkStatus();
    }));
  }

 private:
  absl::Status InTurn(const grpc::ServerContext& context,
                      const std::function<absl::Status()>& read) {
    RETURN_IF_ERROR(access_.AdmitAgent(HeaderOf(context, "authorization")).status());
    if (!turns_.try_acquire_for(kPatience))
      return absl::UnavailableError("the collector is busy with other agents");
    const absl::Cleanup done = [&] { turns_.release(); };
    return read();
  }

  const Access& access_;
  DebugFileStore& files_;
  std::counting_semaphore<> turns_{kReadsAtOnce};
};

}  // namespace

std::unique_ptr<grpc::Service> MakeDebugFileService(const Access& access, DebugFileStore& files) {
  return std::make_unique<DebugFileService>(access, files);
}

}  // namespace brazier

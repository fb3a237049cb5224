#include "collector/http/otlp_route.h"

#include "collector/http/body.h"
#include "collector/ingest/otlp_service.h"
#include "profile/formats/common/wire.h"
#include "profile/otlp/json.h"

namespace brazier {

Answer PostOtlp(Call& call) {
  constexpr char kBinaryType[] = "application/x-protobuf", kJsonType[] = "application/json";
  const bool is_json = HasType(call.request, kJsonType);
  if (!is_json && !HasType(call.request, kBinaryType))
    return ErrorResponse(415, "send application/x-protobuf or application/json");
  const absl::Status status = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(std::string request, DecodedBody(call.request, call.options.max_upload));
    if (is_json) {
      RETURN_IF_ERROR(ReserveMemory(OtlpJsonMemory(request)));
      ASSIGN_OR_RETURN(request, OtlpFromJson(request));
    }
    return StoreExport(call.backend.queue, request, "");
  }();
  if (absl::IsResourceExhausted(status)) return ErrorResponse(413, status.message());
  RETURN_IF_ERROR(status);
  return is_json ? ServerResponse{200, kJsonType, "{}"} : ServerResponse{200, kBinaryType};
}

void RewordForOtlp(absl::string_view path, ServerResponse& response) {
  constexpr uint32_t kStatusMessage = 2;  // of google.rpc.Status
  if (path.substr(0, path.find('?')) != kOtlpPath) return;
  // A sender tries again only after 429, 502, 503 and 504. The store may well be back by then.
  if (response.status == 500) response.status = 503;
  const std::string message = ErrorMessage(response);
  response.body.clear();
  wire::Writer status(response.body);
  wire::Put(status, kStatusMessage, message);
  response.content_type = "application/x-protobuf";
}

}  // namespace brazier

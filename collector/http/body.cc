#include "collector/http/body.h"

#include "absl/strings/match.h"
#include "base/compress.h"
#include "base/units.h"
#include "collector/http/json.h"
#include "collector/ingest/uploads.h"

namespace brazier {

bool HasType(const ServerRequest& request, absl::string_view type) {
  const absl::string_view header = request.header("content-type");
  return absl::EqualsIgnoreCase(header.substr(0, header.find(';')), type);
}

absl::StatusOr<std::string> DecodedBody(const ServerRequest& request, size_t max_bytes) {
  const std::string& encoding = request.header("content-encoding");
  if (encoding == "gzip" || encoding == "zstd") {
    absl::StatusOr<std::string> body = WithinMemory<std::string>(
        request.body.size(), max_bytes, [&](size_t limit) { return Inflate(request.body, limit); });
    if (absl::IsDataLoss(body.status())) return absl::InvalidArgumentError(body.status().message());
    return body;
  }
  if (!encoding.empty() && encoding != "identity")
    return absl::UnimplementedError("that Content-Encoding is not supported; use gzip or zstd");
  if (request.body.size() > max_bytes)
    return absl::ResourceExhaustedError("the request is over " + FormatSize(max_bytes));
  RETURN_IF_ERROR(ReserveMemory(request.body.size()));
  return request.body;
}

std::string ErrorMessage(const ServerResponse& response) {
  const Json error = Json::parse(response.body, nullptr, false);
  return error.is_object() ? error.value("error", "") : "";
}

}  // namespace brazier

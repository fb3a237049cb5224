#include "collector/http/pyroscope/connect.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver_util.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "collector/http/body.h"
#include "collector/http/json.h"

namespace brazier {
namespace {

namespace protobuf = google::protobuf;

constexpr size_t kMaxQueryBytes = 64 << 10;
constexpr char kBinaryType[] = "application/proto";
constexpr char kJsonType[] = "application/json";

absl::StatusOr<std::string> JsonToBinary(const protobuf::Descriptor& type,
                                         const std::string& json) {
  static protobuf::util::TypeResolver* const resolver =
      protobuf::util::NewTypeResolverForDescriptorPool("brazier",
                                                       protobuf::DescriptorPool::generated_pool());
  protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  std::string binary;
  const auto status = protobuf::util::JsonToBinaryString(resolver, "brazier/" + type.full_name(),
                                                         json, &binary, options);
  if (status.ok()) return binary;
  return absl::InvalidArgumentError("the request's JSON is invalid: " +
                                    status.message().ToString().substr(0, 200));
}

absl::Status UnknownField(absl::string_view name) {
  return absl::UnimplementedError(absl::StrCat("Brazier does not know the request's field ",
                                               name.substr(0, 64), ", which may be a filter"));
}

// In binary, a field with its default value is not sent. In JSON it may be.
absl::Status CheckKnown(const Json& object, const protobuf::Descriptor& type) {
  if (!object.is_object()) return absl::OkStatus();
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    const protobuf::FieldDescriptor* field = type.FindFieldByName(name);
    if (field == nullptr) field = type.FindFieldByCamelcaseName(name);
    if (field == nullptr) {
      if (value.empty() || value == "" || value == 0 || value == false) continue;
      return UnknownField(name);
    }
    if (field->enum_type() != nullptr && value.is_string() &&
        field->enum_type()->FindValueByName(value.get<std::string>()) == nullptr) {
      return absl::UnimplementedError("Brazier does not know that value of " + name);
    }
    if (field->message_type() == nullptr) continue;
    RETURN_IF_ERROR(CheckKnown(value, *field->message_type()));
    if (!value.is_array()) continue;
    for (const Json& each : value) RETURN_IF_ERROR(CheckKnown(each, *field->message_type()));
  }
  return absl::OkStatus();
}

absl::Status CheckKnown(const protobuf::Message& message) {
  const protobuf::Reflection& reflection = *message.GetReflection();
  if (const protobuf::UnknownFieldSet& unknown = reflection.GetUnknownFields(message);
      !unknown.empty())
    return UnknownField(absl::StrCat("number ", unknown.field(0).number()));
  std::vector<const protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) RETURN_IF_ERROR(CheckKnown(reflection.GetMessage(message, field)));
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      RETURN_IF_ERROR(CheckKnown(reflection.GetRepeatedMessage(message, field, i)));
  }
  return absl::OkStatus();
}

struct ConnectCode {
  int ours;  // HTTP statuses
  int theirs;
  const char* name;
};

constexpr ConnectCode kConnectCodes[] = {
    {400, 400, "invalid_argument"},   {401, 401, "unauthenticated"},
    {403, 403, "permission_denied"},  {404, 501, "unimplemented"},
    {413, 429, "resource_exhausted"}, {422, 400, "out_of_range"},
    {429, 503, "unavailable"},        {499, 499, "canceled"},
    {500, 500, "internal"},           {501, 501, "unimplemented"},
    {503, 503, "unavailable"},        {504, 504, "deadline_exceeded"},
    {507, 429, "resource_exhausted"},
};

}  // namespace

bool IsConnectPath(absl::string_view path) {
  return absl::StartsWith(path, "/querier.v1.") || absl::StartsWith(path, "/push.v1.") ||
         absl::StartsWith(path, "/settings.v1.");
}

std::optional<ServerResponse> AdmitConnect(Call& call) {
  if (!HasType(call.request, kBinaryType) && !HasType(call.request, kJsonType)) {
    ServerResponse refusal = ErrorResponse(415, "send application/proto or application/json");
    refusal.headers.emplace_back("Accept-Post", "application/json, application/proto");
    return refusal;
  }
  const std::string& timeout = call.request.header("connect-timeout-ms");
  if (int64_t millis = 0; absl::SimpleAtoi(timeout, &millis))
    call.budget.deadline = std::min(call.budget.deadline, absl::Now() + absl::Milliseconds(millis));
  return std::nullopt;
}

absl::StatusOr<std::string> ConnectBytes(const Call& call, const protobuf::Descriptor& type,
                                         size_t max_bytes) {
  absl::StatusOr<std::string> body = DecodedBody(call.request, max_bytes);
  if (!body.ok() || !HasType(call.request, kJsonType)) return body;
  // The converter notes where each message starts, and "{}," is one.
  const auto messages = static_cast<size_t>(std::ranges::count(*body, '{'));
  RETURN_IF_ERROR(ReserveMemory(5 * body->size() + 32 * messages));
  return JsonToBinary(type, *body);
}

absl::Status ReadConnect(const Call& call, protobuf::Message& request) {
  ASSIGN_OR_RETURN(const std::string bytes,
                   ConnectBytes(call, *request.GetDescriptor(), kMaxQueryBytes));
  const protobuf::LogSilencer silence;
  if (!request.ParseFromString(bytes))
    return absl::InvalidArgumentError("the request is malformed or cut short");
  if (!HasType(call.request, kJsonType)) return CheckKnown(request);
  ASSIGN_OR_RETURN(const std::string json, DecodedBody(call.request, kMaxQueryBytes));
  return CheckKnown(Json::parse(json, nullptr, false), *request.GetDescriptor());
}

Answer ConnectAnswer(const Call& call, const protobuf::Message& response) {
  RETURN_IF_ERROR(
      ReserveMemory(response.ByteSizeLong() * (HasType(call.request, kJsonType) ? 16 : 1)));
  if (!HasType(call.request, kJsonType))
    return ServerResponse{200, kBinaryType, response.SerializeAsString()};
  ServerResponse answer = {200, kJsonType};
  const auto status = protobuf::util::MessageToJsonString(response, &answer.body);
  if (!status.ok()) return absl::InternalError(status.ToString());
  return answer;
}

void RewordForConnect(absl::string_view path, ServerResponse& response) {
  if (!IsConnectPath(path)) return;
  for (const ConnectCode& code : kConnectCodes) {
    if (code.ours != response.status) continue;
    response.body = JsonResponse({{"code", code.name}, {"message", ErrorMessage(response)}}).body;
    response.status = code.theirs;
    return;
  }
}

}  // namespace brazier

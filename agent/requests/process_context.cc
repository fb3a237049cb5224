#include "agent/requests/process_context.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "profile/otlp/message.h"

namespace brazier {
namespace {

using otlp::Message;

struct Header {
  char signature[8];
  uint32_t version;
  uint32_t size;
  uint64_t published;  // 0 while it is being changed
  uint64_t payload;
};
constexpr absl::string_view kSignature = "OTEL_CTX";
constexpr uint32_t kVersion = 2;

enum : uint32_t { kContextResource = 1, kContextAttributes };
enum : uint32_t { kResourcePairs = 1 };
constexpr size_t kMaxKeys = 256;

void Parse(Message payload, ProcessContext& context) {
  payload.Child(kContextResource).ForEach(kResourcePairs, [&](Message pair) {
    const Message value = pair.Child(otlp::kPairValue);
    context.resource[std::string(pair.Text(otlp::kPairKey))] =
        value.HasNumber(otlp::kAnyInteger)
            ? absl::StrCat(static_cast<int64_t>(value.Number(otlp::kAnyInteger)))
            : std::string(value.Text(otlp::kAnyText));
  });
  payload.ForEach(kContextAttributes, [&](Message pair) {
    const absl::string_view key = pair.Text(otlp::kPairKey);
    const Message value = pair.Child(otlp::kPairValue);
    if (key == "threadlocal.schema_version")
      context.schema = std::string(value.Text(otlp::kAnyText));
    if (key != "threadlocal.attribute_key_map") return;
    value.Child(otlp::kAnyArray).ForEach(otlp::kArrayValues, [&](Message name) {
      if (context.keys.size() < kMaxKeys) context.keys.emplace_back(name.Text(otlp::kAnyText));
    });
  });
}

}  // namespace

uint64_t FindProcessContext(absl::string_view maps) {
  if (!absl::StrContains(maps, kSignature)) return 0;
  for (const absl::string_view line : absl::StrSplit(maps, '\n')) {
    const absl::string_view name = absl::ClippedSubstr(line, line.find_first_of("/["));
    for (const char* start : {"/memfd:OTEL_CTX", "[anon:OTEL_CTX]", "[anon_shmem:OTEL_CTX]"}) {
      uint64_t address = 0;
      if (absl::StartsWith(name, start) &&
          absl::SimpleHexAtoi(line.substr(0, line.find('-')), &address))
        return address;
    }
  }
  return 0;
}

absl::StatusOr<ProcessContext> ReadProcessContext(const ProcessHandle& process, uint64_t address,
                                                  uint64_t published) {
  Header before, after;
  if (!process.Read(address, &before, sizeof before) || BytesOf(before.signature) != kSignature)
    return absl::NotFoundError("");
  if (before.version != kVersion || before.published == 0 || before.published == published ||
      before.size > ProcessContext::kMaxBytes) {
    return absl::UnavailableError("");
  }
  std::string payload(before.size, '\0');
  if (!process.Read(before.payload, payload.data(), payload.size()) ||
      !process.Read(address, &after, sizeof after) || BytesOf(before) != BytesOf(after)) {
    return absl::UnavailableError("");
  }
  ProcessContext context = {.published = before.published};
  try {
    Parse(Message(payload), context);
  } catch (const protozero::exception&) {
    return absl::DataLossError("");
  }
  return context;
}

}  // namespace brazier

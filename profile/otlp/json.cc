#include "profile/otlp/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/types/span.h"
#include "profile/formats/common/wire.h"
#include "profile/otlp/fields.h"

namespace brazier {
namespace otlp {
namespace {

using Json = nlohmann::json;

enum class Kind { kNumber, kFixed, kText, kId, kMessage, kObsolete };
using enum Kind;

// Whether it is repeated shows in the JSON.
struct Field {
  const char* name;
  uint32_t number;
  Kind kind = kNumber;
  absl::Span<const Field> fields;
};

// No message holds itself, which bounds the depth.
constexpr Field kItemFields[] = {{"stringValue", kAnyText, kText},
                                 {"stringValueStrindex", kAnyTextIndex}};
constexpr Field kArrayFields[] = {{"values", kArrayValues, kMessage, kItemFields}};
constexpr Field kAnyFields[] = {kItemFields[0],
                                kItemFields[1],
                                {"boolValue", kAnyBool},
                                {"intValue", kAnyInteger},
                                {"arrayValue", kAnyArray, kMessage, kArrayFields}};
constexpr Field kPairFields[] = {{"key", kPairKey, kText},
                                 {"value", kPairValue, kMessage, kAnyFields},
                                 {"keyStrindex", kPairKeyIndex}};
constexpr Field kAttributeFields[] = {{"keyStrindex", kPairKey}, kPairFields[1]};
constexpr Field kMappingFields[] = {{"filenameStrindex", kMappingFile},
                                    {"attributeIndices", kMappingAttributes}};
constexpr Field kLineFields[] = {{"functionIndex", kLineFunction}, {"line", kLineNumber}};
constexpr Field kLocationFields[] = {{"mappingIndex", kLocationMapping},
                                     {"address", kLocationAddress},
                                     {"lines", kLocationLines, kMessage, kLineFields},
                                     {"attributeIndices", kLocationAttributes}};
constexpr Field kFunctionFields[] = {{"nameStrindex", kFunctionName},
                                     {"systemNameStrindex", kFunctionSystemName},
                                     {"filenameStrindex", kFunctionFile},
                                     {"startLine", kFunctionStartLine}};
constexpr Field kLinkFields[] = {{"traceId", kLinkTrace, kId}, {"spanId", kLinkSpan, kId}};
constexpr Field kStackFields[] = {{"locationIndices", kStackLocations}};
constexpr Field kDictionaryFields[] = {{"mappingTable", kMappings, kMessage, kMappingFields},
                                       {"locationTable", kLocations, kMessage, kLocationFields},
                                       {"functionTable", kFunctions, kMessage, kFunctionFields},
                                       {"linkTable", kLinks, kMessage, kLinkFields},
                                       {"stringTable", kStrings, kText},
                                       {"attributeTable", kAttributes, kMessage, kAttributeFields},
                                       {"stackTable", kStacks, kMessage, kStackFields}};
constexpr Field kTypeFields[] = {{"typeStrindex", kTypeName}, {"unitStrindex", kTypeUnit}};
constexpr Field kSampleFields[] = {{"stackIndex", kSampleStack},
                                   {"attributeIndices", kSampleAttributes},
                                   {"linkIndex", kSampleLink},
                                   {"values", kSampleValues},
                                   {"timestampsUnixNano", kSampleTimes, kFixed}};
constexpr Field kProfileFields[] = {{"sampleType", kProfileType, kMessage, kTypeFields},
                                    {"samples", kProfileSamples, kMessage, kSampleFields},
                                    {"sample", kProfileSamples, kObsolete},
                                    {"timeUnixNano", kProfileTime, kFixed},
                                    {"periodType", kProfilePeriodType, kMessage, kTypeFields},
                                    {"period", kProfilePeriod},
                                    {"profileId", kProfileId, kId},
                                    {"attributeIndices", kProfileAttributes}};
constexpr Field kScopeFields[] = {{"profiles", kScopeProfiles, kMessage, kProfileFields}};
constexpr Field kResourceFields[] = {{"attributes", kResourceAttributes, kMessage, kPairFields}};
constexpr Field kResourceProfilesFields[] = {
    {"resource", kResource, kMessage, kResourceFields},
    {"scopeProfiles", kResourceScopes, kMessage, kScopeFields}};
constexpr Field kRequestFields[] = {
    {"resourceProfiles", kRequestResources, kMessage, kResourceProfilesFields},
    {"dictionary", kRequestDictionary, kMessage, kDictionaryFields}};

[[noreturn]] void Fail(const Field& field, absl::string_view why) {
  throw absl::InvalidArgumentError(absl::StrCat("the JSON is invalid: ", field.name, " ", why));
}

// One of 64 bits comes as text.
uint64_t NumberOf(const Json& value, const Field& field) {
  if (value.is_number_integer()) return value.get<uint64_t>();
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_float()) {
    const double real = value.get<double>();
    if (real >= 0 && real < 0x1p63 && real == std::floor(real)) return static_cast<uint64_t>(real);
  } else if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    if (uint64_t number = 0; absl::SimpleAtoi(text, &number)) return number;
    if (int64_t negative = 0; absl::SimpleAtoi(text, &negative)) return negative;
  }
  Fail(field, "is not a whole number");
}

// OTLP has hex for the ids of traces and spans. Writers differ on a profile's.
std::string IdOf(const std::string& text, const Field& field) {
  if (text.size() % 2 == 0 && std::ranges::all_of(text, absl::ascii_isxdigit))
    return absl::HexStringToBytes(text);
  if (std::string bytes; absl::Base64Unescape(text, &bytes)) return bytes;
  Fail(field, "is not an id");
}

void PutFields(const Json& object, absl::Span<const Field> fields, wire::Writer& out);

void PutValue(const Json& value, const Field& field, wire::Writer& out) {
  if (field.kind == kObsolete) Fail(field, "is of OTLP 1.8 or earlier; upgrade the sender");
  if (field.kind == kNumber) return out.add_uint64(field.number, NumberOf(value, field));
  if (field.kind == kFixed) return out.add_fixed64(field.number, NumberOf(value, field));
  if (field.kind == kMessage) {
    if (!value.is_object()) Fail(field, "is not an object");
    return wire::PutMessage(out, field.number,
                            [&](wire::Writer& nested) { PutFields(value, field.fields, nested); });
  }
  if (!value.is_string()) Fail(field, "is not text");
  const auto& text = value.get_ref<const std::string&>();
  wire::Put(out, field.number, field.kind == kId ? IdOf(text, field) : text);
}

void PutFields(const Json& object, absl::Span<const Field> fields, wire::Writer& out) {
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    // Protocol Buffers' own writers may give names as the schema spells them.
    const std::string name = absl::StrReplaceAll(key, {{"_", ""}});
    const auto* field = std::ranges::find_if(
        fields, [&](const Field& each) { return absl::EqualsIgnoreCase(each.name, name); });
    if (field == fields.end() || value.is_null()) continue;
    if (!value.is_array()) {
      PutValue(value, *field, out);
    } else if (field->kind == kNumber) {  // packed, by which layout.h tells a list from an index
      std::vector<uint64_t> numbers;
      for (const Json& each : value) numbers.push_back(NumberOf(each, *field));
      wire::Put(out, field->number, numbers);
    } else {
      for (const Json& each : value) PutValue(each, *field, out);
    }
  }
}

}  // namespace
}  // namespace otlp

size_t OtlpJsonMemory(absl::string_view json) {
  // Each of these starts a node of the parsed tree.
  const auto nodes = static_cast<size_t>(
      std::ranges::count_if(json, [](char c) { return absl::StrContains("{[,:", c); }));
  return 8 * json.size() + 96 * nodes;
}

absl::StatusOr<std::string> OtlpFromJson(absl::string_view json) try {
  const otlp::Json request = otlp::Json::parse(json, nullptr, false);
  if (!request.is_object()) return absl::InvalidArgumentError("the JSON is malformed or cut short");
  std::string bytes;
  wire::Writer out(bytes);
  otlp::PutFields(request, otlp::kRequestFields, out);
  return bytes;
} catch (const absl::Status& status) {
  return status;
}

}  // namespace brazier

// OTLP's JSON encoding, which is read by turning it into the binary one.
#pragma once

#include <string>

#include "base/status.h"

namespace brazier {

// No less than OtlpFromJson allocates for this text.
size_t OtlpJsonMemory(absl::string_view json);

// The request with the fields that ReadOtlp uses. Others are passed over, as OTLP requires.
absl::StatusOr<std::string> OtlpFromJson(absl::string_view json);

}  // namespace brazier

#include "profile/otlp/json.h"
#include "profile/otlp/otlp.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto request = brazier::OtlpFromJson({reinterpret_cast<const char*>(data), size});
  if (request.ok()) brazier::ReadOtlp(*request, 1 << 20, "id").IgnoreError();
  return 0;
}

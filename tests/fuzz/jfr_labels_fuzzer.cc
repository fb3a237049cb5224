#include "profile/formats/foreign/jfr_chunk.h"
#include "profile/formats/foreign/jfr_labels.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  brazier::jfr::ContextLabels labels({reinterpret_cast<const char*>(data), size}, 1 << 20);
  for (uint64_t context = 0; context < 4096; ++context) labels.Of(context);
  return 0;
} catch (const brazier::jfr::Malformed&) {
  return 0;
} catch (const brazier::jfr::ContextLabels::TooLarge&) {
  return 0;
}

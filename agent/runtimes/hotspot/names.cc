#include "agent/runtimes/hotspot/names.h"

#include "absl/strings/strip.h"
#include "base/text.h"

namespace brazier {

std::string StableStubName(absl::string_view name) {
  if (absl::ConsumePrefix(&name, "Stub Generator ") || absl::ConsumeSuffix(&name, " (stub gen)")) {
    absl::ConsumeSuffix(&name, "_stub");
  }
  return ValidUtf8(name);
}

}  // namespace brazier

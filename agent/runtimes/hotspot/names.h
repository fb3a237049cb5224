#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace brazier {

// "call_stub" for what JDK 26 calls "Stub Generator call_stub_stub", and so for later ones.
std::string StableStubName(absl::string_view name);

}  // namespace brazier

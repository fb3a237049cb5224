// How Java's classes are spelt, by the agent and by the reader of JFR files.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace brazier {

// "java/util/HashMap" becomes "java.util.HashMap". A generated class loses the serial number and
// address that the JVM gave it, so that it has one name in every run.
std::string StableClassName(absl::string_view internal_name);

// The same for a class that may be an array: "[[B" becomes "byte[][]".
std::string StableTypeName(absl::string_view internal_name);

}  // namespace brazier

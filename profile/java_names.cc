#include "profile/java_names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace brazier {
namespace {

// Removes the digits after `before`, and `keep` characters of it stay.
void DropNumber(std::string& name, absl::string_view before, size_t keep) {
  const size_t at = absl::string_view(name).rfind(before);
  if (at == std::string::npos) return;
  size_t end = at + before.size();
  while (end < name.size() && absl::ascii_isdigit(name[end])) ++end;
  const bool ends_part = end == name.size() || name[end] == '/';
  if (end > at + before.size() && ends_part) name.erase(at + keep, end - at - keep);
}

// The JVM puts "+0x7f31" after a hidden class's name. JFR and JVMTI put "/0x7f31", ".0x7f31" or a
// hash code there.
absl::string_view WithoutIdentity(absl::string_view name) {
  name = name.substr(0, name.rfind("+0x"));
  const size_t last = name.find_last_of("/.");
  const bool numbered =
      last != name.npos && last + 1 < name.size() && absl::ascii_isdigit(name[last + 1]);
  return numbered ? name.substr(0, last) : name;
}

}  // namespace

std::string StableClassName(absl::string_view internal_name) {
  std::string name(WithoutIdentity(internal_name));
  DropNumber(name, "$$Lambda$", 8);
  DropNumber(name, "$Proxy", 6);
  if (absl::StartsWith(name, "jdk/proxy")) DropNumber(name, "jdk/proxy", 9);
  if (absl::StrContains(name, "/reflect/Generated")) DropNumber(name, "Accessor", 8);
  std::ranges::replace(name, '/', '.');
  return name;
}

std::string StableTypeName(absl::string_view internal_name) {
  const size_t depth = std::min(internal_name.find_first_not_of('['), internal_name.size());
  const absl::string_view name = internal_name.substr(depth);
  std::string element =
      StableClassName(depth > 0 && name.size() > 2 ? name.substr(1, name.size() - 2) : name);
  constexpr const char* kPrimitives[] = {"Bbyte", "Cchar", "Ddouble", "Ffloat",
                                         "Iint",  "Jlong", "Sshort",  "Zboolean"};
  for (const char* primitive : kPrimitives) {
    if (depth > 0 && name.size() == 1 && name[0] == primitive[0]) element = primitive + 1;
  }
  for (size_t i = 0; i < depth; ++i) element += "[]";
  return element;
}

}  // namespace brazier

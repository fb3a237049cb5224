#include "profile/findings/finding.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/file.h"

namespace brazier::findings {

std::string Culprit::Function() const {
  const size_t place = name.rfind(" (");
  const bool has_file = place != name.npos && !file.empty() &&
                        absl::StartsWith(name.substr(place + 2), BaseName(file));
  return has_file ? name.substr(0, place) : name;
}

std::string Culprit::Text() const {
  if (name.empty()) return "code without a name";
  if (file.empty()) return name;
  return absl::StrCat(Function(), " (", BaseName(file), line != 0 ? absl::StrCat(":", line) : "",
                      ")");
}

void Explanation::Add(Explanation other) {
  std::ranges::move(other.findings, std::back_inserter(findings));
  std::ranges::move(other.remarks, std::back_inserter(remarks));
  checked.merge(other.checked);
  why_not.merge(other.why_not);
  growing.merge(other.growing);
}

}  // namespace brazier::findings

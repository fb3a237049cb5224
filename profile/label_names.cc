#include "profile/label_names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "profile/selector.h"

namespace brazier {

std::string LabelNameOf(absl::string_view text) {
  std::string name(text);
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c) && c != '.'; }, '_');
  return IsLabelName(name) ? name : "_" + name;
}

void MendLabelNames(Labels& labels) {
  for (auto next = labels.begin(); next != labels.end();) {
    const auto each = next++;
    if (IsLabelName(each->first)) continue;
    auto label = labels.extract(each);
    label.key() = LabelNameOf(label.key());
    while (labels.contains(label.key())) label.key() += '_';
    labels.insert(std::move(label));
  }
}

}  // namespace brazier

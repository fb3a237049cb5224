#include "collector/http/source_links.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/http/client.h"
#include "profile/selector.h"
#include "profile/views/hot_lines.h"

namespace brazier {

absl::Status SourceLinks::Add(const std::string& text) {
  const size_t equals = absl::StartsWith(text, "http") ? text.npos : text.find("=http");
  const std::string url = equals == text.npos ? text : text.substr(equals + 1);
  Pattern pattern = {equals == text.npos ? "" : text.substr(0, equals),
                     absl::StrSplit(url, absl::ByAnyChar("{}"))};
  if (!pattern.folder.empty() && pattern.folder.back() != '/') pattern.folder += '/';
  // Whoever sends a profile chooses its paths and labels, and must not choose the host.
  const std::string& start = pattern.parts.front();
  bool sound = (absl::StartsWith(url, "https://") || absl::StartsWith(url, "http://")) &&
               std::ranges::count(start, '/') >= 3 && pattern.parts.size() % 2 == 1 &&
               absl::StrContains(url, "{path}");
  for (size_t i = 1; sound && i < pattern.parts.size(); i += 2) {
    const std::string& name = pattern.parts[i];
    sound = IsLabelName(name);
    if (name != "path" && name != "line" && std::ranges::count(labels_, name) == 0)
      labels_.push_back(name);
  }
  if (!sound) {
    return absl::InvalidArgumentError(
        "give a pattern such as /app=https://HOST/{workload}/blob/main/{path}#L{line}");
  }
  patterns_.push_back(std::move(pattern));
  return absl::OkStatus();
}

std::string SourceLinks::UrlOf(const HotLine& line, bool is_own, const Labels& labels) const {
  const std::string file = SourcePathOf(line.code);
  for (const Pattern& pattern : patterns_) {
    absl::string_view path = file;
    if (pattern.folder.empty() ? !is_own : !absl::ConsumePrefix(&path, pattern.folder)) continue;
    std::string url = pattern.parts.front();
    for (size_t i = 1; i < pattern.parts.size() && !url.empty(); i += 2) {
      const std::string& name = pattern.parts[i];
      const std::string value = name == "path"   ? std::string(absl::StripPrefix(path, "/"))
                                : name == "line" ? absl::StrCat(line.line)
                                                 : LabelValue(labels, name);
      // A browser would resolve "..", which leads to another repository.
      if (value.empty() || absl::StrContains("/" + value + "/", "/../")) {
        url.clear();
      } else {
        absl::StrAppend(&url, absl::StrReplaceAll(EscapeUrlPart(value), {{"%2F", "/"}}),
                        pattern.parts[i + 1]);
      }
    }
    if (!url.empty()) return url;
  }
  return "";
}

}  // namespace brazier

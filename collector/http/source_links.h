// Links from hot lines to a team's repository, so that source never comes to the collector.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "profile/labels.h"

namespace brazier {

struct HotLine;

class SourceLinks {
 public:
  // "[FOLDER=]URL". The URL may hold {path}, {line} and any {LABEL}.
  absl::Status Add(const std::string& pattern);

  // Those that the patterns need.
  const std::vector<std::string>& labels() const { return labels_; }

  // By the first pattern that suits the line, or else empty. One without a folder is for the
  // program's own code.
  std::string UrlOf(const HotLine& line, bool is_own, const Labels& labels) const;

 private:
  struct Pattern {
    std::string folder;
    std::vector<std::string> parts;  // text and names in turn
  };

  std::vector<Pattern> patterns_;
  std::vector<std::string> labels_;
};

}  // namespace brazier

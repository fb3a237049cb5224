// Finds a function's source, and takes the part around its hot lines.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "profile/views/hot_lines.h"

namespace brazier {

inline constexpr size_t kMaxSourceBytes = 16 << 20;

struct Excerpt {
  struct Row {
    uint32_t line = 0;
    std::string text;
  };

  std::string path;       // where it was read
  std::vector<Row> rows;  // in order, with gaps
  bool doubtful = false;  // the lines do not fit the text, so it may be another version's
};

// `lines` are of one function in one file, and there is at least one.
Excerpt ExcerptOf(std::string path, absl::string_view text, absl::Span<const HotLine> lines);

// The same from a checkout, whose layout need not be the program's. It takes the file whose path
// ends most like the frame's, and that names the function. Nothing outside `folder` is read.
absl::StatusOr<Excerpt> ExcerptFromFolder(const std::string& folder,
                                          absl::Span<const HotLine> lines);

// Those of `lines` that are in the file of the first.
std::vector<HotLine> LinesOfFirstFile(absl::Span<const HotLine> lines);

}  // namespace brazier

#include "profile/views/hot_lines.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace brazier {

std::vector<HotLine> HotLines(const Profile& profile, absl::Span<const uint32_t> is_other) {
  std::vector<HotLine> lines;
  std::map<std::pair<absl::string_view, uint32_t>, uint32_t> numbers;
  std::vector<uint32_t> line_of_frame(profile.frame_count(), UINT32_MAX);
  for (uint32_t id = 0; id < profile.frame_count(); ++id) {
    const Frame& frame = profile.frame(FrameId{id});
    if (frame.line == 0 || is_other[id] != 0) continue;
    const auto [known, added] =
        numbers.try_emplace({profile.string(frame.file), frame.line}, lines.size());
    if (added) lines.push_back({CodeNameOf(profile, FrameId{id}), frame.line, frame.start_line});
    line_of_frame[id] = known->second;
  }
  const std::vector<Cost> costs = CostsOf(profile, profile.samples, line_of_frame, lines.size());
  for (size_t i = 0; i < lines.size(); ++i) lines[i].cost = costs[i];
  std::vector<int64_t> heaviest(lines.size());
  for (const Sample& sample : profile.samples) {
    for (const FrameId frame : profile.stack(sample.stack)) {
      const uint32_t i = line_of_frame[Index(frame)];
      if (i == UINT32_MAX || sample.weight <= heaviest[i]) continue;
      heaviest[i] = sample.weight;
      lines[i].series = sample.series;
    }
  }
  std::erase_if(lines, [](const HotLine& line) { return line.cost.total.weight <= 0; });
  std::ranges::sort(lines, {}, [](const HotLine& line) {
    return std::tuple(-line.cost.total.weight, line.code.file, line.line);
  });
  return lines;
}

std::string SourcePathOf(const CodeName& code) {
  absl::string_view package = code.name;
  const bool is_script = absl::EndsWith(code.name, ")");
  if (!IsLanguage(code.kind) || is_script || absl::StrContains(code.file, '/'))
    return std::string(code.file);
  for (int part = 0; part < 2; ++part) {  // the method, and the class
    const size_t dot = package.rfind('.');
    package = package.substr(0, dot == package.npos ? 0 : dot);
  }
  return absl::StrCat(absl::StrReplaceAll(package, {{".", "/"}}), package.empty() ? "" : "/",
                      code.file);
}

}  // namespace brazier

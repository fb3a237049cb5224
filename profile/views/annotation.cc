#include "profile/views/annotation.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/fold.h"
#include "profile/quality.h"
#include "profile/views/summary.h"

namespace brazier {
namespace {

constexpr size_t kMaxFunctions = 5;

// 3 for the whole name, 2 for its last part, 1 for any other, and otherwise 0.
int Likeness(absl::string_view name, absl::string_view wanted) {
  const absl::string_view bare = name.substr(0, name.rfind(" ("));
  if (name == wanted || bare == wanted) return 3;
  if (absl::ConsumeSuffix(&(name = bare), wanted) && absl::StrContains(".:#/\\", name.back()))
    return 2;
  return absl::StrContains(bare, wanted) ? 1 : 0;
}

// The heaviest first.
std::vector<uint32_t> Choose(const FunctionTable& functions, absl::Span<const Cost> costs,
                             absl::string_view wanted) {
  ConsumeFoldedSuffix(wanted);
  std::vector<int> likeness(functions.size());
  for (uint32_t i = 0; i < functions.size(); ++i) {
    if (costs[i].total.weight <= 0) continue;
    likeness[i] =
        std::max(Likeness(functions[i].name, wanted), Likeness(functions[i].plain_name, wanted));
  }
  const int best = std::max(std::ranges::max(likeness), 1);
  std::vector<uint32_t> chosen;
  for (uint32_t i = 0; i < likeness.size(); ++i) {
    if (likeness[i] == best) chosen.push_back(i);
  }
  std::ranges::stable_sort(chosen, std::greater(),
                           [&](uint32_t i) { return costs[i].total.weight; });
  return chosen;
}

std::string Listing(absl::Span<const HotLine> lines, int64_t whole, const SourceFinder& find) {
  absl::StatusOr<Excerpt> source = find(lines);
  std::map<uint32_t, std::pair<Cost, std::string>> rows;
  for (const HotLine& line : lines) rows[line.line].first = line.cost;
  std::string text = Printable(source.ok() ? source->path : SourcePathOf(lines[0].code));
  if (!source.ok()) {
    absl::StrAppend(&text, "\nNo source: ", Printable(source.status().message()));
  } else {
    for (Excerpt::Row& row : source->rows) rows[row.line].second = std::move(row.text);
    if (source->doubtful) text += "\nThe lines do not fit this text. It may be another version's.";
  }
  text += "\n\n   Self   Total   Line\n";
  const auto share = [&](const Estimate& part) {
    return part.weight > 0 ? FormatShare(part.weight, whole) : "";
  };
  uint32_t next = rows.begin()->first;
  for (const auto& [line, row] : rows) {
    if (source.ok() && line != next) absl::StrAppendFormat(&text, "%22s\n", "...");
    next = line + 1;
    absl::StrAppendFormat(&text, "%7s %7s %6d  %s", share(row.first.self), share(row.first.total),
                          line, Printable(absl::StrReplaceAll(row.second, {{"\t", "    "}})));
    absl::StripTrailingAsciiWhitespace(&text);
    text += '\n';
  }
  return text;
}

}  // namespace

absl::StatusOr<std::string> Annotation(const Profile& profile, absl::string_view wanted,
                                       const SourceFinder& find) {
  FunctionTable functions(/*paths=*/true);
  const std::vector<uint32_t> function_of = functions.AddFrames(profile);
  const std::vector<Cost> costs = CostsOf(profile, profile.samples, function_of, functions.size());
  const std::vector<uint32_t> chosen = Choose(functions, costs, wanted);
  const Quality all = QualityOf(profile);
  for (uint32_t i = 0; chosen.empty() && i < functions.size(); ++i) {
    if (Likeness(functions[i].name, wanted) < 2) continue;
    return absl::NotFoundError(
        absl::StrCat(Printable(functions[i].name),
                     " is left out by the filters or the event; try --frames all"));
  }
  if (chosen.empty()) {
    return absl::NotFoundError(absl::StrCat("'", Printable(wanted), "' is in none of the ",
                                            FormatCount(all.samples),
                                            " samples; 'brazier report' lists their functions"));
  }
  std::string text;
  for (const uint32_t function : absl::MakeSpan(chosen).subspan(0, kMaxFunctions)) {
    const int64_t whole = costs[function].total.weight;
    absl::StrAppend(&text, text.empty() ? "" : "\n", Printable(functions[function].name), ": ",
                    FormatShare(whole, all.weight), " of ", FormatCount(all.samples),
                    " samples. The shares below are of that.\n");
    std::vector<uint32_t> is_other;
    for (const uint32_t each : function_of) is_other.push_back(each != function);
    std::vector<HotLine> lines = HotLines(profile, is_other);
    if (lines.empty()) {
      const bool native = functions[function].kind == FrameKind::kNative;
      absl::StrAppend(&text, "The profile has no lines for it.",
                      native ? " Machine code needs DWARF for those.\n" : "\n");
    }
    int64_t placed = 0;
    for (const HotLine& line : lines) placed = SaturatingAdd(placed, line.cost.total.weight);
    if (placed > 0 && placed < whole)
      absl::StrAppend(&text, FormatShare(whole - placed, whole), " of it has no line.\n");
    // Two programs, or two static functions, may have one name.
    for (size_t files = 0; !lines.empty() && files < kMaxFunctions; ++files) {
      const std::vector<HotLine> of_file = LinesOfFirstFile(lines);
      text += Listing(of_file, whole, find);
      std::erase_if(lines,
                    [&](const HotLine& one) { return one.code.file == of_file[0].code.file; });
    }
  }
  if (chosen.size() > kMaxFunctions)
    absl::StrAppend(&text, "\n", chosen.size() - kMaxFunctions, " more have such a name.\n");
  return text;
}

}  // namespace brazier

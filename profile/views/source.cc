#include "profile/views/source.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"

namespace brazier {
namespace {

constexpr uint32_t kContext = 3;       // lines on each side of a hot one
constexpr uint32_t kDeclaration = 12;  // lines from a function's start to its name, for decorators
constexpr size_t kMaxRows = 1000;
constexpr size_t kMaxRowBytes = 240;
constexpr size_t kMaxEntries = 1'000'000;  // of a folder and all under it
constexpr size_t kMaxCandidates = 64;

// The innermost word of a name that its source must have too. Empty if there is none.
absl::string_view WrittenName(absl::string_view name) {
  name = name.substr(0, name.rfind(" ("));
  absl::string_view found;
  int depth = 0;
  for (size_t at = 0; at < name.size();) {
    const auto* end = std::find_if_not(name.begin() + at, name.end(),
                                       [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
    const absl::string_view word = name.substr(at, end - name.begin() - at);
    if (word.empty()) {
      depth += absl::StrContains("<([{", name[at]) - absl::StrContains(">)]}", name[at]);
      ++at;
      continue;
    }
    at += word.size();
    // Compilers number closures and clones, and runtimes have words for them.
    constexpr absl::string_view kMadeUp[] = {"",     "func",      "cold",   "part",  "isra",
                                             "fm",   "constprop", "lambda", "block", "in",
                                             "_FUN", "operator",  "gowrap"};
    const absl::string_view stem = word.substr(0, word.find_last_not_of("0123456789") + 1);
    if (depth <= 0 && std::ranges::count(kMadeUp, stem) == 0) found = word;
  }
  return found;
}

// How many parts, from their ends, two paths share.
size_t SharedParts(absl::string_view first, absl::string_view second) {
  const std::vector<absl::string_view> a = absl::StrSplit(first, '/');
  const std::vector<absl::string_view> b = absl::StrSplit(second, '/');
  return std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
}

// Those with the file's name, by how much more of its path they have.
using Candidates = std::map<size_t, std::set<std::string>, std::greater<>>;

absl::StatusOr<Candidates> FindNamesakes(const std::string& folder, absl::string_view wanted) {
  namespace fs = std::filesystem;
  Candidates found;
  std::error_code error;
  size_t entries = 0;
  for (fs::recursive_directory_iterator at(folder, fs::directory_options::skip_permission_denied,
                                           error);
       !error && at != end(at); at.increment(error)) {
    if (++entries > kMaxEntries)
      return absl::ResourceExhaustedError(folder + " has over a million files; give a part of it");
    const std::string& path = at->path().native();
    if (BaseName(path) == ".git") at.disable_recursion_pending();
    std::error_code gone;
    if (BaseName(path) == BaseName(wanted) && fs::is_regular_file(at->symlink_status(gone)))
      found[SharedParts(path, wanted)].insert(path);
  }
  if (error)
    return absl::NotFoundError(absl::StrCat("cannot read ", folder, ": ", error.message()));
  return found;
}

absl::StatusOr<std::string> ReadSource(const std::string& path) {
  ASSIGN_OR_RETURN(std::string text, ReadFile(path, kMaxSourceBytes));
  if (std::ranges::count(text, '\0') == 0) return text;
  return absl::InvalidArgumentError(path + " is not text in UTF-8; it may be in UTF-16");
}

}  // namespace

Excerpt ExcerptOf(std::string path, absl::string_view text, absl::Span<const HotLine> lines) {
  Excerpt excerpt = {std::move(path)};
  const uint32_t start = lines.front().start_line;
  std::set<uint32_t> hot, shown;
  for (const HotLine& line : lines) {
    hot.insert(line.line);
    const uint32_t first = line.line > kContext ? line.line - kContext : 1;
    for (uint32_t i = 0; i <= 2 * kContext && shown.size() < kMaxRows; ++i) {
      if (first + i <= line.line + kContext && (first + i >= start || line.line < start))
        shown.insert(first + i);
    }
  }
  shown.insert(start);
  const absl::string_view name = WrittenName(lines.front().code.name);
  // A closure's first line does not have its function's name.
  const bool declared = start != 0 && lines.front().code.name.find_first_of("<{$") == name.npos &&
                        !absl::StrContains(lines.front().code.name, ".func") &&
                        !absl::StartsWith(lines.front().code.name, "block ");
  bool named = !declared && absl::StrContains(text, name);
  uint32_t number = 0;
  for (absl::string_view row : absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    row = absl::StripTrailingAsciiWhitespace(row);
    named |= number + kContext >= start && number <= start + kDeclaration &&
             absl::StrContains(row, name);
    excerpt.doubtful |= row.empty() && hot.contains(number);
    if (shown.contains(number))
      excerpt.rows.push_back({number, std::string(row.substr(0, kMaxRowBytes))});
  }
  excerpt.doubtful |= !named || *hot.rbegin() > number;
  return excerpt;
}

absl::StatusOr<Excerpt> ExcerptFromFolder(const std::string& folder,
                                          absl::Span<const HotLine> lines) {
  const CodeName& code = lines.front().code;
  const std::string wanted = SourcePathOf(code);
  ASSIGN_OR_RETURN(const Candidates candidates, FindNamesakes(folder, wanted));
  // The program may have a base.py as well as its library.
  const size_t least = RoleOf(code).part == CodeRole::kOwn ? 1 : 2;
  size_t tried = 0;
  absl::Status unread;
  for (const auto& [parts, paths] : candidates) {
    std::vector<Excerpt> fitting;
    for (const std::string& path : paths) {
      if (parts < least || ++tried > kMaxCandidates) break;
      const absl::StatusOr<std::string> text = ReadSource(path);
      unread.Update(text.status());
      if (text.ok() && absl::StrContains(*text, WrittenName(code.name)))
        fitting.push_back(ExcerptOf(path, *text, lines));
    }
    if (!std::ranges::all_of(fitting, &Excerpt::doubtful))
      std::erase_if(fitting, [](const Excerpt& one) { return one.doubtful; });
    if (fitting.size() == 1) return std::move(fitting.front());
    if (fitting.size() > 1) {
      return absl::FailedPreconditionError(absl::StrCat(
          "it may be ", fitting[0].path, " or ", fitting[1].path, "; give a narrower folder"));
    }
  }
  RETURN_IF_ERROR(unread);
  return absl::NotFoundError(absl::StrCat(folder, " has no ", wanted, " with this function"));
}

std::vector<HotLine> LinesOfFirstFile(absl::Span<const HotLine> lines) {
  std::vector<HotLine> kept(lines.begin(), lines.end());
  std::erase_if(kept, [&](const HotLine& line) { return line.code.file != lines[0].code.file; });
  return kept;
}

}  // namespace brazier

#include "agent/symbols/source_maps/syntax.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace brazier {
namespace {

void SkipSpace(absl::string_view& code) { code = absl::StripLeadingAsciiWhitespace(code); }

absl::string_view TakeWord(absl::string_view& code) {
  const absl::string_view word = WordAt(code);
  code.remove_prefix(word.size());
  SkipSpace(code);
  return word;
}

bool TakeKeyword(absl::string_view& code, absl::string_view keyword) {
  return WordAt(code) == keyword && !TakeWord(code).empty();
}

bool TakeSign(absl::string_view& code, absl::string_view sign) {
  const bool found = absl::ConsumePrefix(&code, sign);
  SkipSpace(code);
  return found;
}

bool TakeParentheses(absl::string_view& code) {
  if (!absl::StartsWith(code, "(")) return false;
  for (size_t at = 0, depth = 0; at < code.size(); ++at) {
    if (code[at] == '(') ++depth;
    if (code[at] != ')' || --depth > 0) continue;
    code.remove_prefix(at + 1);
    SkipSpace(code);
    return true;
  }
  return false;
}

// `const NAME =` or `const NAME: Type =`, as the whole of a statement so far.
absl::string_view VariableBefore(absl::string_view before) {
  before = absl::StripTrailingAsciiWhitespace(before);
  if (!absl::ConsumeSuffix(&before, "=")) return {};
  before.remove_prefix(before.find_last_of(";=") + 1);
  SkipSpace(before);
  TakeKeyword(before, "export");
  if (!TakeKeyword(before, "const") && !TakeKeyword(before, "let") && !TakeKeyword(before, "var"))
    return {};
  const absl::string_view name = TakeWord(before);
  return before.empty() || before[0] == ':' ? name : "";
}

}  // namespace

absl::string_view WordAt(absl::string_view code) {
  return code.substr(0, std::ranges::find_if_not(code, IsWordCharacter) - code.begin());
}

std::optional<size_t> FunctionAt(absl::string_view code) {
  const size_t size = code.size();
  if (WordAt(code) == "class") return 0;
  TakeKeyword(code, "async");
  if (TakeKeyword(code, "function")) {
    TakeSign(code, "*");
    TakeWord(code);
    return absl::StartsWith(code, "(") ? std::optional(size - code.size()) : std::nullopt;
  }
  const bool has_parameters = TakeParentheses(code) || !TakeWord(code).empty();
  return has_parameters && absl::StartsWith(code, "=>") ? std::optional<size_t>(0) : std::nullopt;
}

std::optional<size_t> FunctionNamedAt(absl::string_view code) {
  const size_t size = code.size();
  if (TakeWord(code).empty()) return std::nullopt;
  if (const size_t start = size - code.size(); TakeParentheses(code))
    return absl::StartsWith(code, "{") ? std::optional(start) : std::nullopt;
  if (!TakeSign(code, "=") && !TakeSign(code, ":")) return std::nullopt;
  const std::optional<size_t> start = FunctionAt(code);
  return start ? std::optional(size - code.size() + *start) : std::nullopt;
}

absl::string_view DeclaredName(absl::string_view line, size_t column) {
  absl::string_view code = absl::ClippedSubstr(line, column);
  const bool is_expression = FunctionAt(code) || absl::StartsWith(code, "(") ||
                             absl::StartsWith(code, "<") || WordAt(code) == "async";
  for (const char* modifier : {"export", "default", "abstract", "async"})
    TakeKeyword(code, modifier);
  if (TakeKeyword(code, "function") || TakeKeyword(code, "class")) {
    TakeSign(code, "*");
    const absl::string_view name = WordAt(code);
    if (!name.empty() && name != "extends" && name != "implements") return name;
  }
  return is_expression ? VariableBefore(line.substr(0, column)) : "";
}

}  // namespace brazier

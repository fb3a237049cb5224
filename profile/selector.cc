#include "profile/selector.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "profile/attributes.h"
#include "profile/label_names.h"

namespace brazier {
namespace {

constexpr size_t kMaxSelectorBytes = 16 << 10;
constexpr size_t kMaxMatchers = 32;
constexpr int64_t kMaxPatternMemory = 1 << 20;

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; }
bool IsQuote(char c) { return c == '"' || c == '\'' || c == '`'; }

class Parser {
 public:
  explicit Parser(absl::string_view text) : size_(text.size()), rest_(text) {}

  absl::StatusOr<std::vector<Selector::Matcher>> Matchers() {
    std::vector<Selector::Matcher> matchers;
    const bool braced = Take("{");
    while (!AtEnd() && rest_.front() != '}') {
      if (matchers.size() == kMaxMatchers) return Expected("at most 32 matchers");
      ASSIGN_OR_RETURN(matchers.emplace_back(), Matcher());
      if (!Take(",")) break;
    }
    if (braced && !Take("}")) return Expected("',' or '}'");
    if (!AtEnd()) return Expected(braced ? "nothing more" : "','");
    return matchers;
  }

 private:
  absl::StatusOr<Selector::Matcher> Matcher() {
    Selector::Matcher matcher;
    ASSIGN_OR_RETURN(matcher.name, Name());
    if (Take("=~")) {
      matcher.regular = true;
    } else if (Take("!~")) {
      matcher.regular = matcher.negated = true;
    } else if (Take("!=")) {
      matcher.negated = true;
    } else if (!Take("=")) {
      return Expected("=, !=, =~ or !~, as in {pod=\"cart-0\"}");
    }
    ASSIGN_OR_RETURN(matcher.value, Quoted());
    if (matcher.regular) {
      ASSIGN_OR_RETURN(matcher.pattern, Pattern::Compile(matcher.value));
    }
    return matcher;
  }

  // In quotes it may be any text, and stands for the name that an upload's label would get.
  absl::StatusOr<std::string> Name() {
    if (IsQuote(rest_.front())) {
      ASSIGN_OR_RETURN(const std::string text, Quoted());
      if (text.empty()) return Expected("a label name");
      return LabelNameOf(text);
    }
    std::string name(rest_.begin(), std::ranges::find_if_not(rest_, IsNameCharacter));
    if (!IsLabelName(name)) return Expected("a label name");
    rest_.remove_prefix(name.size());
    return name;
  }

  absl::StatusOr<std::string> Quoted() {
    const char quote = AtEnd() ? '\0' : rest_.front();
    if (!IsQuote(quote)) return Expected("a value in quotes");
    const bool raw = quote == '`';
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != quote) end += rest_[end] == '\\' && !raw ? 2 : 1;
    if (end >= rest_.size()) return Expected("a value with a closing quote");
    std::string value(rest_.substr(1, end - 1));
    if (!raw && !absl::CUnescape(rest_.substr(1, end - 1), &value)) {
      return Expected("known escapes only; write a backslash as \\\\");
    }
    rest_.remove_prefix(end + 1);
    return value;
  }

  bool AtEnd() { return (rest_ = absl::StripLeadingAsciiWhitespace(rest_)).empty(); }
  bool Take(absl::string_view word) { return !AtEnd() && absl::ConsumePrefix(&rest_, word); }

  absl::Status Expected(absl::string_view what) const {
    return absl::InvalidArgumentError(
        absl::StrCat("bad selector at character ", size_ - rest_.size() + 1, ": expected ", what));
  }

  size_t size_;
  absl::string_view rest_;
};

}  // namespace

struct Pattern::Program : RE2 {
  using RE2::RE2;
};

absl::StatusOr<Pattern> Pattern::Compile(absl::string_view text) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_dot_nl(true);
  options.set_max_mem(kMaxPatternMemory);
  Pattern pattern;
  pattern.program_ = std::make_shared<Program>(std::string(text), options);
  if (pattern.program_->ok()) return pattern;
  return absl::InvalidArgumentError("bad regular expression: " + pattern.program_->error());
}

bool Pattern::MatchesAll(absl::string_view text) const {
  return program_ && RE2::FullMatch({text.data(), text.size()}, *program_);
}

bool Pattern::FoundIn(absl::string_view text) const {
  return program_ && RE2::PartialMatch({text.data(), text.size()}, *program_);
}

bool IsLabelName(absl::string_view name) {
  return !name.empty() && (absl::ascii_isalpha(name[0]) || name[0] == '_') &&
         std::ranges::all_of(name, IsNameCharacter);
}

const std::string& LabelValue(const Labels& labels, const std::string& name) {
  static const std::string absent;
  const auto found = labels.find(name);
  return found == labels.end() ? absent : found->second;
}

bool Selector::Matcher::Matches(absl::string_view text) const {
  if (if_present && text.empty()) return true;
  return (regular ? pattern.MatchesAll(text) : text == value) != negated;
}

absl::StatusOr<Selector> Selector::Parse(absl::string_view text) {
  if (text.size() > kMaxSelectorBytes) {
    return absl::InvalidArgumentError("bad selector: longer than 16 KiB");
  }
  Selector selector;
  ASSIGN_OR_RETURN(selector.matchers_, Parser(text).Matchers());
  return selector;
}

Selector Selector::Of(const Labels& labels) {
  Selector selector;
  for (const auto& [name, value] : labels) selector.matchers_.push_back({name, value});
  return selector;
}

bool Selector::Matches(const Labels& labels) const {
  return std::ranges::all_of(matchers_, [&](const Matcher& matcher) {
    return matcher.Matches(LabelValue(labels, matcher.name));
  });
}

std::string Selector::FixedValue(absl::string_view name) const {
  for (const Matcher& matcher : matchers_) {
    if (matcher.name == name && !matcher.negated && !matcher.regular) return matcher.value;
  }
  return "";
}

absl::Status Selector::Restrict(const std::string& name, const std::vector<std::string>& values) {
  Matcher matcher{.name = name, .regular = true};
  matcher.value = absl::StrJoin(values, "|", [](std::string* out, const std::string& value) {
    out->append(RE2::QuoteMeta(value));
  });
  // The empty pattern would match an absent label.
  if (values.empty()) matcher.value = "[^\\s\\S]";
  ASSIGN_OR_RETURN(matcher.pattern, Pattern::Compile(matcher.value));
  matchers_.push_back(std::move(matcher));
  return absl::OkStatus();
}

Selector Selector::Take(const Labels& labels) {
  Selector taken;
  for (Matcher& matcher : std::exchange(matchers_, {}))
    (labels.contains(matcher.name) ? taken : *this).matchers_.push_back(std::move(matcher));
  return taken;
}

Selector Selector::DeferAttributes() {
  Selector deferred;
  for (Matcher& matcher : matchers_) {
    if (!IsAttribute(matcher.name)) continue;
    deferred.matchers_.push_back(matcher);
    matcher.if_present = true;
  }
  return deferred;
}

std::string Selector::ToString() const {
  const auto spell = [](std::string* out, const Matcher& matcher) {
    const char* relation =
        matcher.regular ? (matcher.negated ? "!~" : "=~") : (matcher.negated ? "!=" : "=");
    absl::StrAppend(out, matcher.name, relation, "\"", absl::Utf8SafeCEscape(matcher.value), "\"");
  };
  return absl::StrCat("{", absl::StrJoin(matchers_, ",", spell), "}");
}

}  // namespace brazier

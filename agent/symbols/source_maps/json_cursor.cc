#include "agent/symbols/source_maps/json_cursor.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"

namespace brazier {
namespace {

constexpr size_t kLongestName = 64;

// Of the start of a string's rest that stands for itself.
size_t PlainLength(absl::string_view text) {
  return std::ranges::find_if(text, [](char c) { return c == '"' || c == '\\'; }) - text.begin();
}

}  // namespace

char JsonCursor::Peek() {
  for (; !failed_; ++offset_) {
    const absl::string_view rest = text_.From(offset_);
    if (rest.empty()) break;
    if (!absl::ascii_isspace(rest[0])) return rest[0];
  }
  return 0;
}

bool JsonCursor::Take(char expected) {
  if (Peek() != expected) return false;
  ++offset_;
  return true;
}

void JsonCursor::List(char open, char close, absl::FunctionRef<void()> visit) {
  if (!Take(open)) return Fail();
  if (Take(close)) return;
  do {
    visit();
  } while (Take(','));
  if (!Take(close)) Fail();
}

void JsonCursor::Members(absl::FunctionRef<void(const std::string&)> visit) {
  List('{', '}', [&] {
    const std::string name = Text(kLongestName);
    Take(':') ? visit(name) : Fail();
  });
}

void JsonCursor::Elements(absl::FunctionRef<void()> visit) {
  Peek() == 'n' ? Skip() : List('[', ']', visit);
}

uint32_t JsonCursor::Number() {
  Peek();
  const absl::string_view rest = text_.From(offset_, 16).substr(0, 16);
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), number);
  offset_ += end - rest.begin();
  if (error != std::errc()) Fail();
  return number;
}

std::string JsonCursor::Text(size_t limit) {
  const uint32_t start = offset_;
  std::string text = Take('"') ? Decode(limit, std::nullopt) : "";
  offset_ = start;
  Skip();
  return text;
}

// Only the nesting of what is skipped is checked.
void JsonCursor::Skip() {
  uint32_t depth = 0;
  do {
    const char next = Peek();
    if (next == '"') {
      SkipText([](uint32_t) {});
    } else if (next == '[' || next == '{') {
      ++offset_, ++depth;
    } else if (depth > 0 && (next == ']' || next == '}')) {
      ++offset_, --depth;
    } else if (depth > 0 && (next == ',' || next == ':')) {
      ++offset_;
    } else {
      const absl::string_view rest = text_.From(offset_, 32).substr(0, 32);
      const size_t length = std::min(rest.size(), rest.find_first_of(",:[]{}\" \t\r\n"));
      if (next == 0 || length == 0) return Fail();
      offset_ += length;
    }
  } while (depth > 0);
}

void JsonCursor::SkipText(absl::FunctionRef<void(uint32_t)> line) {
  if (!Take('"')) return Fail();
  line(offset_);
  while (!failed_) {
    const absl::string_view rest = text_.From(offset_);
    if (const size_t plain = PlainLength(rest); plain > 0) {
      offset_ += plain;
    } else if (const std::optional<char> next = SpecialByte(); !next) {
      return;
    } else if (next == '\n') {
      line(offset_);
    }
  }
}

char16_t JsonCursor::Escape() {
  constexpr absl::string_view kLetters = "nrtbf\"\\/", kMeanings = "\n\r\t\b\f\"\\/";
  const absl::string_view rest = text_.From(offset_, 6).substr(0, 6);
  uint16_t unit = 0;
  if (const size_t index = rest.size() > 1 ? kLetters.find(rest[1]) : rest.npos;
      index != rest.npos) {
    offset_ += 2;
    return kMeanings[index];
  }
  if (rest.size() < 6 || rest[1] != 'u' ||
      std::from_chars(rest.begin() + 2, rest.end(), unit, 16).ptr != rest.end())
    Fail();
  offset_ += 6;
  return unit;
}

std::optional<char> JsonCursor::SpecialByte() {
  const absl::string_view rest = text_.From(offset_);
  if (absl::StartsWith(rest, "\\")) {
    const char16_t unit = Escape();
    if (!failed_) return static_cast<char>(std::min<char16_t>(unit, 0x80));
  } else if (rest.empty()) {
    Fail();
  } else {
    ++offset_;
  }
  return std::nullopt;
}

std::string JsonCursor::Decode(size_t limit, std::optional<char> until) {
  std::string text;
  while (text.size() < limit && !failed_) {
    const absl::string_view rest = text_.From(offset_).substr(0, limit - text.size());
    if (const size_t plain = PlainLength(rest); plain > 0) {
      text.append(rest.data(), plain);
      offset_ += plain;
      continue;
    }
    if (!absl::StartsWith(rest, "\\")) break;
    std::u16string units(1, Escape());
    if (until && units[0] == static_cast<char16_t>(*until)) break;
    const bool paired = (units[0] & 0xfc00) == 0xd800;
    if (paired && absl::StartsWith(text_.From(offset_, 2), "\\u")) units += Escape();
    text += ToUtf8(units);
  }
  return text;
}

}  // namespace brazier

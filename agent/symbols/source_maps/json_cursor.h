#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "agent/symbols/source_maps/window.h"

namespace brazier {

// Reads JSON in place, so that a string of many megabytes costs no memory and can be come back to.
// After an error it stays failed, and gives nothing more.
class JsonCursor {
 public:
  explicit JsonCursor(Window text) : text_(std::move(text)) {}

  uint32_t offset() const { return offset_; }
  void Seek(uint32_t offset) { offset_ = offset; }
  bool failed() const { return failed_; }
  void Fail() { failed_ = true; }

  // The next character after any space, or 0.
  char Peek();

  // These read one value. A visitor must read one too.
  void Members(absl::FunctionRef<void(const std::string& name)> visit);
  void Elements(absl::FunctionRef<void()> visit);
  uint32_t Number();
  std::string Text(size_t limit);  // empty for null, and cut at the limit
  void Skip();

  // Skips a string, and gives the offset at which each of its lines starts.
  void SkipText(absl::FunctionRef<void(uint32_t offset)> line);

  // Within a string: its next byte, or none after its closing quote. An escape that is not ASCII
  // gives 0x80.
  std::optional<char> Byte() {
    const absl::string_view rest = text_.From(offset_);
    if (rest.empty() || rest[0] == '\\' || rest[0] == '"') return SpecialByte();
    ++offset_;
    return rest[0];
  }

  // Within a string: its text up to the end of the line, or the limit.
  std::string Line(size_t limit) { return Decode(limit, '\n'); }

 private:
  bool Take(char expected);
  void List(char open, char close, absl::FunctionRef<void()> visit);
  char16_t Escape();
  std::optional<char> SpecialByte();
  std::string Decode(size_t limit, std::optional<char> until);

  Window text_;
  uint32_t offset_ = 0;
  bool failed_ = false;
};

}  // namespace brazier

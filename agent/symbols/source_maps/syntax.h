// The little of JavaScript's and TypeScript's syntax that naming a function needs. Each function is
// given a piece of code that starts at a token, and finds nothing where it is not sure.
#pragma once

#include <cstddef>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/string_view.h"

namespace brazier {

// How much code they should be given.
inline constexpr size_t kLookAhead = 256;

inline bool IsWordCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '$' || c == '#' || (c & 0x80) != 0;
}

// The identifier, keyword or number at the start, if any.
absl::string_view WordAt(absl::string_view code);

// Where the engine says that the function expression at the start begins: at the parenthesis after
// `function` and its name, or at the first token of an arrow function or a class.
std::optional<size_t> FunctionAt(absl::string_view code);

// The same for the function that the identifier at the start gives its name to, as in `f = () =>`,
// `f: function (` or `f(x) {`.
std::optional<size_t> FunctionNamedAt(absl::string_view code);

// The name of the function or class that starts `column` bytes into a line: its own, or else that
// of the variable which is declared as it.
absl::string_view DeclaredName(absl::string_view line, size_t column);

}  // namespace brazier

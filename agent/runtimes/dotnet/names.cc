#include "agent/runtimes/dotnet/names.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "base/text.h"

namespace brazier {
namespace {

constexpr size_t kMaxNesting = 16;

// The compiler's names are "<ORIGIN>REST", where the first letter of the rest says what it is.
struct Generated {
  static std::optional<Generated> Parse(absl::string_view name) {
    int depth = 0;
    for (size_t i = 0; i < name.size() && name[0] == '<'; ++i) {
      depth += static_cast<int>(name[i] == '<') - static_cast<int>(name[i] == '>');
      if (depth == 0) return Generated{name.substr(1, i - 1), name.substr(i + 1)};
    }
    return std::nullopt;
  }

  absl::string_view origin;
  absl::string_view rest;
};

bool IsStateMachine(absl::string_view type) {
  const std::optional<Generated> made = Generated::Parse(type);
  return made && !made->origin.empty() &&
         (made->rest == "d" || absl::StartsWith(made->rest, "d__") ||
          absl::StartsWith(made->rest, "d`"));
}

bool IsClosure(absl::string_view type) { return absl::StartsWith(type, "<>c"); }

// The method that the user wrote, and the lambda or local function within it.
struct Source {
  static Source Of(absl::string_view name, size_t depth = 0) {
    const std::optional<Generated> made = Generated::Parse(name);
    if (!made || made->origin.empty() || depth == kMaxNesting) return {std::string(name)};
    Source source = Of(made->origin, depth + 1);
    absl::string_view rest = made->rest;
    if (absl::ConsumePrefix(&rest, "b__")) {
      absl::StrAppend(&source.within, ".{lambda#", rest.substr(rest.rfind('_') + 1), "}");
    } else if (absl::ConsumePrefix(&rest, "g__")) {
      absl::StrAppend(&source.within, ".", rest.substr(0, rest.find('|')));
    } else if (IsStateMachine(name)) {
      std::ranges::replace(source.method, '-', '.');  // a type's name can have no dots
    } else if (!rest.empty() && rest != "$") {        // those two are a program's Main
      return {std::string(name)};
    }
    return source;
  }

  std::string method;
  std::string within;
};

// Without its count of parameters, or the mark of a type that is private to its file.
absl::string_view TypeName(absl::string_view name) {
  if (const std::optional<Generated> made = Generated::Parse(name);
      made && absl::StartsWith(made->rest, "F") && absl::StrContains(made->rest, "__")) {
    name = made->rest.substr(made->rest.find("__") + 2);
  }
  return name.substr(0, name.rfind('`'));
}

std::string Bracketed(absl::Span<const std::string> parameters) {
  return parameters.empty() ? "" : absl::StrCat("<", absl::StrJoin(parameters, ","), ">");
}

// `owner` is a TypeOrMethodDef.
std::vector<std::string> ReadParameters(const CliMetadata& metadata, uint32_t owner) {
  std::vector<std::string> names;
  for (const uint32_t row : metadata.Find(CliMetadata::kGenericParam, 2, owner))
    names.push_back(metadata.String(metadata.Cell(CliMetadata::kGenericParam, row, 3)));
  return names;
}

}  // namespace

DeclaredMethod DeclaredMethod::Read(const CliMetadata& metadata, uint32_t row) {
  using enum CliMetadata::Table;
  if (row == 0 || row > metadata.rows(kMethodDef)) return {};
  DeclaredMethod found = {.method = {metadata.String(metadata.Cell(kMethodDef, row, 3)),
                                     ReadParameters(metadata, row << 1 | 1)}};
  // A type owns the methods from its first to the next type's, perhaps by way of another table.
  uint32_t position = row;
  if (metadata.rows(kMethodPointer) > 0) {
    const std::vector<uint32_t> pointers = metadata.Find(kMethodPointer, 0, row);
    if (pointers.empty()) return {};
    position = pointers.front();
  }
  for (uint32_t type = metadata.LastAtMost(kTypeDef, 5, position);
       type != 0 && found.types.size() < kMaxNesting;) {
    found.types.insert(found.types.begin(), {metadata.String(metadata.Cell(kTypeDef, type, 1)),
                                             ReadParameters(metadata, type << 1)});
    found.space = metadata.String(metadata.Cell(kTypeDef, type, 2));
    const std::vector<uint32_t> nested = metadata.Find(kNestedClass, 0, type);
    type = nested.empty() ? 0 : metadata.Cell(kNestedClass, nested.front(), 1);
  }
  return found;
}

std::string DeclaredMethod::Name() const {
  if (types.empty() || method.name.empty()) return {};
  size_t written = types.size();  // the types that are the user's
  Source source = Source::Of(method.name);
  if (written > 1 && IsStateMachine(types.back().name)) {
    source = Source::Of(types[--written].name);
    // An iterator has other methods too, such as "System.IDisposable.Dispose".
    if (method.name != "MoveNext" && method.name[0] != '<') {
      const size_t dot = method.name.rfind('.');
      absl::StrAppend(&source.within, ".", method.name.substr(dot == 0 ? 0 : dot + 1));
    }
  }
  if (written > 1 && source.method != method.name && IsClosure(types[written - 1].name)) --written;

  std::string name = space;
  size_t shown = 0;  // generic parameters
  const auto new_parameters = [&](const Part& type) {
    const auto all = absl::MakeSpan(type.parameters);
    return all.subspan(std::min(std::exchange(shown, all.size()), all.size()));
  };
  for (const Part& type : absl::MakeSpan(types).first(written)) {
    absl::StrAppend(&name, name.empty() ? "" : ".", TypeName(type.name),
                    Bracketed(new_parameters(type)));
  }
  // The compiler's types have taken over the method's parameters.
  const auto taken_over = new_parameters(types.back());
  std::vector<std::string> parameters(taken_over.begin(), taken_over.end());
  parameters.insert(parameters.end(), method.parameters.begin(), method.parameters.end());
  absl::StrAppend(&name, ".", source.method, Bracketed(parameters), source.within);
  return ValidUtf8(absl::string_view(name).substr(0, CliMetadata::kMaxString));
}

}  // namespace brazier

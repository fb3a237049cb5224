#include "profile/formats/common/json.h"

#include <nlohmann/json.hpp>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "profile/formats/common/reader.h"

namespace brazier {
namespace {

constexpr size_t kTreeBytesPerByte = 16;  // what the parsed JSON may cost
constexpr size_t kMaxNesting = 64;

// Gives the brackets that would close text that is cut short, after dropping the unfinished value
// from `text`. Whole text needs none. Nothing if it is nested too deeply.
std::optional<std::string> Closers(absl::string_view& text) {
  std::string open, open_at_comma;
  size_t comma = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string) {
      at += c == '\\';
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '[' || c == '{') {
      open += c == '[' ? ']' : '}';
      if (open.size() > kMaxNesting) return std::nullopt;
    } else if ((c == ']' || c == '}') && !open.empty()) {
      open.pop_back();
    } else if (c == ',' && open.size() <= 4) {  // not within one stack or event
      comma = at;
      open_at_comma = open;
    }
  }
  if (open.empty()) return "";
  text = text.substr(0, comma);
  return std::string(open_at_comma.rbegin(), open_at_comma.rend());
}

}  // namespace

absl::Status ReadJson(Input& input, const ReadOptions& options, const Profile& profile,
                      absl::string_view what,
                      absl::FunctionRef<absl::Status(const nlohmann::json&, bool cut)> read) {
  ASSIGN_OR_RETURN(absl::string_view text, input.Rest(options.max_bytes / kTreeBytesPerByte));
  // A pasted file may have a comment above it, or a Markdown fence around it.
  text.remove_prefix(std::min(text.find('{'), text.size()));
  text = absl::StripSuffix(absl::StripTrailingAsciiWhitespace(text), "```");
  const std::optional<std::string> closers = Closers(text);
  if (!closers) return InvalidFile(what, "it is nested too deeply");
  const bool cut = !closers->empty();
  absl::Status status;
  try {
    status = read(nlohmann::json::parse(ValidUtf8(text) + *closers, nullptr, true,
                                        /*ignore_comments=*/true),
                  cut);
  } catch (const nlohmann::json::exception& error) {
    status = InvalidFile(what, Printable(absl::string_view(error.what()).substr(0, 300)));
  }
  if (!cut) return status;
  if (profile.samples.empty())
    return absl::DataLossError(absl::StrCat("the ", what, " file is cut short"));
  RETURN_IF_ERROR(status);
  return Tolerate(options, "it is cut short");
}

absl::Status InvalidFile(absl::string_view what, absl::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("the ", what, " file is invalid: ", why));
}

std::string JsonQuoted(absl::string_view text) { return nlohmann::json(ValidUtf8(text)).dump(); }

}  // namespace brazier

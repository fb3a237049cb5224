#include "agent/runtimes/php/names.h"

#include "absl/strings/match.h"
#include "agent/runtimes/php/reader.h"
#include "agent/runtimes/script_names.h"

namespace brazier {
namespace {

// "App\Cart::total (Cart.php)", "Cart::{closure} (Cart.php:12)", "{main} (index.php)" or "usort".
NamedFrame Describe(absl::Span<const std::string> texts, uint32_t first_line) {
  const std::string& file = texts[BZ_PHP_FILE];
  std::string name = texts[BZ_PHP_NAME].empty() ? "{main}" : texts[BZ_PHP_NAME];
  std::string place(BaseName(file));
  // A closure's name has its namespace before 8.4, and since then all that encloses it.
  if (!file.empty() && absl::StrContains(name, "{closure")) {
    name = "{closure}";
    absl::StrAppend(&place, ":", first_line);
  }
  // An anonymous class's name goes on after a NUL, with a count that differs between requests.
  const absl::string_view scope = texts[BZ_PHP_CLASS].c_str();
  if (!scope.empty()) name = absl::StrCat(scope, "::", name);
  return {.name = ScriptFrameName(name, place),
          .file = file,
          .start_line = first_line,
          .kind = FrameKind::kPhp};
}

// Only internal functions lack a first line and a file.
bool AreWhole(absl::Span<const std::string> texts, uint64_t first_line) {
  return texts.size() == BZ_PHP_TEXTS &&
         !texts[first_line != 0 ? BZ_PHP_FILE : BZ_PHP_NAME].empty();
}

std::optional<std::string> ReadText(RemoteMemory& memory, uint64_t text) {
  if (text == 0) return "";
  const uint64_t size = std::min<uint64_t>(memory.Get<bz_php_string>(text).length, kMaxScriptText);
  const std::string bytes = memory.Bytes(text + sizeof(bz_php_string), size);
  return bytes.empty() ? std::nullopt : std::optional(ValidUtf8(bytes));
}

}  // namespace

bool IsPermanentPhpText(RemoteMemory& memory, uint64_t text) {
  return text == 0 || (memory.Get<bz_php_string>(text).flags & BZ_PHP_PERMANENT) != 0;
}

PhpNames::Tables& PhpNames::tables() {
  if (tables_ == nullptr) tables_ = &process_.cache().Shared<Tables>();
  return *tables_;
}

const NamedFrame& PhpNames::Add(uint64_t stamp, absl::Span<const std::string> texts,
                                uint32_t first_line) {
  if (const NamedFrame* known = tables().functions.Find({family_, stamp})) return *known;
  const NamedFrame function = Describe(texts, first_line);
  return tables().functions.Insert({family_, stamp}, function,
                                   function.name.size() + function.file.size());
}

void PhpNames::Learn(const SentTexts& sent) {
  if (AreWhole(sent.texts, sent.own))
    Add(sent.frame.second >> BZ_PHP_LINE_BITS, sent.texts, sent.own);
}

const NamedFrame* PhpNames::Read(uint64_t address, uint64_t stamp) {
  RemoteMemory& memory = process_.memory();
  memory.Forget();
  bz_php php = {.settings = settings_};
  bz_php_forget(&php);
  if (!bz_php_take_function(process_.env(), &php, address) || (php.stamp & BZ_PHP_BY_CONTENT) == 0)
    return nullptr;
  // The next request would put other texts at the same addresses, unless they are permanent.
  const auto is_permanent = [&](uint64_t text) { return IsPermanentPhpText(memory, text); };
  if (stamp != php.stamp &&
      (stamp != bz_php_stamp_by_addresses(&php) || !std::ranges::all_of(php.texts, is_permanent)))
    return nullptr;
  std::vector<std::string> texts;
  for (const uint64_t text : php.texts) {
    if (const auto read = ReadText(memory, text)) texts.push_back(*read);
  }
  return AreWhole(texts, php.first_line) ? &Add(php.stamp, texts, php.first_line) : nullptr;
}

SharedNames PhpNames::Name(const bz_frame& frame) {
  if (const SharedNames* known = tables().places.Find({family_, frame.second})) return *known;
  const uint64_t stamp = frame.second >> BZ_PHP_LINE_BITS;
  const NamedFrame* function = tables().functions.Find({family_, stamp});
  if (function == nullptr) function = Read(frame.first & ~uint64_t{BZ_PHP_FLAGS}, stamp);
  if (function == nullptr) return nullptr;
  const auto names = std::make_shared<NamedFrames>(NamedFrames{{*function}});
  const uint32_t distance = frame.second & BZ_PHP_NO_LINE;
  if (distance != BZ_PHP_NO_LINE) names->frames[0].line = function->start_line + distance;
  if ((stamp & BZ_PHP_BY_CONTENT) == 0) return names;
  // It shares its texts with the function.
  return tables().places.Insert({family_, frame.second}, names, NamedFrames{{{}}}.bytes());
}

}  // namespace brazier

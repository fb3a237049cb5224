#include "profile/own_code.h"

#include <re2/re2.h>

#include <algorithm>
#include <deque>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "profile/ecosystems.h"

namespace brazier {
namespace {

constexpr absl::string_view kNameStarts[] = {
    "std::",    "core::", "__",        "_start",   "start_thread", "clone", "pthread_", "futex_",
    "runtime.", "sync.",  "internal/", "syscall.", "java.",        "jdk.",  "sun.",     "com.sun."};

constexpr absl::string_view kModuleStarts[] = {
    "libc.so",  "libc-",   "libpthread", "ld-",     "libstdc++", "libgcc_s", "libc++", "libjvm.",
    "libjava.", "libnio.", "libnet.",    "libjli.", "libpython", "python",   "libuv.", "libnode."};

bool StartsWithAny(absl::string_view text, absl::Span<const absl::string_view> starts) {
  return std::ranges::any_of(starts, [&](auto start) { return absl::StartsWith(text, start); });
}

// Compiled on first use, since an agent needs few of them.
class Expression {
 public:
  Expression(const char* text) : lazy_{text} {}  // NOLINT(google-explicit-constructor)

  bool In(absl::string_view text) const {
    return *lazy_.pattern_ != '\0' && RE2::PartialMatch({text.data(), text.size()}, *lazy_);
  }

  // What follows its last match, if it has one.
  std::optional<absl::string_view> After(absl::string_view text) const {
    re2::StringPiece rest(text.data(), text.size());
    while (*lazy_.pattern_ != '\0' && RE2::FindAndConsume(&rest, *lazy_)) continue;
    return rest.size() < text.size() ? std::optional(text.substr(text.size() - rest.size()))
                                     : std::nullopt;
  }

 private:
  LazyRE2 lazy_;
};

struct Conventions {
  explicit Conventions(const Ecosystem& of) : text(of) {}

  const Ecosystem& text;
  Expression known_by = text.known_by, engines = text.engines, hosts = text.hosts;
  Expression plumbing = text.plumbing, builtins = text.builtins, collector = text.collector;
  Expression start_up = text.start_up, library_names = text.library_names;
  Expression library_files = text.library_files, library_roots = text.library_roots;
};

const std::deque<Conventions>& AllConventions() {
  static const auto* all = new std::deque<Conventions>(kEcosystems, std::end(kEcosystems));
  return *all;
}

// Imported frames have no kinds, and Go's have none of their own.
const Conventions& ConventionsOf(const CodeName& code) {
  for (const Conventions& each : AllConventions()) {
    if (IsLanguage(code.kind) ? each.text.kind == code.kind
                              : each.known_by.In(code.file.empty() ? code.name : code.file) ||
                                    each.known_by.In(code.module))
      return each;
  }
  return AllConventions().front();
}

// Folded text has a module only in the name of a frame without a symbol: "[node+0x1a2b0]".
absl::string_view ModuleName(const CodeName& code) {
  absl::string_view name = code.name;
  if (!code.module.empty() || !absl::ConsumePrefix(&name, "[")) return BaseName(code.module);
  return name.substr(0, std::min(name.rfind("+0x"), name.find(']')));
}

// Where an imported script's frame has no file, its name has all that is known of that.
bool IsInLibrary(const Conventions& conventions, const CodeName& code) {
  const size_t place = code.name.rfind(" (");
  const absl::string_view file = code.file.empty() && place != code.name.npos
                                     ? absl::StripSuffix(code.name.substr(place + 2), ")")
                                     : code.file;
  return conventions.library_names.In(code.name) || conventions.library_files.In(file);
}

std::optional<CodeRole::Part> PartByName(const Conventions& runtime, absl::string_view name) {
  if (runtime.collector.In(name)) return CodeRole::kCollector;
  if (runtime.builtins.In(name)) return CodeRole::kLibrary;
  if (runtime.plumbing.In(name)) return CodeRole::kPlumbing;
  return std::nullopt;
}

CodeRole RoleOfMachineCode(const Conventions& own, const CodeName& code) {
  const auto& all = AllConventions();
  const absl::string_view module = ModuleName(code);
  CodeRole role = {.start_up = std::ranges::any_of(
                       all, [&](const Conventions& each) { return each.start_up.In(code.name); }),
                   .unnamed = absl::StartsWith(code.name, "[")};
  for (const Conventions& each : all) {
    const bool engine = each.engines.In(module);
    if (!engine && !each.hosts.In(module)) continue;
    role.part = PartByName(each, code.name)
                    .value_or(engine || role.unnamed ? CodeRole::kPlumbing : CodeRole::kHost);
    return role;
  }
  role.part = CodeRole::kLibrary;
  if (absl::EndsWith(module, ".so") || absl::StrContains(module, ".so.") ||
      absl::EndsWith(module, ".node") || absl::StrContains(module, "vdso"))
    return role;
  for (const Conventions& each : all) {
    if (!role.if_embedded) role.if_embedded = PartByName(each, code.name);
  }
  if (role.unnamed && code.kind == FrameKind::kNative) role.if_embedded = CodeRole::kHost;
  const auto has_name = [&](const Conventions& each) { return each.library_names.In(code.name); };
  const bool is_stub = code.kind == FrameKind::kJit && (role.unnamed || role.if_embedded);
  const bool library = is_stub || IsInLibrary(own, code) ||
                       (code.file.empty() && std::ranges::any_of(all, has_name));
  // Go names a program's first package "main", wherever its files are.
  if (!library || absl::StartsWith(code.name, "main.")) role.part = CodeRole::kOwn;
  if (own.collector.In(code.name)) role.part = CodeRole::kCollector;
  return role;
}

// The folders of a program's own file that seem to be packages, as opposed to where it is deployed.
absl::string_view OwnModulePath(absl::string_view file) {
  static const Expression root =
      R"(^(app|src|srv|usr|opt|tmp|var|www|html|code|current|workspace|dist|build|lib)$|\d{3}|\.)";
  constexpr int kMostFolders = 2;
  absl::string_view above = absl::StripSuffix(file, BaseName(file));
  for (int folders = 0; folders < kMostFolders && !above.empty(); ++folders) {
    const absl::string_view folder = BaseName(above.substr(0, above.size() - 1));
    const bool is_top = above.size() == folder.size() + 2 && above[0] == '/';
    const bool names_it = folders == 0 && absl::EndsWith(file, "/__init__.py");
    if (folder.empty() || (!names_it && (is_top || root.In(folder)))) break;
    above.remove_suffix(folder.size() + 1);
  }
  return file.substr(above.size());
}

}  // namespace

CodeName CodeNameOf(const Profile& profile, FrameId id) {
  const Frame& frame = profile.frame(id);
  return {frame.kind, profile.string(frame.name), profile.string(frame.file),
          profile.string(frame.module)};
}

bool IsLanguage(FrameKind kind) {
  using enum FrameKind;
  return kind != kNative && kind != kKernel && kind != kJit && kind != kIncomplete &&
         kind != kState;
}

CodeRole RoleOf(const CodeName& code) {
  if (code.kind == FrameKind::kKernel) return {CodeRole::kKernel};
  // Folded text has no kinds for marks.
  static const Expression mark =
      R"(^\[(incomplete: |on |in |released by |for work|sleeping|running|disk|run queue|)"
      R"(throttled|stopped|unknown \S+ code))";
  static const Expression collection = R"(^[[(](garbage collect|waiting for the collector))";
  if (code.kind == FrameKind::kIncomplete || code.kind == FrameKind::kState || mark.In(code.name))
    return {CodeRole::kMark, IsLanguage(code.kind)};
  if (collection.In(code.name)) return {CodeRole::kCollector};
  const Conventions& own = ConventionsOf(code);
  if (!IsLanguage(code.kind) && !IsLanguage(own.text.kind)) return RoleOfMachineCode(own, code);
  // Such as "[regular expression]", which is its caller's.
  const bool generated = absl::StartsWith(code.name, "[") && absl::EndsWith(code.name, "]");
  return {generated || IsInLibrary(own, code) ? CodeRole::kLibrary : CodeRole::kOwn, true,
          own.start_up.In(code.name)};
}

std::string NameWithPath(const CodeName& code) {
  const size_t place = code.name.rfind(" (");
  const absl::string_view base = BaseName(code.file);
  if (place == code.name.npos || base.size() == code.file.size() ||
      !absl::StartsWith(code.name.substr(place + 2), base))
    return "";
  const absl::string_view path =
      ConventionsOf(code).library_roots.After(code.file).value_or(OwnModulePath(code.file));
  if (path.size() <= base.size()) return "";
  return absl::StrCat(code.name.substr(0, place + 2), path,
                      code.name.substr(place + 2 + base.size()));
}

bool IsLibraryCode(const CodeName& code) {
  if (IsLanguage(code.kind)) return IsInLibrary(ConventionsOf(code), code);
  return code.kind != FrameKind::kNative || StartsWithAny(code.name, kNameStarts) ||
         StartsWithAny(BaseName(code.module), kModuleStarts);
}

std::vector<size_t> TellingFrames(absl::Span<const CodeName> stack) {
  const auto rank = [](const CodeName& code) {
    if (code.kind == FrameKind::kState || code.kind == FrameKind::kIncomplete) return 0;
    if (code.kind == FrameKind::kKernel) return 1;
    return (IsLanguage(code.kind) ? 4 : 2) + (IsLibraryCode(code) ? 0 : 1);
  };
  std::vector<size_t> best;
  int highest = 1;
  for (size_t i = 0; i < stack.size(); ++i) {
    const int own = rank(stack[i]);
    if (own > highest) best.clear();
    highest = std::max(highest, own);
    if (own == highest) best.push_back(i);
  }
  return best;
}

}  // namespace brazier

#include "agent/runtimes/perl/names.h"

#include "absl/strings/match.h"
#include "agent/runtimes/perl/calls.h"
#include "agent/runtimes/perl/reader.h"
#include "agent/runtimes/script_names.h"

namespace brazier {
namespace {

// By bz_pl_kind.
constexpr const char* kNames[] = {"",         "",           "eval {...}",  "sort {...}",
                                  "(?{...})", "eval '...'", "<top level>", "<main>"};

uint64_t StampOf(const bz_frame& frame) { return frame.second >> BZ_PL_STAMP_SHIFT; }

// Perl keeps a name in Latin-1 if it can, and a path as it was given.
std::string Decoded(const std::string& bytes) {
  return ValidUtf8(bytes) == bytes ? bytes : WideToUtf8(bytes, 1);
}

// "Cart::total (Cart.pm)", "Cart::__ANON__ (Cart.pm:12)" or "eval {...} (Cart.pm:12)".
NamedFrame Describe(bz_pl_kind kind, absl::Span<const std::string> texts, uint32_t first_line) {
  const std::string &package = texts[BZ_PL_PACKAGE_TEXT], &sub = texts[BZ_PL_NAME_TEXT];
  // Perl numbers its evals, so one piece of code would have a new name each time.
  const bool is_eval = absl::StartsWith(texts[BZ_PL_FILE_TEXT], "(eval ");
  const std::string file = is_eval ? "(eval)" : texts[BZ_PL_FILE_TEXT];
  std::string place(is_eval ? (kind == BZ_PL_STRING ? "" : "eval") : BaseName(file));
  if (first_line != 0 && !place.empty() && (kind != BZ_PL_SUB || sub == "__ANON__"))
    absl::StrAppend(&place, ":", first_line);
  const std::string name = kind != BZ_PL_SUB ? kNames[kind]
                           : package.empty() ? sub
                                             : absl::StrCat(package, "::", sub);
  return {.name = ScriptFrameName(name, place),
          .file = file,
          .start_line = first_line,
          .kind = FrameKind::kPerl};
}

}  // namespace

const NamedFrame& PerlNames::Add(const bz_frame& frame, absl::Span<const std::string> texts,
                                 uint32_t first_line) {
  const NamedFrame code = Describe(KindOf(frame), texts, first_line);
  return code_.Insert(StampOf(frame), code, code.name.size() + code.file.size());
}

// One that is not in UTF-8 has not come as it was, and is read instead.
void PerlNames::Learn(const SentTexts& sent) {
  if (sent.texts.size() != BZ_PL_TEXTS) return;
  for (size_t i = 0; i < BZ_PL_TEXTS; ++i) {
    const std::string& text = sent.texts[i];
    if (text.empty() != ((sent.own >> i & 1) != 0) || absl::StrContains(text, "\uFFFD")) return;
  }
  Add(sent.frame, sent.texts, sent.own >> BZ_PL_TEXTS);
}

const NamedFrame* PerlNames::Read(const bz_frame& frame) {
  RemoteMemory& memory = process_.memory();
  memory.Forget();
  PerlReader reader(settings_, nullptr);
  const bz_pl_kind kind = KindOf(frame);
  if ((kind == BZ_PL_SUB && !bz_pl_read_sub(process_.env(), &reader, frame.first)) ||
      bz_pl_describe(process_.env(), &reader, kind, frame.first) != StampOf(frame))
    return nullptr;
  std::vector<std::string> texts;
  for (const bz_pl_text& text : reader.texts)
    texts.push_back(memory.Bytes(text.address, std::min<uint64_t>(text.length, kMaxScriptText)));
  if (std::string& file = texts[BZ_PL_FILE_TEXT]; file.size() == BZ_PL_MEASURED - 1)
    file = memory.CString(reader.texts[BZ_PL_FILE_TEXT].address, kMaxScriptText);
  std::ranges::transform(texts, texts.begin(), Decoded);
  return &Add(frame, texts, reader.first_line);
}

SharedNames PerlNames::Name(const bz_frame& frame) {
  if (const SharedNames* known = lines_.Find(frame.second)) return *known;
  const NamedFrame* code = code_.Find(StampOf(frame));
  if (code == nullptr && StampOf(frame) != 0) code = Read(frame);
  if (code == nullptr) return nullptr;
  const auto names = std::make_shared<NamedFrames>(NamedFrames{{*code}});
  names->frames[0].line = frame.second & BZ_PL_LINE;
  // It shares its texts with the code.
  return lines_.Insert(frame.second, names, NamedFrames{{{}}}.bytes());
}

}  // namespace brazier

#include "agent/runtimes/beam/code.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "agent/runtimes/script_names.h"

namespace brazier {
namespace {

// From beam_code.h and code_ix.h. A function's code follows a header that ends in its name.
constexpr uint64_t kLineTable = 72;
constexpr uint64_t kHeaderBytes = 40;

constexpr uint64_t kLargestFunction = 1 << 20;  // beyond it, frames' sizes are not known
constexpr uint64_t kMostLines = 1 << 16;

std::string ErlangAtom(absl::string_view text) {
  const bool plain = !text.empty() && absl::ascii_islower(text[0]) &&
                     std::ranges::all_of(text, [](unsigned char each) {
                       return absl::ascii_isalnum(each) || each == '_' || each == '@' || each > 127;
                     });
  if (plain) return std::string(text);
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}), "'");
}

// Identifiers and operators have no quotes.
std::string ElixirFunction(absl::string_view text) {
  const auto is_letter = [](unsigned char each) {
    return absl::ascii_isalnum(each) || each == '_' || each > 127;
  };
  const absl::string_view stem = absl::StripSuffix(absl::StripSuffix(text, "?"), "!");
  if (std::ranges::all_of(stem, is_letter) || std::ranges::none_of(text, is_letter))
    return std::string(text);
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
}

// A list of characters.
std::string ReadString(RemoteMemory& memory, uint64_t term) {
  constexpr uint64_t kListTag = 1, kSmallBits = 4;
  std::u32string text;
  while (term % 4 == kListTag && text.size() < kMaxScriptText) {
    const auto cell = memory.Get<std::array<uint64_t, 2>>(term & ~uint64_t{7});
    if (cell[0] % (1 << kSmallBits) != (1 << kSmallBits) - 1) return "";
    text += static_cast<char32_t>(cell[0] >> kSmallBits);
    term = cell[1];
  }
  return ToUtf8(text);
}

}  // namespace

std::string BeamFunctionName(absl::string_view module, absl::string_view function, uint64_t arity) {
  if (!absl::ConsumePrefix(&module, "Elixir."))
    return absl::StrCat(ErlangAtom(module), ":", ErlangAtom(function), "/", arity);
  // The compiler names a closure after its place, as "-reduce/3-fun-0-".
  const size_t slash = function.rfind('/');
  if (slash != function.npos && function.front() == '-' && function.back() == '-' &&
      std::ranges::count(function.substr(slash), '-') == 3) {
    return absl::StrCat("anonymous fn/", arity, " in ", module, ".",
                        ElixirFunction(function.substr(1, slash - 1)),
                        function.substr(slash, function.find('-', slash) - slash));
  }
  return absl::StrCat(module, ".", ElixirFunction(function), "/", arity);
}

uint32_t BeamCode::StampAt(uint64_t address) {
  bz_beam probe = {.vm = vm_.settings};
  return bz_beam_find_module(process_.env(), &probe, address) ? probe.module.stamp : 0;
}

const BeamCode::Site* BeamCode::Find(uint64_t address, uint32_t stamp, uint32_t epoch) {
  Site* known = sites_.Find({address, stamp});
  if (known != nullptr && std::exchange(known->epoch, epoch) == epoch) return known;
  std::optional<Site> site = ReadSite(address, stamp, epoch);
  if (!site) return known;
  const size_t bytes = site->names->bytes();
  return &sites_.Insert({address, stamp}, *std::move(site), bytes);
}

SharedNames BeamCode::Recall(uint64_t address, uint32_t stamp) {
  const Site* known = sites_.Find({address, stamp});
  return known != nullptr ? known->names : nullptr;
}

std::optional<BeamCode::Site> BeamCode::ReadSite(uint64_t address, uint32_t stamp, uint32_t epoch) {
  memory_.Forget();
  bz_beam probe = {.vm = vm_.settings};
  if (!bz_beam_find_module(process_.env(), &probe, address) || probe.module.stamp != stamp)
    return std::nullopt;
  const uint64_t header = probe.module.start, starts = header + vm_.settings.checksum + 16;
  uint64_t index = 0;
  for (uint64_t after = std::min<uint64_t>(memory_.Get(header), probe.module.size);
       index + 1 < after;) {
    const uint64_t middle = (index + after) / 2;
    (address < memory_.Get(starts + 8 * middle) ? after : index) = middle;
  }
  const auto [start, end] = memory_.Get<std::array<uint64_t, 2>>(starts + 8 * index);
  if (address < start || address >= end) return std::nullopt;

  Function* function = functions_.Find({start, stamp});
  if (function == nullptr || function->epoch != epoch) {
    std::optional<Function> read = ReadFunction(header, index, start, end);
    if (!read) return std::nullopt;
    read->epoch = epoch;
    const size_t bytes =
        read->name.size() + read->lines.capacity() * sizeof read->lines[0] + read->sizes.bytes();
    function = &functions_.Insert({start, stamp}, *std::move(read), bytes);
  }
  const bool in_header = address < start + kHeaderBytes;
  const Site site = {NamesAt(*function, address),
                     in_header ? 0 : function->sizes.At(address - start - kHeaderBytes), epoch,
                     in_header};
  // The module may have been purged meanwhile.
  memory_.Forget();
  if (StampAt(address) == stamp) return site;
  functions_.Erase({start, stamp});
  return std::nullopt;
}

std::optional<BeamCode::Function> BeamCode::ReadFunction(uint64_t header, uint64_t index,
                                                         uint64_t start, uint64_t end) {
  const uint64_t entry = start + kHeaderBytes;
  const auto mfa = memory_.Get<bz_beam_mfa>(entry - sizeof(bz_beam_mfa));
  const std::string module = vm_.Atom(memory_, mfa.module >> BZ_BEAM_ATOM_BITS);
  if (!bz_beam_is_mfa(&mfa) || module.empty() || end < entry) return std::nullopt;
  Function function;
  function.name =
      BeamFunctionName(module, vm_.Atom(memory_, mfa.function >> BZ_BEAM_ATOM_BITS), mfa.arity);
  function.lines = {{0, 0, nullptr}};
  if (const uint64_t table = memory_.Get(header + kLineTable)) ReadLines(table, index, function);
  function.sizes = BeamFrameSizes(
      BZ_ELF_MACHINE, memory_.Bytes(entry, std::min(end - entry, kLargestFunction)),
      [&](int64_t offset) { return memory_.Get(entry + offset - sizeof mfa) == mfa.module; });
  return function;
}

void BeamCode::ReadLines(uint64_t table, uint64_t index, Function& function) {
  struct Table {
    uint64_t files;
    uint32_t location_bytes;
    uint64_t locations;
    uint64_t first;  // of all functions' addresses
  };
  const auto lines = memory_.Get<Table>(table);
  const auto [from, to] =
      memory_.Get<std::array<uint64_t, 2>>(table + offsetof(Table, first) + 8 * index);
  if (to - from > 8 * kMostLines || (lines.location_bytes != 2 && lines.location_bytes != 4))
    return;
  function.files = lines.files;
  for (uint64_t at = from; at < to; at += 8) {
    Function::Line line = {memory_.Get(at), 0, nullptr};
    memory_.Read(lines.locations + (at - lines.first) / 8 * lines.location_bytes, &line.location,
                 lines.location_bytes);
    if (line.start < function.lines.back().start) break;
    function.lines.push_back(line);
  }
}

SharedNames BeamCode::NamesAt(Function& function, uint64_t address) {
  constexpr uint32_t kLineBits = 24, kLineMask = (1 << kLineBits) - 1;
  auto line = std::ranges::upper_bound(function.lines, address, {}, &Function::Line::start) - 1;
  if (line->names != nullptr) return line->names;
  // Code that the compiler has added has no line of its own, but its function has a file.
  const uint32_t first = function.lines.size() > 1 ? function.lines[1].location : 0;
  const uint32_t location = line->location != 0 ? line->location : first;
  NamedFrame frame = {.name = function.name, .kind = FrameKind::kErlang};
  if (location != 0) {
    frame.file =
        ReadString(memory_, memory_.Get(function.files + 8 * uint64_t{location >> kLineBits}));
    frame.line = line->location & kLineMask;
    frame.start_line = first & kLineMask;
  }
  return line->names = std::make_shared<NamedFrames>(NamedFrames{{frame}});
}

SharedNames BeamCode::NameNative(const bz_frame& frame) {
  const uint64_t first = bz_untagged(frame.first);
  if (const SharedNames* known = natives_.Find({first, frame.second})) return *known;
  memory_.Forget();
  const std::string module = vm_.Atom(memory_, static_cast<uint32_t>(first));
  if (module.empty()) return nullptr;
  const auto names = std::make_shared<NamedFrames>(
      NamedFrames{{{.name = BeamFunctionName(module, vm_.Atom(memory_, frame.second), first >> 32),
                    .kind = FrameKind::kErlang}}});
  return natives_.Insert({first, frame.second}, names, names->bytes());
}

}  // namespace brazier

#include "agent/events/probe_sites.h"

#include <elf.h>

#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "profile/names.h"

namespace brazier {
namespace {

constexpr size_t kMaxSymbolBytes = 64 << 20;
constexpr size_t kMaxNoteBytes = 4 << 20;
constexpr uint32_t kUsdtNote = 3;

bool IsCalled(absl::string_view symbol, absl::string_view name) {
  if (symbol.substr(0, symbol.find('@')) == name) return true;
  // Demangling is slow, and a mangled name holds its last part as it is.
  return absl::StartsWith(symbol, "_") &&
         absl::StrContains(symbol, name.substr(name.rfind(':') + 1)) &&
         // A part that the compiler split off, such as f.cold, is jumped to and not called.
         !absl::StrContains(symbol, ".cold") && CleanNativeName(symbol) == name;
}

constexpr uint64_t Padded(uint64_t size) { return (size + 3) / 4 * 4; }

}  // namespace

std::vector<ProbeSite> FindFunctions(const ElfFile& elf, absl::string_view name) {
  std::set<uint64_t> offsets;
  std::set<uint32_t> types = {SHT_SYMTAB, SHT_DYNSYM};
  for (const ElfSection& table : elf.sections()) {
    if (!elf.is_64_bit() || types.erase(table.type) == 0 || table.size > kMaxSymbolBytes ||
        table.link >= elf.sections().size()) {
      continue;
    }
    const ElfSection& strings = elf.sections()[table.link];
    const auto visit = [&](const Elf64_Sym& symbol) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
          symbol.st_name >= strings.size ||
          !IsCalled(
              ReadString(elf.fd(), strings.offset + symbol.st_name, strings.size - symbol.st_name),
              name)) {
        return;
      }
      if (const auto offset = elf.FileOffset(symbol.st_value, PF_X)) offsets.insert(*offset);
    };
    ForEachRecord<Elf64_Sym>(elf.fd(), table.offset, table.size, visit).IgnoreError();
  }
  std::vector<ProbeSite> sites;
  sites.reserve(offsets.size());
  for (const uint64_t offset : offsets) sites.push_back({std::string(name), offset});
  return sites;
}

// A note holds three addresses (the site, .stapsdt.base and the semaphore) and then the names.
std::vector<ProbeSite> ListUsdtSites(const ElfFile& elf) {
  const ElfSection* section = elf.FindSection(".note.stapsdt");
  if (section == nullptr || !elf.is_64_bit()) return {};
  const std::string notes = elf.ReadSection(*section, kMaxNoteBytes).value_or("");
  const ElfSection* base = elf.FindSection(".stapsdt.base");
  std::vector<ProbeSite> sites;
  for (uint64_t at = 0; Fits(at, sizeof(Elf64_Nhdr), notes.size());) {
    const auto header = LoadAt<Elf64_Nhdr>(notes, at);
    const uint64_t start = at + sizeof header + Padded(header.n_namesz);
    if (!Fits(start, header.n_descsz, notes.size())) break;
    at = start + Padded(header.n_descsz);
    const absl::string_view note = absl::string_view(notes).substr(start, header.n_descsz);
    const absl::string_view provider = StringAt(note, 24);
    const absl::string_view name = StringAt(note, 24 + provider.size() + 1);
    // Prelinking moves sections and leaves notes as they were.
    const uint64_t moved = base != nullptr ? base->address - LoadAt<uint64_t>(note, 8) : 0;
    const auto code = elf.FileOffset(LoadAt<uint64_t>(note, 0) + moved, PF_X);
    if (header.n_type != kUsdtNote || name.empty() || !code) continue;
    const auto semaphore = LoadAt<uint64_t>(note, 16);
    sites.push_back({absl::StrCat(provider, ":", name), *code,
                     semaphore != 0 ? elf.FileOffset(semaphore + moved, PF_W).value_or(0) : 0});
  }
  return sites;
}

}  // namespace brazier

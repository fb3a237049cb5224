// The layouts are those of pcHeader and moduledata in Go's runtime/symtab.go.
#include <elf.h>

#include <array>

#include "absl/strings/numbers.h"
#include "agent/elf/go_table.h"
#include "base/bytes.h"

namespace brazier {
namespace {

constexpr uint32_t kGo12 = 0xfffffffb;
constexpr uint32_t kGo116 = 0xfffffffa;
constexpr uint32_t kGo118 = 0xfffffff0;
constexpr uint32_t kGo120 = 0xfffffff1;
constexpr uint64_t kMaxScanned = 256 << 20;
constexpr uint64_t kMaxFunctions = 4 << 20;
constexpr size_t kMaxCandidates = 16;
constexpr int64_t kWorkOfCheck = 10'000;

struct Header {
  uint32_t magic;
  uint16_t zero;
  uint8_t quantum;
  uint8_t pointer_size;
  uint64_t function_count;
  uint64_t file_count;
  uint64_t unused;
  uint64_t names, units, files, values, functions;  // from the header
};

// The start of the runtime's moduledata, in words.
using ModuleData = std::array<uint64_t, 48>;
constexpr size_t kNamesWord = 1;
constexpr size_t kUnitsWord = 4;
constexpr size_t kTextWord = 22;
constexpr size_t kFunctionDataWord118 = 38;
constexpr size_t kFunctionDataWord120 = 40;

bool StartsHeader(uint64_t word) {
  const auto magic = static_cast<uint32_t>(word);
  const uint64_t rest = word >> 32;
  return (magic == kGo12 || magic == kGo116 || magic == kGo118 || magic == kGo120) &&
         (rest == 0x08010000 || rest == 0x08040000);
}

// The addresses of the first few words of the section that `matches` accepts.
template <typename Matches>
std::vector<uint64_t> FindWords(const ElfFile& elf, absl::string_view name, Matches matches) {
  std::vector<uint64_t> found;
  const ElfSection* section = elf.FindSection(name);
  if (section == nullptr) return found;
  uint64_t address = section->address;
  const auto visit = [&](uint64_t word) {
    if (matches(word) && found.size() < kMaxCandidates) found.push_back(address);
    address += sizeof word;
  };
  ForEachRecord<uint64_t>(elf.fd(), section->offset, std::min(section->size, kMaxScanned), visit)
      .IgnoreError();
  return found;
}

std::vector<uint64_t> HeaderCandidates(const ElfFile& elf) {
  for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab"}) {
    if (const ElfSection* section = elf.FindSection(name)) return {section->address};
  }
  // Before Go 1.26, an external linker merges a position-independent table into this section.
  return FindWords(elf, ".data.rel.ro", StartsHeader);
}

// Visits the pointers that the dynamic linker fills in. lld leaves them zero in the file.
template <typename Visit>
void ForEachRelativePointer(const ElfFile& elf, Visit visit) {
  const ElfSection* section = elf.FindSection(".rela.dyn");
  if (section == nullptr) section = elf.FindSection(".rela");
  if (section == nullptr) return;
  const auto relocate = [&](const Elf64_Rela& relocation) {
    if (relocation.r_info == R_X86_64_RELATIVE || relocation.r_info == R_AARCH64_RELATIVE) {
      visit(relocation.r_offset, static_cast<uint64_t>(relocation.r_addend));
    }
  };
  ForEachRecord<Elf64_Rela>(elf.fd(), section->offset, std::min(section->size, kMaxScanned),
                            relocate)
      .IgnoreError();
}

// It has no symbol in a stripped binary, but starts with a pointer to the header.
std::optional<ModuleData> FindModuleData(const ElfFile& elf, uint64_t at, const Header& header) {
  std::vector<uint64_t> candidates;
  for (const char* name : {".go.module", ".noptrdata"}) {
    if (candidates.empty()) candidates = FindWords(elf, name, [&](uint64_t w) { return w == at; });
  }
  ForEachRelativePointer(elf, [&](uint64_t address, uint64_t value) {
    if (value == at && candidates.size() < kMaxCandidates) candidates.push_back(address);
  });
  std::vector<ModuleData> words(candidates.size());
  for (size_t i = 0; i < candidates.size(); ++i) {
    elf.ReadAddress(candidates[i], words[i].data(), sizeof words[i]).IgnoreError();
  }
  ForEachRelativePointer(elf, [&](uint64_t address, uint64_t value) {
    for (size_t i = 0; i < candidates.size(); ++i) {
      const uint64_t offset = address - candidates[i];
      if (offset < sizeof(ModuleData)) words[i][offset / 8] = value;
    }
  });
  for (const ModuleData& data : words) {
    if (data[kNamesWord] == at + header.names && data[kUnitsWord] == at + header.units) return data;
  }
  return std::nullopt;
}

uint64_t FunctionData(const ElfFile& elf, const ModuleData& data, const GoLayout& layout) {
  if (elf.FindSection(".go.module") == nullptr) {
    return data[layout.release >= 20 ? kFunctionDataWord120 : kFunctionDataWord118];
  }
  // From Go 1.26 it follows the functions in their section, whichever word points to it.
  const ElfSection* section = elf.FindSection(".gopclntab");
  for (size_t i = kFunctionDataWord120; section != nullptr && i < data.size(); ++i) {
    if (data[i] > layout.functions && data[i] - section->address < section->size) return data[i];
  }
  return 0;
}

// Before Go 1.18 the table holds whole addresses, and needs nothing from the module.
std::optional<GoLayout> OldLayout(const ElfFile& elf, uint64_t at, const Header& header) {
  GoLayout layout{
      .release = 16, .quantum = header.quantum, .function_count = header.function_count};
  if (header.magic == kGo116) {
    // Its header lacks the unused word.
    const auto parts = LoadAt<std::array<uint64_t, 5>>(BytesOf(header), offsetof(Header, unused));
    layout.names = at + parts[0];
    layout.units = at + parts[1];
    layout.files = at + parts[2];
    layout.values = at + parts[3];
    layout.functions = at + parts[4];
    return layout;
  }
  // All offsets are from the header. The list of files comes after that of the functions.
  layout.release = elf.FindSection(".go.buildinfo") != nullptr ? 13 : 2;
  layout.names = layout.files = layout.values = at;
  layout.functions = at + offsetof(Header, file_count);
  uint32_t files = 0;
  const uint64_t after_functions = layout.functions + header.function_count * 16 + 8;
  if (!elf.ReadAddress(after_functions, &files, sizeof files).ok()) return std::nullopt;
  layout.units = at + files;
  return layout;
}

}  // namespace

bool IsGo(const ElfFile& elf) {
  return elf.FindSection(".go.buildinfo") != nullptr ||
         elf.FindSection(".note.go.buildid") != nullptr;
}

// "go1.26.8" is written out in this section from Go 1.18.
int GoRelease(const ElfFile& elf) {
  const ElfSection* section = elf.FindSection(".go.buildinfo");
  std::string head(64, '\0');
  const size_t at =
      section != nullptr && elf.ReadAddress(section->address, head.data(), head.size()).ok()
          ? head.find("go1.", 32)
          : head.npos;
  int release = 0;
  return at != head.npos && absl::SimpleAtoi(head.substr(at + 4, 2), &release) ? release : 17;
}

absl::StatusOr<GoLayout> FindGoLayout(const ElfFile& elf) {
  if (!IsGo(elf)) return absl::NotFoundError("not a Go binary");
  for (const uint64_t at : HeaderCandidates(elf)) {
    Header header;
    if (!elf.ReadAddress(at, &header, sizeof header).ok() ||
        !StartsHeader(LoadAt<uint64_t>(BytesOf(header), 0)) ||
        header.function_count > kMaxFunctions) {
      continue;
    }
    if (header.magic == kGo12 || header.magic == kGo116) {
      // Four bytes of other data may look like a header, but not lead to a function.
      const std::optional<GoLayout> layout = OldLayout(elf, at, header);
      if (layout && GoTable(elf, *layout, kWorkOfCheck).FunctionAt(0)) return *layout;
      continue;
    }
    if (header.names < sizeof header || header.units < header.names ||
        header.functions > elf.size()) {
      continue;
    }
    const auto data = FindModuleData(elf, at, header);
    if (!data) break;
    GoLayout layout{.release = header.magic == kGo120 ? uint8_t{20} : uint8_t{18},
                    .quantum = header.quantum,
                    .function_count = header.function_count,
                    .names = at + header.names,
                    .units = at + header.units,
                    .files = at + header.files,
                    .values = at + header.values,
                    .functions = at + header.functions,
                    .text = (*data)[kTextWord]};
    layout.function_data = FunctionData(elf, *data, layout);
    return layout;
  }
  return absl::InvalidArgumentError("its table of Go functions has an unknown layout");
}

}  // namespace brazier

// The layouts are those of "ELF Handling For Thread-Local Storage" and each processor's ABI.
#include "agent/runtimes/thread_local.h"

#include <elf.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "agent/processes/program_files.h"
#include "base/bytes.h"

namespace brazier {
namespace {

constexpr uint64_t kMaxRelocationBytes = 64 << 20;
constexpr int64_t kLargestStaticOffset = 1 << 22;  // below any heap

#ifdef BZ_X86_64
enum {
  kStaticOffset = R_X86_64_TPOFF64,
  kModule = R_X86_64_DTPMOD64,
  kDescriptor = R_X86_64_TLSDESC
};
#else
enum {
  kStaticOffset = R_AARCH64_TLS_TPREL,
  kModule = R_AARCH64_TLS_DTPMOD,
  kDescriptor = R_AARCH64_TLSDESC
};
#endif

// The program's own block is next to the thread pointer.
int64_t OffsetOfProgram(const ElfSegment& block) {
  const uint64_t alignment = std::max<uint64_t>(block.alignment, 1);
  const auto padded = [&](uint64_t size) {
    return static_cast<int64_t>((size + alignment - 1) / alignment * alignment);
  };
#ifdef BZ_X86_64
  return -padded(block.memory_size);
#else
  return padded(16);  // after the thread's control block
#endif
}

// The start of the file's block, by a relocated slot that refers to `within` bytes into it.
std::optional<bz_thread_local> BlockBy(RemoteMemory& memory, uint32_t type, uint64_t slot,
                                       int64_t within) {
  const auto word = memory.Get<int64_t>(type == kDescriptor ? slot + 8 : slot);
  if (word == 0) return std::nullopt;
  if (type == kModule) return bz_thread_local{.module = static_cast<uint32_t>(word)};
  // A descriptor's argument is an offset, or else it points to a module's index.
  if (type == kStaticOffset || word < kLargestStaticOffset) return bz_thread_local{word - within};
  return bz_thread_local{.module = memory.Get<uint32_t>(word)};
}

// Any relocation for one of the file's own variables tells where they all are. A static offset is
// best: a thread that uses only that may have no entry for the block in its vector.
std::optional<bz_thread_local> BlockOfLibrary(RemoteMemory& memory, const ElfFile& elf,
                                              uint64_t bias) {
  std::optional<bz_thread_local> block;
  for (const ElfSection& table : elf.sections()) {
    if (table.type != SHT_RELA || table.link >= elf.sections().size() ||
        table.size > kMaxRelocationBytes)
      continue;
    ForEachRecord<Elf64_Rela>(elf.fd(), table.offset, table.size, [&](const Elf64_Rela& each) {
      const uint32_t type = ELF64_R_TYPE(each.r_info);
      if ((block && block->module == 0) ||
          (type != kStaticOffset && type != kModule && type != kDescriptor))
        return;
      const uint64_t index = ELF64_R_SYM(each.r_info);
      Elf64_Sym symbol{};
      const uint64_t place = elf.sections()[table.link].offset + index * sizeof symbol;
      if (!ReadAt(elf.fd(), place, &symbol, sizeof symbol).ok() ||
          (index != 0 && symbol.st_shndx == SHN_UNDEF))
        return;
      const std::optional<bz_thread_local> found =
          BlockBy(memory, type, bias + each.r_offset,
                  static_cast<int64_t>(symbol.st_value + each.r_addend));
      if (found && (!block || found->module == 0)) block = found;
    }).IgnoreError();
  }
  return block;
}

}  // namespace

std::optional<bz_thread_local> FindThreadLocal(ProcessHandle& process, const ProcessImage& image,
                                               const ElfFile& elf, uint64_t bias, uint64_t value) {
  const auto segment = std::ranges::find(elf.segments(), PT_TLS, &ElfSegment::type);
  if (segment == elf.segments().end()) return std::nullopt;
  process.memory().Forget();
  std::optional<bz_thread_local> variable = IsProgram(elf)
                                                ? bz_thread_local{OffsetOfProgram(*segment)}
                                                : BlockOfLibrary(process.memory(), elf, bias);
  if (!variable) return std::nullopt;
  variable->offset += static_cast<int64_t>(value);
  variable->musl = std::ranges::any_of(image.mappings, [](const Mapping& mapping) {
    // Outside Alpine, the first is a link to the second. glibc's file has a version in its name.
    return absl::StrContains(mapping.area->path, "/ld-musl-") ||
           absl::EndsWith(mapping.area->path, "/libc.so");
  });
  return variable;
}

}  // namespace brazier

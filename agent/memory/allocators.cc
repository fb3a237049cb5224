#include "agent/memory/allocators.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "agent/elf/find_symbols.h"
#include "agent/memory/exits.h"

namespace brazier {
namespace {

constexpr size_t kMaxTableBytes = 8 << 20;
constexpr size_t kMaxExits = 1024;
constexpr size_t kMaxConstantBytes = 64 << 20;

struct Function {
  bz_heap_action action;
  int size, count, block;  // arguments, or -1
  const char* names;
};

// Those without a prefix of their own are also looked for with each of kPrefixes.
constexpr Function kFunctions[] = {
    {BZ_ALLOCATES, 0, -1, -1,
     "malloc mallocx valloc mi_zalloc mi_malloc_small mi_malloc_aligned mi_zalloc_aligned mi_new "
     "mi_new_nothrow mi_new_aligned _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t "
     "_ZnwmSt11align_val_t _ZnamSt11align_val_t"},
    {BZ_ALLOCATES, 1, -1, -1,
     "memalign aligned_alloc mi_heap_malloc mi_heap_zalloc mi_heap_malloc_small"},
    {BZ_ALLOCATES, 0, 1, -1, "calloc"},
    {BZ_ALLOCATES, 1, -1, 0, "realloc rallocx mi_realloc_aligned"},
    {BZ_ALLOCATES_TO, 2, -1, 0, "posix_memalign"},
    {BZ_FREES, -1, -1, 0,
     "free dallocx sdallocx free_sized _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvSt11align_val_t "
     "_ZdlPvmSt11align_val_t"},
    {BZ_MAPS, 1, -1, -1, "mmap"},
    {BZ_MAPS, 2, 1, 0, "mremap"},
    {BZ_UNMAPS, -1, -1, 0, "munmap"},
};
constexpr const char* kPrefixes[] = {"", "je_", "_rjem_", "mi_", "tc_"};

std::map<std::string, bz_heap_probe> ProbesByName() {
  const auto operand = [](int index) { return index < 0 ? uint8_t{0} : Argument(index); };
  std::map<std::string, bz_heap_probe> probes;
  for (const auto& [action, size, count, block, names] : kFunctions) {
    for (const absl::string_view name : absl::StrSplit(names, ' ')) {
      for (const char* prefix : kPrefixes) {
        if (*prefix != 0 && (name[0] == '_' || absl::StartsWith(name, "mi_"))) continue;
        probes[absl::StrCat(prefix, name)] = {static_cast<uint8_t>(action), operand(size),
                                              operand(count), operand(block)};
      }
    }
  }
  return probes;
}

}  // namespace

std::vector<HeapProbe> FindAllocator(const ElfFile& file) {
  static const std::map<std::string, bz_heap_probe> known = ProbesByName();
  // C++'s own operators only call malloc, so a file that has no more than those is left alone.
  if (file.machine() != BZ_ELF_MACHINE ||
      FindSymbols(file, {"malloc", "je_malloc", "_rjem_malloc", "mi_malloc", "tc_malloc"}).empty())
    return {};
  const absl::StatusOr<UnwindTable> table = UnwindTable::Load(file, kMaxTableBytes);
  if (!table.ok()) return {};
  std::vector<std::string> names;
  names.reserve(known.size());
  for (const auto& [name, probe] : known) names.push_back(name);

  std::map<uint64_t, bz_heap_probe> probes;
  ExitFinder allocating(file, *table), mapping = allocating;
  for (const auto& [name, place] : FindSymbols(file, names)) {
    const bz_heap_probe& probe = known.at(name);
    const int arguments = probe.action == BZ_FREES                        ? 1
                          : probe.action == BZ_MAPS                       ? 4
                          : probe.size == Argument(0) && probe.count == 0 ? 1
                                                                          : 3;
    probes[FindCheapStart(file, place.address, arguments)] = probe;
    if (probe.action == BZ_MAPS) {
      mapping.Add(place.address, place.size);
    } else if (probe.size != 0) {
      allocating.Add(place.address);
    }
  }
  if (allocating.exits.empty() || allocating.exits.size() + mapping.exits.size() > kMaxExits)
    return {};
  for (const auto& [action, finder] : {std::pair(BZ_RETURNS, &allocating), {BZ_MAPPED, &mapping}}) {
    for (const auto& [exit, fills] : finder->exits) {
      probes.try_emplace(exit, bz_heap_probe{.action = static_cast<uint8_t>(action),
                                             .block = fills ? Argument(0) : uint8_t{0}});
    }
  }
  std::vector<HeapProbe> listed;
  listed.reserve(probes.size());
  for (const auto& [address, probe] : probes) listed.push_back({address, probe});
  return listed;
}

std::string GuessAllocator(const ElfFile& file) {
  constexpr std::pair<const char*, const char*> kMessages[] = {
      {"<jemalloc>: ", "jemalloc"},
      {"mimalloc: warning", "mimalloc"},
      {"tcmalloc: ", "tcmalloc"},
      {"malloc(): corrupted top size", "glibc's malloc"},
      {"zend_mm_heap corrupted", "PHP's allocator"},
      {"erts_mmap: ", "Erlang's allocators"},
      {"RUBY_GC_HEAP_FREE_SLOTS", "Ruby's heap"},
  };
  const ElfSection* section = file.FindSection(".rodata");
  const std::string text =
      section != nullptr ? file.ReadSection(*section, kMaxConstantBytes).value_or("") : "";
  for (const auto& [message, name] : kMessages) {
    if (absl::StrContains(text, message)) return name;
  }
  return "";
}

}  // namespace brazier

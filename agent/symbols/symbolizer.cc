#include "agent/symbols/symbolizer.h"

#include <fcntl.h>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "agent/elf/go_table.h"
#include "agent/elf/refusals.h"
#include "agent/elf/symbol_table.h"
#include "agent/symbols/debug_files.h"
#include "agent/symbols/dwarf/pool.h"
#include "agent/symbols/dwarf/reader.h"
#include "agent/symbols/rename.h"
#include "base/file.h"
#include "base/lru_cache.h"
#include "profile/names.h"

namespace brazier {
namespace {

// An inflated MiniDebugInfo is a descriptor, so it counts for at least this much of the budget.
constexpr size_t kDescriptorBytes = 64 << 10;

// In bytes of a Go table.
constexpr int64_t kGoWork = 4'000'000;
constexpr int64_t kGoWorkForAddress = 40'000;

// What is kept of one file.
struct Tables {
  SymbolTable symbols;
  std::optional<GoLayout> go;
  std::optional<ElfFile> mini_file;
  SymbolTable mini_symbols;

  size_t bytes() const {
    return symbols.bytes() + mini_symbols.bytes() +
           (mini_file ? mini_file->size() + kDescriptorBytes : 0);
  }

  // `elf` is that file, and `code` the binary that it describes.
  std::string NameAt(const ElfFile& elf, const ElfFile& code, uint64_t address) const {
    auto symbol = symbols.Find(elf, code, address);
    if (!symbol && mini_file) symbol = mini_symbols.Find(*mini_file, code, address);
    return symbol ? CleanNativeName(symbol->name) + (symbol->plt ? "@plt" : "") : "";
  }
};

Tables LoadTables(const ElfFile& elf, absl::string_view path, size_t budget) {
  const auto refuse = [&](Refusal refusal, const absl::Status& status) {
    if (!absl::IsNotFound(status)) Refuse(refusal, Annotate(status, path).message());
  };
  Tables tables{SymbolTable::Load(elf, budget)};
  if (const auto go = FindGoLayout(elf); go.ok()) {
    tables.go = *go;
  } else if (elf.FindSection(".text") != nullptr) {  // a debug file has no table
    refuse(Refusal::kGoTable, go.status());
  }
  if (!tables.symbols.has_symtab()) {
    const size_t room = (budget - tables.bytes()) / 2;
    if (auto mini = OpenMiniDebugInfo(elf, room); mini.ok()) {
      tables.mini_symbols = SymbolTable::Load(*mini, room);
      tables.mini_file = *std::move(mini);
    } else {
      refuse(Refusal::kMiniDebugInfo, mini.status());
    }
  }
  if (tables.symbols.refused() || tables.mini_symbols.refused()) {
    Refuse(Refusal::kSymbolTable, path);
  }
  return tables;
}

std::optional<DwarfFile> DwarfOf(const Module& module, const DebugFiles& files) {
  const ElfFile& elf = files.separate ? files.separate->elf : module.elf;
  if (!module.wants_dwarf || !HasDwarf(elf)) return std::nullopt;
  DwarfFile file{elf, nullptr, files.separate ? files.separate->id : module.id,
                 files.separate ? files.separate->path : module.path};
  file.in_use = module.in_use;
  if (files.supplement) {
    file.supplement = &files.supplement->elf;
    file.id = CombineIds(file.id, files.supplement->id);
  }
  return file;
}

// The symbol names the function, as the linker and people know it, and DWARF gives the rest.
InlineChain Combine(std::string symbol, InlineChain dwarf) {
  if (dwarf.empty()) dwarf.emplace_back();
  if (!symbol.empty()) dwarf.front().name = std::move(symbol);
  if (dwarf.front().name.empty()) return {};
  std::erase_if(dwarf, [](const SourceFrame& frame) { return frame.name.empty(); });
  return dwarf;
}

}  // namespace

struct Symbolizer::State {
  // Tables may take a quarter of the budget. DWARF's helpers share what they leave.
  explicit State(const SymbolizerOptions& options)
      : budget(options.memory_budget),
        table_budget(budget / 4),
        tables(table_budget),
        debuginfod(options.debuginfod),
        finder(options.debug_dirs, debuginfod),
        dwarf(options.helper_program, {.helper = budget / 16 * 11,
                                       .chains = budget / 16,
                                       .digests = options.long_lived ? budget / 4 : 0}) {}

  std::shared_ptr<const Tables> TablesOf(const ElfFile& elf, const ContentId& id,
                                         absl::string_view path) {
    if (const auto* known = tables.Find(id)) return *known;
    auto loaded = std::make_shared<const Tables>(LoadTables(elf, path, table_budget));
    if (elf.StillIs(id)) tables.Insert(id, loaded, sizeof(Tables) + loaded->bytes());
    return loaded;
  }

  std::vector<InlineChain> ResolveNative(const Module& module, const Tables& own,
                                         absl::Span<const uint64_t> addresses) {
    const DebugFiles& files = finder.Find(module);
    const auto source = DwarfOf(module, files);
    std::vector<InlineChain> chains(addresses.size());
    if (source) chains = dwarf.Resolve(*source, addresses);
    dwarf.Shrink(budget - tables.bytes());
    std::shared_ptr<const Tables> separate;
    for (size_t i = 0; i < addresses.size(); ++i) {
      std::string name = own.NameAt(module.elf, module.elf, addresses[i]);
      if (name.empty() && files.separate) {
        const DebugFile& file = *files.separate;
        if (separate == nullptr) separate = TablesOf(file.elf, file.id, file.path);
        name = separate->NameAt(file.elf, module.elf, addresses[i]);
      }
      chains[i] = Combine(std::move(name), std::move(chains[i]));
    }
    return chains;
  }

  size_t budget;
  size_t table_budget;
  LruCache<ContentId, std::shared_ptr<const Tables>> tables;
  Debuginfod debuginfod;
  DebugFileFinder finder;
  DwarfPool dwarf;
};

Symbolizer::Symbolizer(const SymbolizerOptions& options)
    : state_(std::make_unique<State>(options)) {}

Symbolizer::~Symbolizer() = default;

std::vector<InlineChain> Symbolizer::Resolve(const Module& module,
                                             absl::Span<const uint64_t> addresses) {
  const auto tables = state_->TablesOf(module.elf, module.id, module.path);
  std::vector<InlineChain> chains(addresses.size());
  std::optional<GoTable> go;
  if (tables->go)
    go.emplace(module.elf, *tables->go, kGoWork + kGoWorkForAddress * std::ssize(addresses));
  std::vector<uint64_t> native;
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (go) chains[i] = go->Resolve(addresses[i]);
    if (chains[i].empty()) native.push_back(addresses[i]);
  }
  if (go && go->exhausted()) Refuse(Refusal::kGoTable, module.path);
  if (!native.empty()) {
    std::vector<InlineChain> named = state_->ResolveNative(module, *tables, native);
    auto next = named.begin();
    for (InlineChain& chain : chains) {
      if (chain.empty()) chain = std::move(*next++);
    }
  }
  if (module.elf.StillIs(module.id)) return chains;
  // The tables no longer describe the bytes that the names were read from.
  Refuse(Refusal::kChangedFile, module.path);
  return std::vector<InlineChain>(addresses.size());
}

std::vector<std::string> Symbolizer::Sources(const Module& module) {
  const auto tables = state_->TablesOf(module.elf, module.id, module.path);
  const DebugFiles& files = state_->finder.Find(module);
  std::vector<std::string> sources;
  if (tables->go) sources.emplace_back(".gopclntab");
  if (HasDwarf(module.elf)) sources.emplace_back("DWARF");
  if (files.separate) {
    const char* kind = HasDwarf(files.separate->elf) ? "DWARF" : "symbols";
    sources.push_back(absl::StrCat(kind, " in ", files.separate->path));
  }
  if (tables->symbols.has_symtab()) sources.emplace_back(".symtab");
  if (tables->mini_file) sources.emplace_back("MiniDebugInfo");
  if (module.elf.FindSection(".dynsym") != nullptr) sources.emplace_back(".dynsym");
  return sources;
}

uint64_t Symbolizer::downloads() const { return state_->finder.downloads(); }

void Symbolizer::RenameFromDownloads(Profile& profile, absl::Duration patience) {
  const absl::Time deadline = absl::Now() + patience;
  state_->debuginfod.Wait(patience);
  if (downloads() == 0) return;
  const auto resolve = [&](const std::string& build_id,
                           absl::Span<const uint64_t> addresses) -> std::vector<InlineChain> {
    const std::string path = state_->debuginfod.PathOf(build_id);
    auto fd = OpenFile(path, O_RDONLY);
    if (!fd.ok()) return {};
    const auto elf = ElfFile::Open(*std::move(fd));
    const auto id = elf.ok() ? elf->Identify() : elf.status();
    if (!id.ok()) return {};
    const Module module{*elf, *id, path};
    state_->finder.Find(module);  // may ask for a dwz supplement
    state_->debuginfod.Wait(deadline - absl::Now());
    state_->finder.CloseAll();
    return Resolve(module, addresses);
  };
  RenameFrames(profile, resolve);
}

void Symbolizer::Trim() {
  state_->finder.Trim();
  state_->dwarf.Trim();
}

}  // namespace brazier

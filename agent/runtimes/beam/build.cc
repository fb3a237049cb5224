#include "agent/runtimes/beam/build.h"

#include <elf.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "agent/elf/plt.h"
#include "base/bytes.h"
#include "base/text.h"

namespace brazier {
namespace {

constexpr int kOldest = 25, kNewest = 29;
constexpr size_t kMostTextBytes = 16 << 20;
constexpr uint64_t kMostDataBytes = 32 << 20;

// The format of the shell's banner: "Erlang/OTP 27%s [erts-15.2.7] [source] ... [jit:ns%s]".
std::string FindBanner(const ElfFile& elf) {
  constexpr std::string_view kStart = "Erlang/OTP ";
  const ElfSection* section = elf.FindSection(".data");
  if (section == nullptr) return "";
  const std::string texts = elf.ReadSection(*section, kMostTextBytes).value_or("");
  for (size_t at = 0; (at = texts.find(kStart, at)) != texts.npos;) {
    const absl::string_view banner = StringAt(texts, at += kStart.size());
    if (absl::StrContains(banner.substr(0, 64), "[erts-")) return std::string(banner);
  }
  return "";
}

// From the first segment with the permission to the end of the last.
SymbolPlace Extent(const ElfFile& elf, uint32_t permission) {
  SymbolPlace extent;
  for (const ElfSegment& each : elf.segments()) {
    if (each.type != PT_LOAD || (each.flags & permission) == 0) continue;
    if (extent.size == 0) extent.address = each.address;
    extent.size = each.address + each.memory_size - extent.address;
  }
  return extent;
}

SymbolPlace FindYield(const ElfFile& elf) {
  const ElfSection* section = elf.FindSection(".dynstr");
  if (section == nullptr) return {};
  const std::string names = elf.ReadSection(*section, kMostTextBytes).value_or("");
  const auto is_yield = [&](const PltStub& stub) {
    const std::optional<uint32_t> name = ImportedName(elf, stub);
    return name && StringAt(names, *name) == "sched_yield";
  };
  for (const PltStub& stub : FindPltStubs(elf)) {
    if (is_yield(stub)) return {stub.start, stub.size};
  }
  // With -fno-plt, calls go through its slot.
  SymbolPlace slot;
  const ElfSection* relocations = elf.FindSection(".rela.dyn");
  if (relocations == nullptr || relocations->size > kMostTextBytes) return {};
  ForEachRecord<Elf64_Rela>(elf.fd(), relocations->offset, relocations->size,
                            [&](const Elf64_Rela& each) {
                              const auto symbol = static_cast<uint32_t>(ELF64_R_SYM(each.r_info));
                              if (is_yield({.symbol = symbol})) slot = {each.r_offset, 8};
                            })
      .IgnoreError();
  return slot;
}

}  // namespace

LoadedRuntime BeamBuild::Load(const ElfFile* file) {
  const std::string banner = file != nullptr ? FindBanner(*file) : "";
  BeamBuild build;
  if (!absl::SimpleAtoi(banner.substr(0, banner.find_first_not_of("0123456789")), &build.release))
    return absl::NotFoundError("it is not the Erlang VM");
  const std::string erts = banner.substr(banner.find("[erts-") + 6, 32);
  build.version =
      absl::StrCat("OTP ", build.release, ", erts ", Printable(erts.substr(0, erts.find(']'))));
  if (build.release < kOldest || build.release > kNewest) {
    return absl::UnimplementedError(
        absl::StrCat("OTP ", build.release, " is not supported, only ", kOldest, " to ", kNewest));
  }
  if (!absl::StrContains(banner, "[jit")) {
    return absl::UnimplementedError(
        absl::StrCat("OTP ", build.release, " is not supported without its JIT"));
  }
  build.places = {Extent(*file, PF_X), Extent(*file, PF_W), FindYield(*file)};
  if (build.places.data.size > kMostDataBytes)
    return absl::UnimplementedError("this build has too much data to search");
  return std::make_shared<BeamBuild>(build);
}

}  // namespace brazier

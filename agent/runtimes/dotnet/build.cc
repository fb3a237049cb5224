#include "agent/runtimes/dotnet/build.h"

#include <elf.h>

#include <charconv>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "agent/elf/find_symbols.h"
#include "agent/runtimes/dotnet/layout.h"
#include "base/bytes.h"

namespace brazier {
namespace {

constexpr char kDacTable[] = "g_dacTable";
constexpr char kDescriptor[] = "DotNetRuntimeContractDescriptor";
constexpr uint64_t kMaxSearched = 32 << 20;

struct Match {
  uint64_t address = 0;  // of what follows the mark
  std::string bytes;     // the first few there
};

// The first place of `mark` in the segments that have the permission.
Match Search(const ElfFile& elf, uint32_t permission, absl::string_view mark) {
  constexpr uint64_t kPiece = 64 << 10, kOverlap = 64;
  uint64_t left = kMaxSearched;
  std::string piece;
  for (const ElfSegment& segment : elf.segments()) {
    if (segment.type != PT_LOAD || (segment.flags & permission) == 0) continue;
    for (uint64_t at = 0; at < segment.file_size && left > 0; at += kPiece, left -= kPiece) {
      piece.resize(std::min(segment.file_size - at, kPiece + kOverlap));
      if (!ReadAt(elf.fd(), segment.offset + at, piece.data(), piece.size()).ok()) return {};
      const void* found = memmem(piece.data(), piece.size(), mark.data(), mark.size());
      const size_t start =
          found != nullptr ? static_cast<const char*>(found) - piece.data() : kPiece;
      if (start < kPiece)
        return {segment.address + at + start + mark.size(), piece.substr(start + mark.size(), 48)};
    }
  }
  return {};
}

// From "@(#)Version 8.0.1525.16413", or 0.
int MajorVersion(const ElfFile& elf) {
  const std::string version = Search(elf, PF_W, "@(#)Version ").bytes;
  int major = 0;
  std::from_chars(version.data(), version.data() + version.size(), major);
  return major;
}

// OnHijackTripThread pushes a word for its caller's address, rbp and the other saved registers, and
// those with a result. Then it makes room for two vectors, saves them, and calls.
void FindHijackStub(const ElfFile& elf, DotnetBuild& build) {
  constexpr absl::string_view kPushes = "\x50\x55\x53\x41\x57\x41\x56\x41\x55\x41\x54";
  constexpr absl::string_view kRoom = "\x48\x89\xe7\x48\x8d\x64\x24";  // ...; lea rsp, [rsp - n]
  constexpr size_t kSaved = 6, kToCall = 19, kCallBytes = 5;
  if (elf.machine() != EM_X86_64) return;
  const Match stub = Search(elf, PF_X, kPushes);
  const size_t results = LoadAt<char>(stub.bytes, 0) == '\x51' ? 3 : 2;  // rcx, then rdx and rax
  if (!absl::StartsWith(absl::ClippedSubstr(stub.bytes, results), kRoom) ||
      LoadAt<uint8_t>(stub.bytes, results + kToCall) != 0xe8)
    return;
  build.hijack_offset = kPushes.size() + results + kToCall + kCallBytes;
  build.hijack = stub.address - kPushes.size() + build.hijack_offset;
  build.hijack_words = kSaved + results - LoadAt<int8_t>(stub.bytes, results + kRoom.size()) / 8;
}

}  // namespace

// Older versions export nothing to know them by.
bool DotnetBuild::Matches(const Mapping& mapping) {
  return absl::EndsWith(absl::StripSuffix(mapping.area->path, " (deleted)"), "/libcoreclr.so") ||
         mapping.Exports(kDacTable);
}

LoadedRuntime DotnetBuild::Load(const ElfFile* elf) {
  if (elf == nullptr) return absl::NotFoundError("not a file");
  const auto build = std::make_shared<DotnetBuild>();
  std::map<std::string, SymbolPlace> symbols = FindSymbols(*elf, {kDacTable, kDescriptor});
  build->major = MajorVersion(*elf);
  build->dac_table = symbols[kDacTable].address;
  build->descriptor = symbols[kDescriptor].address;
  if (build->major < DotnetLayout::kOldest || build->major > DotnetLayout::kNewest ||
      build->dac_table == 0) {
    return absl::UnimplementedError(absl::StrCat(
        build->major != 0 ? absl::StrCat("CoreCLR ", build->major) : "this build of CoreCLR",
        " is not supported, only ", DotnetLayout::kOldest, " to ", DotnetLayout::kNewest));
  }
  FindHijackStub(*elf, *build);
  return build;
}

}  // namespace brazier

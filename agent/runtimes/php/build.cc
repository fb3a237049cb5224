#include "agent/runtimes/php/build.h"

#include <elf.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/elf/find_symbols.h"
#include "agent/elf/risc.h"
#include "agent/elf/x86.h"
#include "agent/processes/program_files.h"
#include "agent/runtimes/thread_local.h"

namespace brazier {
namespace {

struct Version {
  const char* number;
  bz_php_offsets offsets;
};

// A release keeps its branch's layout, since extensions are not rebuilt for it. The layout is the
// same on both processors, with and without thread safety.
constexpr Version kVersions[] = {
    {"8.0", {488, 68, 72, 144, 152, 56, 192}},   //
    {"8.1", {488, 68, 72, 144, 152, 56, 184}},   //
    {"8.2", {488, 80, 88, 152, 160, 72, 184}},   //
    {"8.3", {488, 76, 80, 144, 152, 72, 184}},   //
    {"8.4", {488, 96, 104, 168, 176, 88, 184}},  //
    {"8.5", {512, 96, 104, 168, 176, 88, 184}},
};

constexpr uint64_t kMaxConstantBytes = 256 << 20;

// The hybrid VM has some 40 KiB of handlers within execute_ex, and the others have only a loop.
constexpr uint64_t kSmallestHybrid = 4096;

// Every build has the header that it sends, which is the one place with the whole version.
std::string FindVersion(const ElfFile& elf) {
  constexpr absl::string_view kHeader = "X-Powered-By: PHP/";
  constexpr uint64_t kStride = 64 << 10, kOverlap = 64;
  const ElfSection* constants = elf.FindSection(".rodata");
  const uint64_t size = constants != nullptr ? std::min(constants->size, kMaxConstantBytes) : 0;
  std::string bytes;
  for (uint64_t at = 0; at < size; at += kStride) {
    bytes.resize(std::min(kStride + kOverlap, size - at));
    if (!elf.ReadAddress(constants->address + at, bytes.data(), bytes.size()).ok()) break;
    const size_t found = bytes.find(kHeader.data());
    if (found >= kStride) continue;
    const std::string rest = bytes.substr(found + kHeader.size(), 12);
    return rest.substr(0, rest.find_first_not_of("0123456789."));
  }
  return "";
}

// Follows the prologue as far as its first branch.
std::optional<bz_php_interpreter> DescribeInterpreter(const ElfFile& elf, SymbolPlace place) {
  std::string code(std::min<uint64_t>(place.size, 256), '\0');
  if (!elf.ReadAddress(place.address, code.data(), code.size()).ok()) return std::nullopt;
  // These count from the stack pointer on entry.
  int64_t sp = 0, return_slot = 0;
  std::optional<int64_t> record;
  for (size_t at = 0; at < code.size();) {
    const absl::string_view rest = absl::string_view(code).substr(at);
#ifdef BZ_X86_64
    using Kind = X86Instruction::Kind;
    const std::optional<X86Instruction> next = DecodeX86(rest);
    if (!next) break;
    if (next->kind == Kind::kPushFrame) sp -= 8;
    if (next->kind == Kind::kGrowStack) sp -= next->value;
    if (next->kind == Kind::kSetFrame) record = sp;
#else
    using Kind = RiscInstruction::Kind;
    const std::optional<RiscInstruction> next = DecodeRisc(elf.machine(), rest);
    if (!next) break;
    if (next->kind == Kind::kStore && next->link_slot) return_slot = sp + *next->link_slot;
    if (next->kind == Kind::kSetFrame) record = sp + next->distance;
    sp += next->moves_stack;
#endif
    if (next->kind == Kind::kBranch || next->calls() || !next->goes_on()) {
      return bz_php_interpreter{.start = place.address,
                                .size = static_cast<uint32_t>(place.size),
                                .body = static_cast<uint16_t>(at),
                                .return_slot = static_cast<uint16_t>(return_slot - sp),
                                .record = static_cast<uint16_t>(record.value_or(sp) - sp),
                                .has_record = record.has_value(),
                                .holds_opcodes = place.size >= kSmallestHybrid};
    }
    at += next->length;
  }
  return std::nullopt;
}

// False if it has no thread-local variables.
bool DescribeLocals(const ElfFile& elf, PhpBuild& build) {
  const auto segment = std::ranges::find(elf.segments(), PT_TLS, &ElfSegment::type);
  if (segment == elf.segments().end()) return false;
  build.settings.locals_size = std::min<uint64_t>(segment->memory_size, BZ_PHP_MAX_LOCALS);
  if (build.is_library) return true;
  NameCache no_names(0);
  ProcessHandle no_process(no_names);
  build.settings.locals = FindThreadLocal(no_process, {}, elf, 0, 0).value_or(bz_thread_local{});
  return true;
}

}  // namespace

LoadedRuntime PhpBuild::Load(const ElfFile* file) {
  if (file == nullptr) return absl::NotFoundError("not a file");
  const ElfFile& elf = *file;
  std::vector<std::string> names = {"execute_ex"};
  for (const PhpVariable& variable : kPhpVariables) names.emplace_back(variable.symbol);
  auto symbols = FindSymbols(elf, names);
  if (!symbols.contains("execute_ex")) return absl::NotFoundError("it has no interpreter");

  PhpBuild build;
  build.version = FindVersion(elf);
  build.is_library = !IsProgram(elf);
  if (build.version.empty())
    return absl::UnimplementedError("this build of PHP does not say which version it is");
  const auto* known = std::ranges::find_if(kVersions, [&](const Version& each) {
    return absl::StartsWith(build.version, absl::StrCat(each.number, "."));
  });
  if (known == std::end(kVersions)) {
    return absl::UnimplementedError(absl::StrCat("PHP ", build.version, " is not supported, only ",
                                                 kVersions[0].number, " to ",
                                                 std::rbegin(kVersions)->number));
  }
  bz_php_settings& settings = build.settings;
  settings.at = known->offsets;
  for (const auto& [symbol, setting] : kPhpVariables) {
    if (symbols.contains(symbol)) settings.*setting = symbols[symbol].address;
  }
  const auto interpreter = DescribeInterpreter(elf, symbols["execute_ex"]);
  if (!interpreter || settings.globals == 0 ||
      (settings.globals_id != 0 && !DescribeLocals(elf, build))) {
    return absl::UnimplementedError(
        absl::StrCat("PHP ", build.version, " is not supported: its interpreter is not as usual"));
  }
  settings.interpreter = *interpreter;
  if (settings.globals_id != 0) build.version += ", thread-safe";
  return std::make_shared<PhpBuild>(build);
}

}  // namespace brazier

#include "agent/runtimes/ruby/machine_code.h"

#include <elf.h>

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "agent/elf/risc.h"
#include "agent/elf/x86.h"
#include "agent/unwind/tables/unwind_table.h"
#include "base/byte_cursor.h"

namespace brazier {
namespace {

// vm_exec_core has a part for each of 200 instructions. No other function that is two calls away
// from rb_iseq_eval comes near its size.
constexpr uint64_t kSmallestLoop = 12 << 10;
constexpr uint64_t kLargestLoop = 1 << 20;
constexpr size_t kMaxCallees = 64;

std::string CodeOf(const ElfFile& elf, SymbolPlace function) {
  std::string code(std::min(function.size, kSmallestLoop), '\0');
  return elf.ReadAddress(function.address, code.data(), code.size()).ok() ? code : "";
}

std::set<uint64_t> CallTargets(const ElfFile& elf, SymbolPlace function) {
  std::set<uint64_t> targets;
  const std::string whole = CodeOf(elf, function);
  absl::string_view code = whole;
  const auto here = [&] { return function.address + whole.size() - code.size(); };
  if (elf.machine() == EM_X86_64) {
    using enum X86Instruction::Kind;
    while (const auto each = DecodeX86(code)) {
      code.remove_prefix(each->length);
      if (each->kind == kCall || each->kind == kJump) targets.insert(here() + each->value);
    }
  } else {
    using enum RiscInstruction::Kind;
    while (const auto each = DecodeRisc(elf.machine(), code)) {
      if (each->kind == kCall || each->kind == kJump) targets.insert(here() + each->distance);
      code.remove_prefix(each->length);
    }
  }
  return targets;
}

std::vector<SymbolPlace> Callees(const ElfFile& elf, const UnwindTable& table, SymbolPlace caller) {
  std::vector<SymbolPlace> callees;
  for (const uint64_t target : CallTargets(elf, caller)) {
    if (table.FunctionStart(target) != target || callees.size() == kMaxCallees) continue;
    uint64_t last = 0;
    for (uint64_t step = kLargestLoop / 2; step > 0; step /= 2) {
      if (table.FunctionStart(target + last + step) == target) last += step;
    }
    callees.push_back({target, last + 1});
  }
  return callees;
}

// These two give the offsets of the loads before a function's first return. With `of_flag`, that
// is before a shift by 5, and none if there is no such shift.

std::vector<uint32_t> LoadsOnX86(absl::string_view code, bool of_flag) {
  std::vector<uint32_t> offsets;
  while (const auto each = DecodeX86(code)) {
    const absl::string_view bytes = code.substr(0, each->length);
    code.remove_prefix(each->length);
    if (bytes == "\xc0\xe8\x05" || bytes == "\xc1\xe8\x05") return offsets;  // shr $5
    if (each->kind == X86Instruction::Kind::kReturn && !of_flag) return offsets;
    if (each->move == X86Instruction::Move::kLoad) {
      offsets.push_back(each->displacement);
    } else if (absl::StartsWith(bytes, "\x0f\xb6\x40") || absl::StartsWith(bytes, "\x0f\xb7\x40") ||
               absl::StartsWith(bytes, "\x8b\x40")) {  // a narrow load through %rax
      offsets.push_back(static_cast<uint8_t>(bytes.back()));
    }
  }
  return {};
}

std::vector<uint32_t> LoadsOnArm64(absl::string_view code, bool of_flag) {
  std::vector<uint32_t> offsets;
  for (ByteCursor in(code); !in.done();) {
    const auto word = in.Fixed<uint32_t>();
    if ((word & 0x7fbffc00) == 0x53051400) return offsets;  // ubfx #5, #1
    if (word == 0xd65f03c0 && !of_flag) return offsets;     // ret
    if ((word & 0x3fc00000) == 0x39400000) offsets.push_back((word >> 10 & 0xfff) << (word >> 30));
  }
  return {};
}

}  // namespace

std::pair<SymbolPlace, SymbolPlace> FindRubyInterpreter(const ElfFile& elf, SymbolPlace evaluate,
                                                        SymbolPlace exported) {
  const absl::StatusOr<UnwindTable> table = UnwindTable::Load(elf, 16 << 20);
  if (!table.ok()) return {};
  std::vector<std::pair<SymbolPlace, SymbolPlace>> found;
  for (const SymbolPlace entry :
       exported.size != 0 ? std::vector{exported} : Callees(elf, *table, evaluate)) {
    for (const SymbolPlace loop : Callees(elf, *table, entry)) {
      if (loop.size >= kSmallestLoop) found.emplace_back(entry, loop);
    }
  }
  return found.size() == 1 ? found.front() : std::pair<SymbolPlace, SymbolPlace>();
}

// Each function goes from the VM to its collector, and takes a member of that.
bz_rb_collector FindRubyCollector(const ElfFile& elf, SymbolPlace during_gc, SymbolPlace gc_count) {
  const auto loads_of = elf.machine() == EM_X86_64 ? LoadsOnX86 : LoadsOnArm64;
  const std::vector<uint32_t> flag = loads_of(CodeOf(elf, during_gc), true);
  const std::vector<uint32_t> count = loads_of(CodeOf(elf, gc_count), false);
  if (flag.size() < 2) return {};
  return {.in_vm = flag.end()[-2], .flags = flag.back(), .count = count.empty() ? 0 : count.back()};
}

}  // namespace brazier

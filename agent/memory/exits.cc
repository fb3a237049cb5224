#include "agent/memory/exits.h"

#include <elf.h>

#include "agent/elf/find_symbols.h"
#include "agent/elf/plt.h"
#include "agent/elf/risc.h"
#include "agent/elf/x86.h"
#include "base/bytes.h"

namespace brazier {
namespace {

constexpr size_t kMaxInstructions = 100'000;
constexpr size_t kMaxImports = 512;

struct Flow {
  uint64_t next = 0;  // these two are 0 for none
  uint64_t target = 0;
  bool calls = false;
  bool returns = false;
};

template <typename Instruction>
Flow FlowOf(const Instruction& instruction, uint64_t address, uint64_t target) {
  using Kind = typename Instruction::Kind;
  const bool jumps = instruction.kind == Kind::kJump || instruction.kind == Kind::kBranch;
  return {instruction.goes_on() ? address + instruction.length : 0, jumps ? target : 0,
          instruction.calls(), instruction.kind == Kind::kReturn};
}

Flow FlowAt(const ElfFile& file, uint64_t address) {
  char bytes[16];
  if (!file.FileOffset(address, PF_X) || !file.ReadAddress(address, bytes, sizeof bytes).ok())
    return {};
  const absl::string_view code(bytes, sizeof bytes);
  if (file.machine() == EM_X86_64) {
    const std::optional<X86Instruction> x86 = DecodeX86(code);
    return x86 ? FlowOf(*x86, address, address + x86->length + x86->value) : Flow();
  }
  const std::optional<RiscInstruction> risc = DecodeRisc(file.machine(), code);
  return risc ? FlowOf(*risc, address, address + risc->distance) : Flow();
}

}  // namespace

uint64_t FindCheapStart(const ElfFile& file, uint64_t start, int arguments) {
  using Kind = X86Instruction::Kind;
  constexpr int kArgumentRegisters[] = {7, 6, 2, 1};
  uint16_t needed = 0;
  for (int i = 0; i < arguments; ++i) needed |= 1 << kArgumentRegisters[i];
  char bytes[64];
  if (file.machine() != EM_X86_64 || !file.ReadAddress(start, bytes, sizeof bytes).ok())
    return start;
  for (size_t at = 0; at < sizeof bytes;) {
    const auto next = DecodeX86(absl::string_view(bytes + at, sizeof bytes - at));
    if (!next) break;
    if (next->kind == Kind::kBranch ||
        (next->move == X86Instruction::Move::kPush && next->from >= 0))
      return start + at;
    if (!next->goes_on() || next->calls() || next->moves_stack() || (next->writes & needed) != 0)
      break;
    at += next->length;
  }
  return start;
}

// Within glibc, a stub without a symbol leads to one of the string functions.
ExitFinder::ExitFinder(const ElfFile& file, const UnwindTable& table) : file_(file), table_(table) {
  const ElfSection* names = file.FindSection(".dynstr");
  std::map<std::string, uint64_t> imports;
  for (const PltStub& stub : FindPltStubs(file)) {
    const std::optional<uint32_t> at = names != nullptr ? ImportedName(file, stub) : std::nullopt;
    const std::string name = at ? ReadString(file.fd(), names->offset + *at, 256) : "";
    if (stub.symbol == 0 || name == "memset" || name == "memcpy") fillers_.insert(stub.start);
    if (!name.empty() && imports.size() < kMaxImports) imports[name] = stub.start;
  }
  // A library may call its own functions through stubs.
  std::vector<std::string> wanted;
  wanted.reserve(imports.size());
  for (const auto& [name, stub] : imports) wanted.push_back(name);
  for (const auto& [name, place] : FindSymbols(file, wanted)) {
    if (const auto stub = imports.find(name); stub != imports.end())
      own_[stub->second] = place.address;
  }
}

void ExitFinder::Add(uint64_t start, uint64_t size) {
  for (std::vector<uint64_t> left = {start}; !left.empty() && seen_.size() < kMaxInstructions;) {
    const uint64_t address = left.back();
    left.pop_back();
    if (address == 0 || !seen_.insert(address).second) continue;
    const Flow flow = FlowAt(file_, address);
    const bool fills =
        flow.next == 0 && flow.target != 0 &&
        (fillers_.contains(flow.target) || (size != 0 && flow.target - start >= size));
    if (flow.returns || fills) exits[address] = fills;
    const auto own = own_.find(flow.target);
    if (!fills) left.push_back(own != own_.end() ? own->second : flow.target);
    // A call that never returns may be its function's last instruction.
    if (!flow.calls || table_.FunctionStart(flow.next) == table_.FunctionStart(address))
      left.push_back(flow.next);
  }
}

}  // namespace brazier

#include "agent/runtimes/beam/machine_code.h"

#include <elf.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "agent/elf/risc.h"
#include "agent/elf/x86.h"
#include "base/bytes.h"

namespace brazier {
namespace {

constexpr uint32_t kArm64Stack = 20, kArm64Process = 21;
constexpr uint8_t kX86Prologue = 8;

// What an instruction of either processor does to the flow of control and to the Erlang stack.
struct Instruction {
  uint8_t length = 0;
  bool goes_on = true;
  bool calls = false;
  std::optional<int64_t> target;      // from its own start
  std::optional<int32_t> pushes = 0;  // words
  std::optional<int32_t> known_size;  // of the frame, before it
  bool drops_frame = false;
  bool pads = false;
};

int64_t SignedBits(uint32_t word, int low, int count) {
  return static_cast<int32_t>(word << (32 - low - count)) >> (32 - count);
}

std::optional<Instruction> DecodeOnX86(absl::string_view code) {
  using enum X86Instruction::Kind;
  const std::optional<X86Instruction> x86 = DecodeX86(code);
  if (!x86) return std::nullopt;
  Instruction decoded = {x86->length, x86->goes_on(), x86->calls()};
  if (x86->kind == kCall || x86->kind == kJump || x86->kind == kBranch)
    decoded.target = x86->length + x86->value;
  if (code.substr(0, 2) == "\xff\x15")  // call *slot(%rip), which stands for its target
    decoded.target = x86->length + LoadAt<int32_t>(code, 2);
  // Any other change of %rsp is to C's stack or back.
  if (x86->kind == kGrowStack) decoded.pushes = x86->value / 8;
  if (x86->kind == kPushFrame) decoded.pushes = 1;
  if (x86->kind == kPopFrame) decoded.pushes = -1;
  if (x86->kind == kLeave) decoded.pushes.reset();
  decoded.drops_frame = x86->kind == kLeave;
  decoded.pads = x86->kind == kPadding;
  // The second is a tail call of another module: jmp *(%rax,%r12,8)
  if (x86->kind == kReturn || code.substr(0, 4) == "\x42\xff\x24\xe0") decoded.known_size = 0;
  return decoded;
}

std::optional<Instruction> DecodeOnArm64(absl::string_view code) {
  using enum RiscInstruction::Kind;
  const std::optional<RiscInstruction> risc = DecodeRisc(EM_AARCH64, code);
  if (!risc) return std::nullopt;
  Instruction decoded = {4, risc->goes_on(), risc->calls()};
  if (risc->kind == kCall || risc->kind == kJump || risc->kind == kBranch)
    decoded.target = risc->distance;
  const auto word = LoadAt<uint32_t>(code, 0);
  if ((word >> 5 & 31) != kArm64Stack) return decoded;
  const bool writes_it = (word & 31) == kArm64Stack;
  if ((word & 0xbf800000) == 0x91000000 && writes_it) {  // add or sub, of a number
    const int32_t words = static_cast<int32_t>((word >> 10 & 0xfff) << (word >> 22 & 1) * 12) / 8;
    decoded.pushes = (word >> 30 & 1) != 0 ? words : -words;
  } else if ((word & 0xbf000000) == 0x8b000000 && writes_it) {  // of a register
    decoded.pushes.reset();
  } else if ((word & 0xffa00400) == 0xf8000400) {  // ldr or str that writes its base back
    decoded.pushes = -SignedBits(word, 12, 9) / 8;
  } else if ((word & 0xfe800000) == 0xa8800000) {  // likewise ldp or stp
    decoded.pushes = -SignedBits(word, 15, 7);
  }
  if (word == 0xf840869e) decoded.known_size = 1;  // ldr x30, [x20], #8
  return decoded;
}

std::optional<Instruction> Decode(uint16_t machine, absl::string_view code) {
  return machine == EM_X86_64 ? DecodeOnX86(code) : DecodeOnArm64(code);
}

std::optional<Instruction> DecodeAt(uint16_t machine, RemoteMemory& memory, uint64_t pc) {
  return Decode(machine, memory.Bytes(pc, 16));
}

// Sets of instructions whose frames' sizes differ by known amounts. The last member is size 0.
class Relations {
 public:
  explicit Relations(size_t count) : parents_(count + 1), above_(count + 1) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  // Says that `to` has `words` more than `from`, unless they are related already.
  void Add(size_t from, size_t to, int64_t words) {
    const auto [first, first_above] = Root(from);
    const auto [second, second_above] = Root(to);
    if (first == second) return;
    parents_[second] = first;
    above_[second] = first_above + words - second_above;
  }

  void Fix(size_t index, int64_t words) { Add(parents_.size() - 1, index, words); }

  int Size(size_t index) {
    constexpr int64_t kLargest = 2048;
    const auto [root, above] = Root(index);
    const auto [zero, zero_above] = Root(parents_.size() - 1);
    const int64_t size = above - zero_above;
    return root == zero && size >= 0 && size < kLargest ? static_cast<int>(size)
                                                        : BeamFrameSizes::kUnknown;
  }

 private:
  std::pair<size_t, int64_t> Root(size_t index) {
    int64_t above = 0;
    for (; parents_[index] != index; index = parents_[index]) {
      above_[index] += above_[parents_[index]];
      parents_[index] = parents_[parents_[index]];
      above += above_[index];
    }
    return {index, above};
  }

  std::vector<size_t> parents_;
  std::vector<int64_t> above_;
};

// A veneer at most builds an address, and then jumps out of the function.
bool IsVeneer(absl::Span<const Instruction> from_here, uint16_t machine) {
  for (const Instruction& each :
       from_here.first(std::min<size_t>(from_here.size(), machine == EM_X86_64 ? 1 : 5))) {
    if (each.calls || each.pushes != 0) return false;
    if (!each.goes_on) return true;
  }
  return false;
}

// The offset by which an instruction loads or stores one field of the running Process.
std::optional<uint32_t> FieldOfProcess(uint16_t machine, absl::string_view instruction) {
  const auto word = LoadAt<uint32_t>(instruction, 0);
  if (machine != EM_X86_64) {
    if ((word & 0x3f800000) != 0x39000000 || (word >> 5 & 31) != kArm64Process) return std::nullopt;
    return (word >> 10 & 0xfff) << (word >> 30);
  }
  // A mov of a register, through %r13 with 32 bits of displacement.
  if (instruction.size() != 7 || (word & 0xc7fcf1) != 0x858841) return std::nullopt;
  return LoadAt<uint32_t>(instruction, 3);
}

}  // namespace

// Jump tables and exception handlers hide some ways into the code, so sizes spread backwards from
// its exits too. A call may be one that never returns, which would relate two blocks that have
// nothing in common. So calls count last, and only where their order makes no difference. The
// most doubtful are those before a label, or before a jump, which may be a fun's entry.
BeamFrameSizes::BeamFrameSizes(uint16_t machine, absl::string_view code,
                               absl::FunctionRef<bool(int64_t)> is_entry) {
  std::vector<Instruction> all;
  std::vector<int64_t> starts = {0};
  // It jumps over the call of a breakpoint and, in OTP 25, a byte of flags.
  if (machine == EM_X86_64 && code.size() > kX86Prologue && code[0] == '\xeb') {
    all.push_back({kX86Prologue});
    starts.push_back(kX86Prologue);
  }
  while (const std::optional<Instruction> next = Decode(machine, code.substr(starts.back()))) {
    all.push_back(*next);
    starts.push_back(starts.back() + next->length);
  }
  Relations forwards(starts.size());
  forwards.Fix(0, 0);
  std::vector<size_t> calls;
  std::vector<bool> is_label(starts.size());
  for (size_t i = 0; i < all.size(); ++i) {
    const Instruction& each = all[i];
    if (each.known_size) forwards.Fix(i, *each.known_size);
    if (each.drops_frame) forwards.Fix(i + 1, 0);
    if (each.calls) calls.push_back(i);
    if (each.goes_on && each.pushes && !each.calls) forwards.Add(i, i + 1, *each.pushes);
    if (!each.target || each.calls) continue;
    const int64_t target = starts[i] + *each.target;
    const auto found = std::ranges::lower_bound(starts, target);
    if (found != starts.end() && *found == target && target < std::ssize(code)) {
      forwards.Add(i, found - starts.begin(), 0);
      is_label[found - starts.begin()] = true;
    } else if (!each.goes_on && is_entry(target)) {
      forwards.Fix(i, 0);
    }
  }
  Relations backwards = forwards;
  const auto is_doubtful = [&](size_t call) {
    while (call + 1 < all.size() && all[call + 1].pads && !is_label[call + 1]) ++call;
    return is_label[call + 1] ||
           (call + 1 < all.size() && all[call + 1].target && !all[call + 1].goes_on);
  };
  for (Relations* each : {&forwards, &backwards}) {
    for (const bool doubtful : {false, true}) {
      for (const size_t call : calls) {
        if (is_doubtful(call) == doubtful) each->Add(call, call + 1, 0);
      }
    }
    std::ranges::reverse(calls);
  }
  for (size_t i = 0; i < all.size(); ++i) {
    int size = forwards.Size(i);
    if (size != backwards.Size(i)) {
      size = kUnknown;
    } else if (size == kUnknown && IsVeneer(absl::MakeSpan(all).subspan(i), machine)) {
      size = kVeneer;
    }
    if (runs_.empty() || runs_.back().second != size) runs_.emplace_back(starts[i], size);
  }
  runs_.emplace_back(starts.back(), kUnknown);
  runs_.shrink_to_fit();
}

int BeamFrameSizes::At(uint64_t offset) const {
  const auto after = std::ranges::partition_point(
      runs_, [&](const std::pair<uint32_t, int32_t>& run) { return run.first <= offset; });
  return after == runs_.begin() ? kUnknown : after[-1].second;
}

// It begins to switch a process out with five fields: its reductions on entry, its arity, the
// function that it is in, where it will resume, and its state. The last variable that it mentions
// is the code index.
std::optional<BeamMainLoop> ReadBeamMainLoop(uint16_t machine, absl::string_view code,
                                             SymbolPlace data) {
  constexpr int8_t kX86Registers = 3;
  BeamMainLoop loop;
  std::vector<uint32_t> fields;
  uint64_t constant = 0;
  while (const std::optional<Instruction> each = Decode(machine, code)) {
    const absl::string_view bytes = code.substr(0, each->length);
    code.remove_prefix(each->length);
    if (const auto field = FieldOfProcess(machine, bytes)) fields.push_back(*field);
    if (machine == EM_X86_64) {
      const X86Instruction x86 = DecodeX86(bytes).value_or(X86Instruction{});
      if (x86.move == X86Instruction::Move::kCopy && x86.from == kX86Stack &&
          x86.to == kX86Registers) {
        loop.registers = x86.displacement;
      }
      constant = bytes.size() == 10 ? LoadAt<uint64_t>(bytes, 2)
                                    : LoadAt<uint32_t>(bytes, bytes.size() - 4);
    } else if (const auto word = LoadAt<uint32_t>(bytes, 0); (word & 0x5f800000) == 0x52800000) {
      const uint32_t shift = (word >> 21 & 3) * 16;  // movz, or movk, which keeps the rest
      constant = (word >> 29 & 1) != 0 ? constant & ~(uint64_t{0xffff} << shift) : 0;
      constant |= uint64_t{word >> 5 & 0xffff} << shift;
    }
    if (constant - data.address < data.size) loop.active_index = constant;
  }
  constexpr uint32_t kLargestProcess = 2048;
  if (fields.size() < 5 || loop.active_index == 0 || fields[3] >= fields[2] ||
      fields[2] >= fields[4] || fields[4] >= kLargestProcess) {
    return std::nullopt;
  }
  loop.current = fields[2];
  loop.resume = fields[3];
  loop.state = fields[4];
  return loop;
}

std::vector<uint64_t> AddressesIn(uint16_t machine, absl::string_view code, uint64_t address) {
  std::vector<uint64_t> found;
  uint64_t page = 0;
  while (const std::optional<Instruction> each = Decode(machine, code)) {
    if (each->calls || !each->goes_on) break;
    const auto last = LoadAt<uint32_t>(code, each->length - 4);
    if (machine == EM_X86_64 && each->length > 4) {
      found.push_back(address + each->length + static_cast<int32_t>(last));
      found.push_back(last);
    } else if (machine != EM_X86_64 && (last & 0x9f000000) == 0x90000000) {  // adrp
      page = (address / 4096 + (SignedBits(last, 5, 19) * 4 + (last >> 29 & 3))) * 4096;
    } else if (machine != EM_X86_64 && (last & 0xffc00000) == 0x91000000) {  // add
      found.push_back(page + (last >> 10 & 0xfff));
    }
    address += each->length;
    code.remove_prefix(each->length);
  }
  return found;
}

bool IsInSpinLoop(uint16_t machine, RemoteMemory& memory, uint64_t pc, uint64_t yield) {
  constexpr size_t kLongest = 32;
  // Breadth first. Each path is an address, and whether it has called `yield`.
  std::set<std::pair<uint64_t, bool>> seen, paths = {{pc, false}};
  for (size_t length = 0; length < kLongest && seen.size() < 32 * kLongest; ++length) {
    for (const auto& [at, yielded] : std::exchange(paths, {})) {
      const std::optional<Instruction> each =
          seen.emplace(at, yielded).second ? DecodeAt(machine, memory, at) : std::nullopt;
      if (!each || (each->calls && at + each->target.value_or(0) != yield)) continue;
      if (each->goes_on) paths.emplace(at + each->length, yielded || each->calls);
      if (each->target && !each->calls) paths.emplace(at + *each->target, yielded);
    }
    if (paths.contains({pc, true})) return true;
  }
  return false;
}

bool FollowsCall(uint16_t machine, RemoteMemory& memory, uint64_t pc, uint64_t target) {
  for (uint64_t length = 2; length <= 7; ++length) {
    const std::optional<Instruction> call = DecodeAt(machine, memory, pc - length);
    if (call && call->calls && call->length == length &&
        (call->target ? pc - length + *call->target : 0) == target) {
      return true;
    }
  }
  return false;
}

}  // namespace brazier

#include "agent/requests/go_labels.h"

#include <elf.h>

#include "agent/elf/go_table.h"
#include "agent/elf/x86.h"
#include "base/bytes.h"

namespace brazier {
namespace {

constexpr uint64_t kRuntimeFunctions = 8192;  // the runtime's come first
constexpr int64_t kMaxTableWork = 16 << 20;
constexpr uint64_t kMaxCode = 512;

// The labels are well into g, beyond anything else that their setter stores to.
constexpr int64_t kLeastPlace = 200, kMostPlace = 1024;

struct Code {
  uint64_t start = 0;
  std::string bytes;
};

Code CodeOf(const ElfFile& elf, const GoFunction& function) {
  Code code = {function.start, std::string(std::min(function.end - function.start, kMaxCode), 0)};
  return elf.ReadAddress(code.start, code.bytes.data(), code.bytes.size()).ok() ? code : Code{};
}

// The setter is `getg().labels = labels`. 0 if it has no such store.
uint32_t PlaceOfStore(uint16_t machine, absl::string_view code) {
  for (size_t length = 4; code.size() >= 4; code = absl::ClippedSubstr(code, length)) {
    int64_t place = 0;
    if (machine == EM_X86_64) {
      const std::optional<X86Instruction> each = DecodeX86(code);
      if (!each) break;
      length = each->length;
      if (each->move == X86Instruction::Move::kStore && each->to != kX86Stack)
        place = each->displacement;
    } else if (const auto word = LoadAt<uint32_t>(code, 0);
               word >> 22 == 0x3e4) {  // str xt, [xn, #]
      if ((word >> 5 & 31) != 31) place = int64_t{word >> 10 & 0xfff} * 8;
    }
    if (place >= kLeastPlace && place < kMostPlace) return place;
  }
  return 0;
}

// The first instruction with a prefix for %fs holds g's offset, or else the one before loads it.
void FindOffsetOnX86(const Code& code, GoLabels& labels) {
  constexpr size_t kLoadBytes = 7;
  const absl::string_view bytes = code.bytes;
  for (size_t at = 0, previous = 0; at < bytes.size();) {
    const std::optional<X86Instruction> each = DecodeX86(bytes.substr(at));
    if (!each) return;
    if (bytes[at] != 0x64) {
      previous = std::exchange(at, at + each->length);
    } else if (each->length == 9 && bytes[at + 4] == 0x25) {
      labels.publisher.offset = LoadAt<int32_t>(bytes, at + 5);
      return;
    } else {
      if (at - previous != kLoadBytes) return;
      const auto operand = LoadAt<int32_t>(bytes, previous + 3);
      if (bytes[previous + 1] == '\xc7') labels.publisher.offset = operand;
      if (bytes[previous + 1] == '\x8b') labels.offset_slot = code.start + at + operand;
      return;
    }
  }
}

// runtime.load_g puts the offset in x27. A library has only the register that holds g.
void FindOffsetOnArm64(const Code& code, GoLabels& labels) {
  for (size_t at = 0; at + 4 <= code.bytes.size(); at += 4) {
    const auto word = LoadAt<uint32_t>(code.bytes, at);
    const bool moves = (word & 0xdfc0001f) == 0xd280001b;  // movz or movk, in the lower half
    if (moves)
      labels.publisher.offset |=
          static_cast<int32_t>((word >> 5 & 0xffff) << (word >> 21 & 1) * 16);
  }
}

}  // namespace

std::optional<GoLabels> FindGoLabels(const ElfFile& elf) {
  const absl::StatusOr<GoLayout> layout = FindGoLayout(elf);
  if (!layout.ok() || elf.machine() != BZ_ELF_MACHINE) return std::nullopt;
  const bool x86 = elf.machine() == EM_X86_64;
  const int release = GoRelease(elf);
  // Go 1.25 took a word out of gobuf, of which m has one.
  GoLabels labels = {
      {.form = static_cast<uint8_t>(release < 24 ? BZ_REQUEST_GO_MAP : BZ_REQUEST_GO_SLICE),
       .thread_id_at = release < 25 ? 72U : 64U}};
  GoTable table(elf, *layout, kMaxTableWork);
  bool has_loader = false;
  for (uint64_t i = 0; i < std::min(layout->function_count, kRuntimeFunctions) &&
                       !(has_loader && labels.publisher.labels_at != 0);
       ++i) {
    const std::optional<GoFunction> function = table.FunctionAt(i);
    const std::string name = function ? table.Name(*function) : "";
    if (name == "runtime/pprof.runtime_setProfLabel") {
      labels.publisher.labels_at = PlaceOfStore(elf.machine(), CodeOf(elf, *function).bytes);
    } else if (!has_loader && name == (x86 ? "runtime.morestack" : "runtime.load_g")) {
      (x86 ? FindOffsetOnX86 : FindOffsetOnArm64)(CodeOf(elf, *function), labels);
      has_loader = true;
    }
  }
  if (labels.publisher.labels_at == 0) return std::nullopt;
  return labels;
}

}  // namespace brazier

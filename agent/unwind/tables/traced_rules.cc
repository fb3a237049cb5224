#include "agent/unwind/tables/traced_rules.h"

#include <elf.h>

#include <algorithm>
#include <map>

#include "agent/elf/risc.h"
#include "agent/elf/x86.h"
#include "agent/unwind/tables/return_tracer.h"
#include "agent/unwind/tables/risc_tracer.h"
#include "agent/unwind/tables/rows.h"

namespace brazier {
namespace {

using Base = FrameShape::Base;
using Kind = X86Instruction::Kind;

constexpr size_t kLongestPath = 4096;  // instructions

// What matters here of an instruction of any processor.
struct Brief {
  size_t length = 0;
  bool calls = false;
  bool returns = false;
  bool spoils_fp = false;  // it uses the frame pointer as any other register
};

Brief Decode(uint16_t machine, absl::string_view code) {
  if (machine != EM_X86_64) {
    const auto risc = DecodeRisc(machine, code);
    return risc ? Brief{risc->length, risc->calls(), risc->kind == RiscInstruction::Kind::kReturn}
                : Brief();
  }
  const auto x86 = DecodeX86(code);
  if (!x86) return {};
  const Kind kind = x86->kind;
  return {x86->length, x86->calls(), kind == Kind::kReturn,
          (x86->writes >> kX86Frame & 1) != 0 && !x86->calls() && kind != Kind::kSetFrame &&
              kind != Kind::kPopFrame && kind != Kind::kLeave};
}

// The instructions that a search from `start` passes before it finds a return. Empty if it does
// not.
std::vector<CodeSpan> FindWayOut(absl::string_view code, uint32_t start) {
  std::map<int64_t, uint32_t> lengths;
  bool found = false;
  for (std::vector<int64_t> pending = {start}; !found;) {
    if (pending.empty() || lengths.size() == kLongestPath) return {};
    const int64_t at = pending.back();
    pending.pop_back();
    if (at < 0 || at >= std::ssize(code) || lengths.contains(at)) continue;
    const auto instruction = DecodeX86(code.substr(at));
    if (!instruction) continue;
    const int64_t next = at + (lengths[at] = instruction->length);
    if (instruction->kind == Kind::kJump || instruction->kind == Kind::kBranch)
      pending.push_back(next + instruction->value);
    if (instruction->goes_on()) pending.push_back(next);
    found = instruction->kind == Kind::kReturn;
  }
  std::vector<CodeSpan> spans;
  for (const auto& [at, length] : lengths) {
    if (!spans.empty() && at < spans.back().end) return {};
    if (spans.empty() || at > spans.back().end) spans.push_back({static_cast<uint32_t>(at)});
    spans.back().end = at + length;
  }
  return spans;
}

}  // namespace

bz_rule RuleOf(uint16_t machine, const FrameShape& shape, const bz_rule& unknown) {
  if (shape.base == Base::kUnknown) return unknown;
  if (shape.base == Base::kRoot) return {.kind = BZ_RULE_ROOT};
  if (shape.base == Base::kSignal) return {.kind = BZ_RULE_SIGNAL};
  const int saved_ra = machine == EM_X86_64 ? 8 : shape.saved_link;
  return {
      .cfa_offset = shape.depth,
      .ra_offset = -saved_ra,
      .fp_offset = -shape.saved_fp,
      .kind = BZ_RULE_OFFSET,
      .cfa_register = shape.base == Base::kFramePointer ? uint8_t{BZ_REG_FP} : uint8_t{BZ_REG_SP},
      .ra_register = saved_ra != 0 ? uint8_t{BZ_RA_ON_STACK} : LinkRegister(machine),
      .fp_place = shape.saved_fp != 0 ? uint8_t{BZ_PLACE_AT_CFA} : uint8_t{BZ_PLACE_SAME},
      .saved = BZ_ALL_LOST};
}

bz_rule BestOfBoth(const bz_rule& forward, const bz_rule& backward) {
  if (backward.kind == BZ_RULE_NONE) return forward;
  if (forward.kind == BZ_RULE_NONE) return backward;
  const bool agree = forward.kind == backward.kind &&
                     forward.cfa_register == backward.cfa_register &&
                     forward.cfa_offset == backward.cfa_offset;
  return agree && (backward.fp_place != BZ_PLACE_LOST || forward.fp_place == BZ_PLACE_SAME)
             ? backward
             : forward;
}

bz_rule TracedFunction::RuleAt(uint64_t offset) const {
  const auto after = std::ranges::upper_bound(rows, offset, {}, &Row::address);
  return after != rows.begin() ? after[-1].rule : bz_rule{};
}

TracedFunction TraceGeneratedFunction(uint16_t machine, absl::string_view code) {
  const bool x86 = machine == EM_X86_64;
  const std::vector<CodeSpan> all = {{0, static_cast<uint32_t>(code.size())}};
  const TracedCode forward =
      x86 ? TraceStacks(code, all, {0}) : TraceRiscStacks(machine, code, all, {0});
  TracedFunction function = {.rows = {{}}};
  for (const auto& [offset, shape] : forward.changes) {
    const bool is_root = shape.base == Base::kRoot;
    AppendRow({offset, is_root ? bz_rule{} : RuleOf(machine, shape, {})}, function.rows);
  }
  // Between and after the code that was followed, there may be padding or data.
  const uint64_t end = forward.functions.size() > 1 ? forward.functions[1] : code.size();
  bool spoils_fp = false;
  for (size_t at = 0; at < end;) {
    const bool followed = function.RuleAt(at).kind != BZ_RULE_NONE;
    const Brief instruction = followed ? Decode(machine, code.substr(at)) : Brief();
    function.returns |= instruction.returns;
    spoils_fp |= instruction.spoils_fp;
    at += std::max<size_t>(instruction.length, 1);
  }
  if (function.returns) {
    if (x86) function.rows = CombineRows(function.rows, TraceReturns(code, all), BestOfBoth);
    return function;
  }
  // A link register may be left from any call. Code that is called saves what it spoils.
  for (Row& row : function.rows) {
    if (row.rule.ra_register != BZ_RA_ON_STACK || (spoils_fp && row.rule.fp_place == BZ_PLACE_SAME))
      row.rule = {};
  }
  return function;
}

bz_rule TraceToReturn(absl::string_view code, uint32_t offset) {
  return TracedFunction{TraceReturns(code, FindWayOut(code, offset))}.RuleAt(offset);
}

bool EndsInCall(uint16_t machine, absl::string_view code) {
  for (size_t length = machine == EM_AARCH64 ? 4 : 2; length <= code.size(); ++length) {
    const Brief instruction = Decode(machine, code.substr(code.size() - length));
    if (instruction.calls && instruction.length == length) return true;
  }
  return false;
}

}  // namespace brazier

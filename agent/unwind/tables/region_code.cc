#include "agent/unwind/tables/region_code.h"

#include <elf.h>

#include <algorithm>

#include "agent/elf/x86.h"
#include "agent/unwind/tables/return_tracer.h"
#include "agent/unwind/tables/rows.h"
#include "agent/unwind/tables/stack_entries.h"
#include "agent/unwind/tables/traced_rules.h"

namespace brazier {
namespace {

constexpr uint64_t kLongestInstruction = 15;

// The end of the first instruction that moves the stack pointer, or 0.
uint32_t FirstStackChange(absl::string_view code) {
  for (uint32_t at = 0; const auto instruction = DecodeX86(code.substr(at));) {
    at += instruction->length;
    if (instruction->moves_stack()) return at;
  }
  return 0;
}

}  // namespace

RegionCode::RegionCode(const ElfFile& elf, uint64_t start, uint64_t end, const Gaps& gaps)
    : machine_(elf.machine()), base_(start - std::min(start, kLongestInstruction)) {
  ++end;  // the next region's first function follows this one's last byte
  if (!gaps.empty()) {
    base_ = std::min(base_, gaps.front().first);
    end = std::max(end, gaps.back().second);
  }
  code_.resize(end - base_);
  for (const ElfSegment& segment : elf.segments()) {
    if (segment.type != PT_LOAD || (segment.flags & PF_X) == 0) continue;
    const CodeSpan part = SpanOf(segment.address, segment.address + segment.file_size);
    if (part.start >= part.end) continue;
    elf.ReadAddress(base_ + part.start, &code_[part.start], part.end - part.start).IgnoreError();
  }
  for (const auto& [from, to] : gaps) gaps_.push_back(SpanOf(from, to));
}

CodeSpan RegionCode::SpanOf(uint64_t start, uint64_t end) const {
  const auto offset = [&](uint64_t address) {
    return static_cast<uint32_t>(std::clamp(address, base_, base_ + code_.size()) - base_);
  };
  return {offset(start), offset(end)};
}

absl::string_view RegionCode::Bytes(uint64_t start, uint64_t end) const {
  const CodeSpan span = SpanOf(start, end);
  return absl::string_view(code_).substr(span.start, span.end - span.start);
}

void RegionCode::AddFunction(uint64_t start, uint64_t end, bool one_rule) {
  const CodeSpan span = SpanOf(start, end);
  if (span.start > 0 && span.start < span.end) starts_.push_back(span.start);
  if (one_rule && span.end - span.start == end - start) unchanging_.push_back(span);
}

std::vector<Row> RegionCode::Placed(std::vector<Row> rows) const {
  for (Row& row : rows) row.address += base_;
  return rows;
}

// Assembly, such as glibc's swapcontext, may have a table that says nothing of what it does to the
// stack. From its first such instruction, only tracing tells.
std::vector<Row> RegionCode::WithHiddenFrames(const std::vector<Row>& rows) const {
  std::vector<CodeSpan> hiding;
  std::vector<Row> wrong;
  for (const CodeSpan& span : unchanging_) {
    const uint32_t change =
        FirstStackChange(absl::string_view(code_).substr(span.start, span.end - span.start));
    if (change == 0) continue;
    hiding.push_back(span);
    AppendRow({span.start + change, {.kind = BZ_RULE_UNSUPPORTED}}, wrong);
    AppendRow({span.end, {}}, wrong);
  }
  if (hiding.empty()) return rows;
  wrong = CombineRows(wrong, TraceReturns(code_, hiding), [](auto& mark, auto& traced) {
    return mark.kind != BZ_RULE_NONE && traced.kind != BZ_RULE_NONE ? traced : mark;
  });
  return CombineRows(rows, Placed(wrong), [](auto& rule, auto& better) {
    return better.kind != BZ_RULE_NONE ? better : rule;
  });
}

std::vector<Row> RegionCode::Complete(std::vector<Row> rows) const {
  if (machine_ == EM_X86_64) {
    std::vector<CodeSpan> code = gaps_;
    std::erase_if(code, [&](const CodeSpan& gap) {
      const auto first = DecodeX86(absl::string_view(code_).substr(gap.start));
      return gap.end - gap.start <= kLongestInstruction &&
             (!first || first->kind == X86Instruction::Kind::kPadding);
    });
    rows = WithHiddenFrames(CombineRows(rows, Placed(TraceReturns(code_, code)), BestOfBoth));
  }
  // A signal's trampoline is planted too, and has a rule for that.
  const std::vector<Row> planted = Placed(FindPlantedReturns(machine_, code_, starts_, gaps_));
  rows = CombineRows(rows, planted, [](bz_rule rule, const bz_rule& mark) {
    rule.no_call = mark.no_call && rule.kind != BZ_RULE_SIGNAL;
    return rule;
  });
  for (size_t i = 1; i < rows.size(); ++i) {
    if (rows[i].rule.kind == BZ_RULE_SIGNAL) rows[i - 1].rule.no_call = 0;
  }
  return rows;
}

}  // namespace brazier

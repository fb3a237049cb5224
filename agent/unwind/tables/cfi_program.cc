#include "agent/unwind/tables/cfi_program.h"

#include <dwarf.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <optional>
#include <utility>

#include "absl/types/span.h"

namespace brazier {
namespace {

constexpr size_t kMaxRememberedStates = 256;

// What the instructions say of one of the caller's registers.
struct Column {
  enum How : uint8_t { kSame, kUndefined, kAtCfa, kAtFp, kAtSp, kInRegister, kIsCfa, kOther };
  How how = kSame;
  int64_t operand = 0;
};

struct Cfa {
  bz_rule_kind kind = BZ_RULE_UNSUPPORTED;
  uint64_t reg = 0;
  int64_t offset = 0;
  int64_t extra = 0;
};

// The columns of the registers that a walk restores.
enum {
  kReturnAddress,
  kFramePointer,
  kStackPointer,
  kSaved,
  kColumns = kSaved + BZ_SAVED_REGISTERS,
};

struct State {
  Cfa cfa;
  std::array<Column, kColumns> columns;
  std::bitset<BZ_REGISTERS> moved;  // the others that no longer hold the caller's value
};

// A leading DW_OP_bregN: the register and its offset.
std::optional<std::pair<uint64_t, int64_t>> TakeBaseRegister(ByteCursor& expression) {
  const uint8_t op = expression.Byte();
  if (op < DW_OP_breg0 || op > DW_OP_breg31) return std::nullopt;
  return std::pair<uint64_t, int64_t>(op - DW_OP_breg0, expression.Signed());
}

// Expressions are a whole language, but compilers, linkers and OpenSSL use only these forms.
Cfa ReadCfaExpression(ByteCursor expression) {
  const auto base = TakeBaseRegister(expression);
  if (!base || expression.failed()) return {};
  Cfa cfa = {BZ_RULE_OFFSET, base->first, base->second};
  if (expression.done()) return cfa;

  // A PLT: base + ((pc & 15) >= N ? 8 : 0)
  const absl::string_view rest = expression.rest();
  if (rest.size() == 9 && rest.substr(0, 4) == absl::string_view("\x80\x00\x3f\x1a", 4) &&
      rest.substr(5) == "\x2a\x33\x24\x22") {
    cfa.kind = BZ_RULE_PLT;
    cfa.extra = static_cast<uint8_t>(rest[4]) - DW_OP_lit0;
    return cfa;
  }

  // *(base + index * 8) + 8
  ByteCursor indexed = expression;
  if (const auto index = TakeBaseRegister(indexed);
      index && index->second == 0 && indexed.rest() == "\x38\x1e\x22\x06\x23\x08") {
    return {BZ_RULE_INDEXED, cfa.reg, cfa.offset, static_cast<int64_t>(index->first)};
  }

  if (expression.Byte() != DW_OP_deref) return {};
  cfa.kind = BZ_RULE_INDIRECT;
  if (expression.done()) return cfa;
  if (expression.Byte() != DW_OP_plus_uconst) return {};
  cfa.extra = static_cast<int64_t>(expression.Unsigned());
  return expression.done() && !expression.failed() ? cfa : Cfa{};
}

Column ReadColumnExpression(ByteCursor expression) {
  const auto base = TakeBaseRegister(expression);
  if (!base || !expression.done()) return {Column::kOther};
  if (base->first == BZ_REG_SP) return {Column::kAtSp, base->second};
  return {base->first == BZ_REG_FP ? Column::kAtFp : Column::kOther, base->second};
}

template <typename Narrow>
bool Store(int64_t value, Narrow& field) {
  field = static_cast<Narrow>(value);
  return field == value;
}

bz_place Place(const Column& column, int32_t& offset) {
  if (column.how == Column::kSame) return BZ_PLACE_SAME;
  const bz_place place = column.how == Column::kAtCfa  ? BZ_PLACE_AT_CFA
                         : column.how == Column::kAtFp ? BZ_PLACE_AT_FP
                         : column.how == Column::kAtSp ? BZ_PLACE_AT_SP
                                                       : BZ_PLACE_LOST;
  return place != BZ_PLACE_LOST && Store(column.operand, offset) ? place : BZ_PLACE_LOST;
}

void ReduceSaved(const State& state, bz_rule& rule) {
  const auto saved = absl::MakeSpan(state.columns).subspan(kSaved, BZ_SAVED_REGISTERS);
  rule.saved_below_fp = std::ranges::count(saved, Column::kAtFp, &Column::how) > 0;
  const Column::How usable = rule.saved_below_fp ? Column::kAtFp : Column::kAtCfa;
  for (uint32_t index = 0; index < saved.size(); ++index) {
    const Column& column = saved[index];
    if (column.how == Column::kSame) continue;
    const uint64_t below = column.how == usable ? -static_cast<uint64_t>(column.operand) : 0;
    rule.saved |= bz_saved_bits(index, below);
  }
  if (state.moved.any()) rule.saved |= BZ_OTHERS_LOST;
}

bz_rule Reduce(const Cie& cie, const State& state) {
  constexpr bz_rule kUnsupported = {.kind = BZ_RULE_UNSUPPORTED};
  const Column& ra = state.columns[kReturnAddress];
  if (cie.signal_frame) return {.kind = BZ_RULE_SIGNAL};
  if (ra.how == Column::kUndefined) return {.kind = BZ_RULE_ROOT};

  // longjmp and the like give the caller a stack pointer that is not the CFA.
  const Column& sp = state.columns[kStackPointer];
  if (sp.how != Column::kSame && (sp.how != Column::kIsCfa || sp.operand != 0)) return kUnsupported;

  const Cfa& cfa = state.cfa;
  bz_rule rule = {.kind = static_cast<uint8_t>(cfa.kind), .ra_register = BZ_RA_ON_STACK};
  if (cfa.kind == BZ_RULE_UNSUPPORTED || cfa.reg >= BZ_REGISTERS ||
      !Store(cfa.offset, rule.cfa_offset) || !Store(cfa.extra, rule.cfa_extra)) {
    return kUnsupported;
  }
  rule.cfa_register = cfa.reg;
  if (ra.how == Column::kSame || ra.how == Column::kInRegister) {
    const uint64_t reg = ra.how == Column::kSame ? cie.return_register : ra.operand;
    if (reg >= BZ_REGISTERS) return kUnsupported;
    rule.ra_register = reg;
  } else if (ra.how != Column::kAtCfa || !Store(ra.operand, rule.ra_offset)) {
    return kUnsupported;
  }
  rule.fp_place = Place(state.columns[kFramePointer], rule.fp_offset);
  ReduceSaved(state, rule);
#ifdef BZ_ARM64
  // glibc's _dl_runtime_resolve forgets the 16 bytes in which the PLT pushed the return address.
  if (rule.ra_offset == 8 && rule.cfa_offset < 1024 && state.columns[kSaved].how == Column::kSame &&
      state.columns[kFramePointer].how == Column::kSame) {
    rule.cfa_offset += 16;
    rule.ra_offset -= 16;
  }
#endif
  return rule;
}

class Machine {
 public:
  Machine(const Cie& cie, uint64_t start, uint64_t end, std::vector<Row>& rows)
      : cie_(cie), address_(start), end_(end), rows_(rows) {}

  void Run(ByteCursor instructions) {
    bool ok = RunAll(ByteCursor(cie_.instructions, 0));
    initial_ = state_;
    ok = ok && RunAll(instructions);
    if (address_ >= end_) return;
    rows_.push_back({address_, ok ? Reduce(cie_, state_) : bz_rule{.kind = BZ_RULE_UNSUPPORTED}});
  }

 private:
  bool RunAll(ByteCursor in) {
    while (!in.done() && address_ < end_) {
      if (!RunOne(in) || in.failed()) return false;
    }
    return true;
  }

  size_t Slot(uint64_t reg) const {
    if (reg == cie_.return_register) return kReturnAddress;
    if (reg == BZ_REG_FP) return kFramePointer;
    if (reg == BZ_REG_SP) return kStackPointer;
    for (uint32_t index = 0; index < BZ_SAVED_REGISTERS; ++index) {
      if (reg == bz_saved_register(index)) return kSaved + index;
    }
    return kColumns;
  }

  // Corrupt input may overflow, so this multiplies without a sign.
  int64_t Factored(uint64_t offset) const {
    return static_cast<int64_t>(offset * static_cast<uint64_t>(cie_.data_alignment));
  }

  bool MoveTo(uint64_t address) {
    if (address <= address_) return address == address_;
    rows_.push_back({address_, Reduce(cie_, state_)});
    address_ = address;
    return true;
  }

  bool Advance(uint64_t delta) { return MoveTo(address_ + delta * cie_.code_alignment); }

  static ByteCursor Block(ByteCursor& in) { return {in.Take(in.Unsigned()), 0}; }

  bool RunOne(ByteCursor& in) {
    const uint8_t op = in.Byte();
    const uint8_t low = op & 0x3f;
    Cfa& cfa = state_.cfa;
    switch (op > 0x3f ? op & 0xc0 : op) {
      case DW_CFA_advance_loc:
        return Advance(low);
      case DW_CFA_advance_loc1:
        return Advance(in.Byte());
      case DW_CFA_advance_loc2:
        return Advance(in.Fixed<uint16_t>());
      case DW_CFA_advance_loc4:
        return Advance(in.Fixed<uint32_t>());
      case DW_CFA_set_loc:
        return MoveTo(in.Encoded(cie_.address_encoding));
      case DW_CFA_offset:
        return SetColumn(DW_CFA_offset_extended, low, in);
      case DW_CFA_restore:
        return SetColumn(DW_CFA_restore_extended, low, in);
      case DW_CFA_def_cfa:
        cfa = {BZ_RULE_OFFSET, in.Unsigned(), static_cast<int64_t>(in.Unsigned())};
        return true;
      case DW_CFA_def_cfa_sf:
        cfa = {BZ_RULE_OFFSET, in.Unsigned(), Factored(in.Signed())};
        return true;
      case DW_CFA_def_cfa_register:
        cfa = {BZ_RULE_OFFSET, in.Unsigned(), cfa.offset};
        return true;
      case DW_CFA_def_cfa_offset:
        cfa.offset = static_cast<int64_t>(in.Unsigned());
        return true;
      case DW_CFA_def_cfa_offset_sf:
        cfa.offset = Factored(in.Signed());
        return true;
      case DW_CFA_def_cfa_expression:
        cfa = ReadCfaExpression(Block(in));
        return true;
      case DW_CFA_remember_state:
        remembered_.push_back(state_);
        return remembered_.size() <= kMaxRememberedStates;
      case DW_CFA_restore_state:
        if (remembered_.empty()) return false;
        state_ = remembered_.back();
        remembered_.pop_back();
        return true;
      case DW_CFA_GNU_args_size:
        in.Unsigned();
        return true;
      case DW_CFA_nop:
      case DW_CFA_AARCH64_negate_ra_state:  // every return address is stripped of its signature
        return true;
      default:
        return SetColumn(op, in.Unsigned(), in);
    }
  }

  bool SetColumn(uint8_t op, uint64_t reg, ByteCursor& in) {
    const std::optional<Column> column = ReadColumn(op, reg, in);
    if (!column) return false;
    if (const size_t slot = Slot(reg); slot < kColumns) {
      state_.columns[slot] = *column;
    } else if (reg < BZ_REGISTERS) {
      state_.moved[reg] = column->how != Column::kSame;
    }
    return true;
  }

  Column Initial(uint64_t reg) const {
    if (const size_t slot = Slot(reg); slot < kColumns) return initial_.columns[slot];
    return {reg < BZ_REGISTERS && initial_.moved[reg] ? Column::kOther : Column::kSame};
  }

  std::optional<Column> ReadColumn(uint8_t op, uint64_t reg, ByteCursor& in) const {
    switch (op) {
      case DW_CFA_offset_extended:
        return Column{Column::kAtCfa, Factored(in.Unsigned())};
      case DW_CFA_offset_extended_sf:
        return Column{Column::kAtCfa, Factored(in.Signed())};
      case DW_CFA_GNU_negative_offset_extended:
        return Column{Column::kAtCfa, Factored(-in.Unsigned())};
      case DW_CFA_val_offset:
        return Column{Column::kIsCfa, Factored(in.Unsigned())};
      case DW_CFA_val_offset_sf:
        return Column{Column::kIsCfa, Factored(in.Signed())};
      case DW_CFA_restore_extended:
        return Initial(reg);
      case DW_CFA_undefined:
        return Column{Column::kUndefined};
      case DW_CFA_same_value:
        return Column{Column::kSame};
      case DW_CFA_register:
        return Column{Column::kInRegister, static_cast<int64_t>(in.Unsigned())};
      case DW_CFA_expression:
        return ReadColumnExpression(Block(in));
      case DW_CFA_val_expression:
        Block(in);
        return Column{Column::kOther};
      default:
        return std::nullopt;
    }
  }

  const Cie& cie_;
  uint64_t address_;
  const uint64_t end_;
  std::vector<Row>& rows_;
  State state_;
  State initial_;
  std::vector<State> remembered_;
};

}  // namespace

void RunCfiProgram(const Cie& cie, ByteCursor instructions, uint64_t start, uint64_t end,
                   std::vector<Row>& rows) {
  Machine(cie, start, end, rows).Run(instructions);
}

}  // namespace brazier

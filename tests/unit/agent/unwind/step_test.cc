// The stepper on made-up stacks and frame programs. The bytes are x86-64's.
#include <dwarf.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "agent/unwind/host_walk.h"
#include "agent/unwind/tables/cfi_program.h"

#ifdef BZ_X86_64

namespace brazier {
namespace {

using Bytes = std::vector<uint8_t>;
using Addresses = std::vector<uint64_t>;

constexpr uint64_t kStack = 0x7000;
constexpr uint64_t kRoot = 0x900;  // code here has no caller

std::vector<Row> RowsOf(const Bytes& program, uint64_t start, bool signal_frame = false) {
  // As every compiler starts: CFA = rsp + 8, and the return address just below it.
  const Cie cie = {1, -8, 16, 0, false, signal_frame, "\x0c\x07\x08\x90\x01"};
  std::vector<Row> rows;
  const std::string text(program.begin(), program.end());
  RunCfiProgram(cie, ByteCursor(text, 0), start, start + 0x100, rows);
  return rows;
}

class Step : public testing::Test, public CodeMap {
 protected:
  void SetUp() override { Function(kRoot, {DW_CFA_undefined, 16}); }

  void Function(uint64_t start, const Bytes& program, bool signal_frame = false) {
    for (const Row& row : RowsOf(program, start, signal_frame)) rules_[row.address] = row.rule;
  }

  bool Locate(bz_walk& walk, uint64_t address, bz_rule& rule) override {
    const auto after = rules_.upper_bound(address);
    if (after == rules_.begin()) walk.stop = BZ_STOP_NO_MAPPING;
    if (after != rules_.begin()) rule = std::prev(after)->second;
    return after != rules_.begin();
  }

  Addresses Walk(uint64_t pc, const Addresses& stack) {
    walk_.pc = pc;
    walk_.regs[BZ_REG_SP] = kStack;
    std::vector<bz_frame> frames;
    WalkOnHost({kStack, {reinterpret_cast<const char*>(stack.data()), stack.size() * 8}}, *this,
               walk_, frames);
    Addresses addresses;
    for (const bz_frame& frame : frames) addresses.push_back(uint64_t{frame.first});
    return addresses;
  }

  std::map<uint64_t, bz_rule> rules_;
  bz_walk walk_ = {.known = ~0U, .max_depth = 8};
};

TEST_F(Step, ACallAtTheVeryEndBelongsToItsOwnFunction) {
  Function(0x100, {});
  Function(0x200, {DW_CFA_def_cfa_offset, 24});
  Function(0x300, {});
  EXPECT_EQ(Walk(0x100, {0x300, 0, 0, kRoot + 5}), (Addresses{0x100, 0x2ff, kRoot + 4}));
  EXPECT_EQ(walk_.stop, BZ_STOP_ROOT);
}

TEST(Rules, RestoringOneRegisterSaysNothingOfAnother) {
  constexpr uint8_t kRsi = 4, kRdi = 5, kNext = DW_CFA_advance_loc | 1;
  const auto rows = RowsOf({DW_CFA_offset | kRsi, 2, DW_CFA_offset | kRdi, 3, kNext,
                            DW_CFA_restore | kRdi, kNext, DW_CFA_restore | kRsi},
                           0x100);
  ASSERT_EQ(rows.size(), 3);
  EXPECT_EQ(rows[1].rule.saved, BZ_OTHERS_LOST);
  EXPECT_EQ(rows[2].rule.saved, 0);
}

TEST_F(Step, RestoresTheFramePointerThatACallerNeeds) {
  Function(0x100, {DW_CFA_def_cfa_offset, 16, DW_CFA_offset | 6, 2});
  Function(0x200, {DW_CFA_def_cfa, 6, 16});
  walk_.regs[BZ_REG_FP] = 0xbad;
  EXPECT_EQ(Walk(0x100, {kStack + 24, 0x210, 0, 0, kRoot + 1}), (Addresses{0x100, 0x20f, kRoot}));
}

TEST_F(Step, AFrameMayHangOnAnyRegister) {
  Function(0x100, {DW_CFA_def_cfa_offset, 16, DW_CFA_offset | 13, 2});
  Function(0x200, {DW_CFA_def_cfa, 13, 8});
  Function(0x300, {DW_CFA_def_cfa, 0, 8});
  walk_.regs[13] = 0xbad;
  walk_.regs[0] = kStack + 40;
  EXPECT_EQ(Walk(0x100, {kStack + 24, 0x210, 0, 0x310, 0, kRoot + 1}),
            (Addresses{0x100, 0x20f, 0x30f, kRoot}));
}

TEST_F(Step, APlantedReturnAddressEndsAStackIfItIsAligned) {
  Function(0x100, {});
  Function(0x200, {});
  rules_[0x2ff] = {.no_call = 1};
  EXPECT_EQ(Walk(0x100, {0x201, 0x300, kRoot + 1}), (Addresses{0x100, 0x200}));
  EXPECT_EQ(walk_.stop, BZ_STOP_ROOT);
  walk_.after_call = 0;
  EXPECT_EQ(Walk(0x100, {0x300, kRoot + 1}), (Addresses{0x100}));
  EXPECT_EQ(walk_.stop, BZ_STOP_BAD_STACK);
}

TEST_F(Step, APltStubHasPushedFromItsEleventhByte) {
  Function(0x100, {DW_CFA_def_cfa_expression, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33,
                   0x24, 0x22});
  EXPECT_EQ(Walk(0x11a, {kRoot + 1, kRoot + 9}).back(), kRoot);
  walk_.after_call = 0;
  EXPECT_EQ(Walk(0x11b, {kRoot + 1, kRoot + 9}).back(), kRoot + 8);
}

TEST_F(Step, ARealignedFrameKeepsItsCfaInMemory) {
  Function(0x100, {DW_CFA_def_cfa_expression, 3, DW_OP_breg6, 0x78, DW_OP_deref});
  walk_.regs[BZ_REG_FP] = kStack + 8;
  EXPECT_EQ(Walk(0x100, {kStack + 32, 0, 0, kRoot + 1}), (Addresses{0x100, kRoot}));
}

TEST_F(Step, ARealignedFrameRestoresItsFramePointerOnlyOnce) {
  Function(0x100, {DW_CFA_def_cfa, 10, 0, DW_CFA_expression, 6, 2, DW_OP_breg6, 0});
  Function(0x200, {DW_CFA_def_cfa, 6, 16});
  for (const uint64_t frame_pointer : {kStack, kStack + 16}) {  // before and after its pop
    walk_ = {.known = ~0U, .max_depth = 8};
    walk_.regs[10] = kStack + 16;
    walk_.regs[BZ_REG_FP] = frame_pointer;
    EXPECT_EQ(Walk(0x100, {kStack + 16, 0x210, 0, kRoot + 1}), (Addresses{0x100, 0x20f, kRoot}));
  }
}

TEST_F(Step, OpenSslKeepsTheCfaPastAnArray) {
  Function(0x100, {DW_CFA_def_cfa_expression, 10, DW_OP_breg7, 8, DW_OP_breg9, 0, DW_OP_lit8,
                   DW_OP_mul, DW_OP_plus, DW_OP_deref, DW_OP_plus_uconst, 8});
  walk_.regs[9] = 2;
  EXPECT_EQ(Walk(0x100, {0, 0, 0, kStack + 32, kRoot + 1}), (Addresses{0x100, kRoot}));
}

TEST_F(Step, ASignalFrameResumesAtTheInterruptedInstruction) {
  Function(0x100, {});
  Function(0x200, {}, /*signal_frame=*/true);
  Function(0x300, {});
  Addresses stack(32);
  stack[0] = 0x201;
  stack[1 + 5 + 15] = kStack + 31 * 8;  // the saved rsp, then rip
  stack[1 + 5 + 16] = 0x300;
  stack[31] = kRoot + 1;
  EXPECT_EQ(Walk(0x100, stack), (Addresses{0x100, 0x201, 0x300, kRoot}));
}

TEST_F(Step, SaysWhyItStops) {
  Function(0x100, {});
  Function(0x200, {DW_CFA_def_cfa, 12, 8});
  Function(0x300, {DW_CFA_restore_state});
  Function(0x500, {DW_CFA_undefined, 12});
  rules_[0x400] = {};
  const std::pair<Addresses, bz_stop> cases[] = {
      {Addresses(20, 0x101), BZ_STOP_TOO_DEEP},
      {{0x101}, BZ_STOP_COPY_CUT},
      {{0x10}, BZ_STOP_NO_MAPPING},
      {{0x501, 0x201, 0}, BZ_STOP_UNSUPPORTED_RULE},
      {{0x301, 0}, BZ_STOP_UNSUPPORTED_RULE},
      {{0x401, 0}, BZ_STOP_NO_FRAME_INFO},
  };
  for (const auto& [stack, stop] : cases) {
    walk_ = {.known = ~0U, .max_depth = 8};
    Walk(0x100, stack);
    EXPECT_EQ(walk_.stop, stop) << stack[0];
  }
}

TEST(CfiProgram, AnyBytesGiveOrderedRowsWithinTheFunction) {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    Bytes program(random() % 40);
    for (uint8_t& byte : program) byte = random() % 3 != 0 ? random() % 0x17 : random();
    const std::vector<Row> rows = RowsOf(program, 0x100);
    ASSERT_FALSE(rows.empty());
    ASSERT_EQ(rows.front().address, 0x100u);
    ASSERT_LT(rows.back().address, 0x200u);
    ASSERT_TRUE(std::ranges::is_sorted(rows, {}, &Row::address));
  }
}

}  // namespace
}  // namespace brazier

#endif

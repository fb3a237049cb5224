#include "agent/unwind/tables/traced_rules.h"

#include <elf.h>
#include <gtest/gtest.h>

#include "absl/strings/escaping.h"

namespace brazier {
namespace {

std::string X86(absl::string_view hex) { return absl::HexStringToBytes(hex); }

std::string Arm64(std::vector<uint32_t> words) {
  return {reinterpret_cast<const char*>(words.data()), 4 * words.size()};
}

// push %rbp; sub $32, %rsp; call *%rsi; add $32, %rsp; pop %rbp; ret
constexpr char kFrameless[] = "554883ec20ffd64883c4205dc3";

TEST(GeneratedFunction, HasARuleAtEachInstruction) {
  const TracedFunction function = TraceGeneratedFunction(EM_X86_64, X86(kFrameless) + "\xff\xff");
  EXPECT_TRUE(function.returns);
  for (const auto& [offset, depth] : {std::pair(0, 8), {1, 16}, {6, 48}, {11, 16}, {12, 8}})
    EXPECT_EQ(function.RuleAt(offset).cfa_offset, depth) << offset;
  EXPECT_EQ(function.RuleAt(13).kind, BZ_RULE_NONE);
}

TEST(GeneratedFunction, OneThatNeverReturnsProvesNothing) {
  const TracedFunction loop = TraceGeneratedFunction(EM_X86_64, X86("50ebfec3"));
  EXPECT_FALSE(loop.returns);
  EXPECT_EQ(loop.RuleAt(1).cfa_offset, 16);
  // xor %ebp, %ebp: no function that was called would.
  EXPECT_EQ(TraceGeneratedFunction(EM_X86_64, X86("31edebfe")).RuleAt(2).kind, BZ_RULE_NONE);
  EXPECT_EQ(TraceGeneratedFunction(EM_AARCH64, Arm64({0x14000000})).RuleAt(0).kind, BZ_RULE_NONE);
}

TEST(GeneratedFunction, OnArm64) {
  // sub sp, sp, 48; stp x29, x30, [sp, 32]; blr x1; ldp x29, x30, [sp, 32]; add sp, sp, 48; ret
  const std::string code =
      Arm64({0xd100c3ff, 0xa9027bfd, 0xd63f0020, 0xa9427bfd, 0x9100c3ff, 0xd65f03c0});
  const TracedFunction function = TraceGeneratedFunction(EM_AARCH64, code);
  EXPECT_TRUE(function.returns);
  EXPECT_EQ(function.RuleAt(4).ra_register, 30);
  EXPECT_EQ(function.RuleAt(11).cfa_offset, 48);
  EXPECT_EQ(function.RuleAt(11).ra_offset, -8);
  EXPECT_TRUE(EndsInCall(EM_AARCH64, code.substr(4, 8)));
  EXPECT_FALSE(EndsInCall(EM_AARCH64, code.substr(8, 8)));
}

TEST(TraceToReturn, NeedsNoStartOfAFunction) {
  const std::string code = "\x0f\xff" + X86(kFrameless);
  EXPECT_EQ(TraceToReturn(code, 2 + 5).cfa_offset, 48);
  EXPECT_EQ(TraceToReturn(code, 2 + 11).cfa_offset, 16);
  EXPECT_EQ(TraceToReturn(X86("5bc3ebfc"), 2).cfa_offset, 16);  // by a jump back
  EXPECT_EQ(TraceToReturn(X86("ebfec3"), 0).kind, BZ_RULE_NONE);
}

}  // namespace
}  // namespace brazier

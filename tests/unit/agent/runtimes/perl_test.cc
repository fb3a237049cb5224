#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <random>

#include "absl/strings/ascii.h"
#include "agent/runtimes/perl/calls.h"
#include "base/text.h"
#include "tests/saved/saved_process.h"

namespace brazier {
namespace {

using Names = std::vector<std::string>;

constexpr uint64_t kLater = UINT64_MAX / 2;

class SavedPerl : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
#ifndef BZ_X86_64
    GTEST_SKIP() << "the processes were saved on x86-64";
#endif
    saved_ = SavedProcess::Load("tests/fixtures/runtimes/perl-" + GetParam() + ".saved").value();
  }

  SavedProcess saved_;
};

INSTANTIATE_TEST_SUITE_P(Versions, SavedPerl,
                         testing::Values("5.32", "5.36", "5.40", "5.44", "plain"));

TEST_P(SavedPerl, HasTheKnownChain) {
  Names expected = {"[frames read late]",
                    "<main> (chain.pl)",
                    "main::main (chain.pl)",
                    "Café::orders (chain.pl)",
                    "Café::__ANON__ (chain.pl:39)",
                    "sort {...} (chain.pl:39)",
                    "Café::by_price (chain.pl)",
                    "Café::audit (chain.pl)",
                    "eval '...'",
                    "Café::fetch (chain.pl)",
                    "eval {...} (chain.pl:28)",
                    "Price::text (chain.pl)"};
  expected.insert(expected.end(), 20, "Pricing::descend (chain.pl)");
  expected.push_back("Pricing::work (chain.pl)");
  EXPECT_EQ(SavedWalker(saved_).Walk(kLater), expected);
}

TEST_P(SavedPerl, CodeThatIsFirstSeenAfterTheSampleIsNotNamed) {
  EXPECT_EQ(SavedWalker(saved_).Walk(1), Names{"[frames on the heap]"});
}

TEST_P(SavedPerl, DamageEndsInMarksAndPlaceholders) {
  EXPECT_TRUE(rc::check([&] {
    SavedProcess saved = saved_;
    std::mt19937 random(*rc::gen::arbitrary<uint32_t>());
    std::string edits(5 * saved.pieces.size() * (1 + random() % 16), '\0');
    std::ranges::generate(edits, [&] { return static_cast<char>(random()); });
    saved.Damage(edits);
    for (const std::string& each : SavedWalker(saved).Walk(kLater))
      RC_ASSERT(!each.empty() && each == ValidUtf8(each));
  }));
}

// A frame is a letter, and stacks are innermost first. Native ones are in lower case: l for the
// loop, c for call_sv, r for perl_run, p for an op's function, j for one with a jump buffer, and
// x to z for others' code. S is a sort's block. One of Perl's that is an entry is followed by a dot
// if it is called, a star if it is repeated, and an exclamation mark if it is run.
std::string Merge(absl::string_view native, absl::string_view perl, uint8_t stop = BZ_STOP_ROOT,
                  bz_heap_tag end = BZ_HEAP_END) {
  const PerlBuild::Places places = {
      .code = {'a', 20}, .loops = {{{'l', 1}}}, .callers = {{{'c', 1}}}, .run = {'r', 1}};
  PerlCalls calls(places, 0);
  std::vector<bz_frame> frames, heap;
  uint64_t sp = 0;
  for (const char each : native)
    frames.push_back({uint8_t(each), 0, std::exchange(sp, sp + (each == 'j' ? 256 : 16))});
  for (const char each : perl) {
    const uint64_t kind = each == 'S' ? BZ_PL_SORT_BLOCK : BZ_PL_SUB;
    if (absl::ascii_isupper(each)) {
      heap.push_back({uint8_t(each), 1, kind << BZ_PL_KIND_SHIFT});
    } else {
      heap.back().second |= absl::string_view(" .*!").find(each) << BZ_PL_ENTRY_SHIFT;
    }
  }
  calls.Find(frames);
  calls.Place(heap, end, frames, stop);
  std::string merged;
  for (const bz_frame& frame : frames) merged += static_cast<char>(frame.first);
  return stop == BZ_STOP_ROOT ? merged : merged + ": " + std::string(StopReason(stop));
}

TEST(PerlCalls, EachRunTakesThePlaceOfItsCall) {
  EXPECT_EQ(Merge("plcxplyplrz", "AB.C*DM!"), "pABcxpCypDMrz");
}

TEST(PerlCalls, AnEvalsLoopCarriesItsCallersOn) {
  EXPECT_EQ(Merge("pljlcplrz", "AEB.M!"), "pAEBcpMrz");
  EXPECT_EQ(Merge("pljplcplrz", "B.M!"), "pBcpMrz");
}

TEST(PerlCalls, AThreadHasNoMainProgram) { EXPECT_EQ(Merge("plcz", "AB.M!"), "pABcz"); }

TEST(PerlCalls, AFrameThatIsNotRunningIsLeftOut) {
  EXPECT_EQ(Merge("ypplrz", "S*AM!"), "yppAMrz");
  EXPECT_EQ(Merge("cplrz", "B.AM!"), "cpAMrz");
  EXPECT_EQ(Merge("lcypplrz", "B.S*M!"), "BcyppMrz");  // between two comparisons
}

TEST(PerlCalls, ABlocksLastCallIsAnEntryOnlyIfACallIsLeftForIt) {
  EXPECT_EQ(Merge("lcplyplrz", "B.A.S*M!"), "BcpASypMrz");
  EXPECT_EQ(Merge("lcxlyplrz", "A.S*M!"), "AcxSypMrz");
}

TEST(PerlCalls, AnotherStacksFramesAreLeftOut) {
  EXPECT_EQ(Merge("plcz", "M!"), "plcz: frames on the heap");
  EXPECT_EQ(Merge("plrz", "AB.M!"), "plrz: frames on the heap");
}

TEST(PerlCalls, EitherWalkMayEndEarly) {
  EXPECT_EQ(Merge("plcx", "A.B.CM!", BZ_STOP_COPY_CUT), "pAcxBCM: stack copy too short");
  EXPECT_EQ(Merge("plcxlrz", "A.BC", BZ_STOP_ROOT, BZ_HEAP_CUT), "pAcxBC: stack too deep");
}

}  // namespace
}  // namespace brazier

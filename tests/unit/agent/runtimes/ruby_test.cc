#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <random>

#include "absl/strings/strip.h"
#include "agent/runtimes/ruby/calls.h"
#include "agent/runtimes/ruby/identity.h"
#include "agent/unwind/search_step.h"
#include "base/bytes.h"
#include "base/text.h"
#include "tests/saved/saved_process.h"

namespace brazier {
namespace {

using Names = std::vector<std::string>;

class SavedRuby : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
#ifndef BZ_X86_64
    GTEST_SKIP() << "the processes were saved on x86-64";
#endif
    saved_ = SavedProcess::Load("tests/fixtures/runtimes/ruby-" + GetParam() + ".saved").value();
  }

  SavedProcess saved_;
};

INSTANTIATE_TEST_SUITE_P(Versions, SavedRuby, testing::Values("3.1", "3.2", "3.3", "3.4", "4.0"));

TEST_P(SavedRuby, HasTheKnownChain) {
  Names expected = {"[frames read late]",
                    "<main> (chain.rb)",
                    "Object#main (chain.rb)",
                    "Café#orders (chain.rb)",
                    "Hash#each_value",
                    "block in Café#orders (chain.rb)",
                    "Auditing#audited (chain.rb)",
                    "Kernel#catch",
                    "block in Auditing#audited (chain.rb)",
                    "block (2 levels) in Café#orders (chain.rb)",
                    "Café#fetch (chain.rb)"};
  expected.insert(expected.end(), 20, "Pricing.descend (chain.rb)");
  expected.push_back("Pricing.work (chain.rb)");
  EXPECT_EQ(SavedWalker(saved_).Walk(1), expected);
}

TEST_P(SavedRuby, IsRefusedIfItsClassesHaveAnotherLayout) {
  RubyLayout& layout = static_cast<RubyBuild&>(*saved_.build).layout;
  layout.class_path += 8;
  SavedWalker walker(saved_);
  EXPECT_EQ(walker.Walk(1), Names{"[frames on the heap]"});
}

TEST_P(SavedRuby, DamageEndsInMarksAndPlaceholders) {
  EXPECT_TRUE(rc::check([&] {
    SavedProcess saved = saved_;
    std::mt19937 random(*rc::gen::arbitrary<uint32_t>());
    std::string edits(5 * saved.pieces.size() * (1 + random() % 16), '\0');
    std::ranges::generate(edits, [&] { return static_cast<char>(random()); });
    saved.Damage(edits);
    for (const std::string& each : SavedWalker(saved).Walk(1))
      RC_ASSERT(!each.empty() && each == ValidUtf8(each));
  }));
}

// A frame is a letter, and stacks are innermost first. Native ones are in lower case: e for
// rb_vm_exec, l for its loop, j for generated code, g for the collector, and h for a helper in
// Ruby's library. A Ruby frame that is entered is followed by a dot. A star is the collector's
// mark.
std::string Merge(absl::string_view native, absl::string_view ruby, uint8_t stop = BZ_STOP_ROOT,
                  uint64_t on_stack = 8) {
  RubyBuild build;
  build.places = {.code = {'e', 8}, .entry = {'e', 1}, .loop = {'l', 1}};
  build.collector = {{'g', 1}};
  RubyCalls calls(build, 0);
  calls.set_generated({{'j', 'j' + 1}});
  std::vector<bz_frame> frames;
  for (const char each : native) frames.push_back({uint8_t(each), 0, 8 * frames.size()});
  RubyChain chain = {
      .on_stack = on_stack, .collecting = absl::ConsumePrefix(&ruby, "*"), .end = BZ_HEAP_END};
  for (const char each : ruby) {
    if (each == '.') chain.frames.back().pushed.second = BZ_RB_ENTERED;
    if (each != '.') chain.frames.push_back({{uint8_t(each), 1, 0}});
  }
  calls.Find(frames);
  calls.Place(chain, 1, frames, stop);
  std::string merged;
  for (const bz_frame& frame : frames)
    merged += frame.first == kRubyCollector ? '*' : static_cast<char>(frame.first);
  return stop == BZ_STOP_ROOT ? merged : merged + ": " + std::string(StopReason(stop));
}

TEST(RubyCalls, EachRunTakesThePlaceOfItsCall) {
  EXPECT_EQ(Merge("xleyjlez", "AB.CD."), "xAByCDz");
  EXPECT_EQ(Merge("xjhleyjjez", "A.B."), "xAyBz");
  EXPECT_EQ(Merge("hhlez", "AB."), "hhABz");
}

TEST(RubyCalls, TheInnermostCallMayBeBeginningOrEnding) {
  EXPECT_EQ(Merge("ylez", "A.BC."), "yBCz");
  EXPECT_EQ(Merge("eylez", "BC."), "eyBCz");
}

TEST(RubyCalls, TheCollectorsMarkIsInsideWhatAllocates) {
  EXPECT_EQ(Merge("xgygwlez", "*AB."), "xgyg*wABz");
  EXPECT_EQ(Merge("xwlez", "*AB."), "*xwABz");
  EXPECT_EQ(Merge("xlegwlez", "*A.B."), "*xAgwBz");  // in a finalizer
}

TEST(RubyStamp, OnlyAConstantsAddressStandsForItsText) {
  constexpr uint64_t kString = 0x1000;
  const auto hash = [](uint64_t flags, uint64_t data) {
    const bz_rb_object string = {{BZ_RB_STRING | BZ_RB_EMBEDDING | flags, 0, 6, data}};
    NameCache cache(0);
    ProcessHandle process(cache, [&](int, uint64_t address, void* out, size_t size) {
      if (address != kString) return false;
      memset(out, 0, size);
      memcpy(out, &string, std::min(size, sizeof string));
      return true;
    });
    bz_rb_object read{};
    return bz_rb_hash_string(process.env(), &read, 0, kString, 40);
  };
  EXPECT_EQ(hash(0, 0x9000), 0);
  EXPECT_NE(hash(BZ_RB_STATIC, 0x9000), 0);
  EXPECT_NE(hash(BZ_RB_STATIC, 0x9000), hash(BZ_RB_STATIC, 0x9008));
}

TEST(RubyCalls, MethodsInCNeedNoCall) { EXPECT_EQ(Merge("xyz", "A"), "xAyz"); }

TEST(RubyCalls, FramesGoBeyondAWalkThatEndedEarly) {
  EXPECT_EQ(Merge("xley", "A.B.C.", BZ_STOP_COPY_CUT), "xAyBC: stack copy too short");
}

TEST(RubyCalls, AnotherStacksFramesAreLeftOut) {
  EXPECT_EQ(Merge("xlez", "A.", BZ_STOP_ROOT, 1000), "xlez: frames on the heap");
  EXPECT_EQ(Merge("xlez", "A.B.C."), "xlez: frames on the heap");
}

#ifdef BZ_X86_64
TEST(StepBySearch, PassesOverWhatNoIndirectCallPrecedes) {
  constexpr uint64_t kCallers = 0x5000, kFunction = kCallers + 2, kReturn = kCallers + 4;
  struct Code : CodeMap {
    bool Locate(bz_walk&, uint64_t, bz_rule&) override { return false; }
    bool ReadMemory(uint64_t address, void* out, size_t size) override {
      memcpy(out, &"\xc3\x90\xff\xd0"[address - kCallers], size);
      return true;
    }
  } code;
  const auto step = [&](uint64_t last) {
    const uint64_t words[2 * BZ_SEARCHED_SLOTS] = {kReturn, 7, 0, kFunction, 0, last};
    const StackCopy stack = {.base = 0x1000, .bytes = std::string(BytesOf(words))};
    std::vector<bz_frame> frames;
    bz_env env = {stack, code, frames};
    bz_walk walk = {.max_depth = 1};
    walk.regs[BZ_REG_SP] = stack.base;
    bz_step_by_search(&env, &walk, kCallers, 8);
    return walk;
  };
  EXPECT_EQ(step(kReturn).pc, kReturn);
  EXPECT_EQ(step(kReturn).regs[BZ_REG_SP], 0x1000 + 6 * 8);
  EXPECT_EQ(step(0x9000).stop, BZ_STOP_NO_FRAME_INFO);
}
#endif

}  // namespace
}  // namespace brazier

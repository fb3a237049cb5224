#include <elf.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <random>

#include "agent/runtimes/beam/code.h"
#include "base/bytes.h"
#include "base/text.h"
#include "tests/saved/saved_process.h"

namespace brazier {
namespace {

using Names = std::vector<std::string>;

constexpr uint64_t kLater = UINT64_MAX / 2;

class SavedErlang : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
#ifndef BZ_X86_64
    GTEST_SKIP() << "the processes were saved on x86-64";
#endif
    saved_ = SavedProcess::Load("tests/fixtures/runtimes/erlang-" + GetParam() + ".saved").value();
  }

  static Names Chain() {
    Names chain = {"global::process_main",      "chain:serve/2", "chain:each/2",
                   "chain:'-serve/2-fun-0-'/2", "chain:order/2", "chain:'price of'/2"};
    for (int i = 0; i < 10; ++i) chain.insert(chain.end(), {"chain:down/2", "chain:again/2"});
    chain.insert(chain.end(), {"chain:down/2", "chain:work/2"});
    return chain;
  }

  SavedProcess saved_;
};

// Debian's are OTP 25 and 27, stripped.
INSTANTIATE_TEST_SUITE_P(Versions, SavedErlang,
                         testing::Values("bookworm", "26", "trixie", "28", "29"));

TEST_P(SavedErlang, HasTheKnownChain) { EXPECT_EQ(SavedWalker(saved_).Walk(kLater), Chain()); }

// Nothing shows that the module which is loaded now was there at a first sample.
TEST_P(SavedErlang, NamesNothingThatMayHaveBeenPurgedSince) {
  EXPECT_EQ(SavedWalker(saved_).Walk(1), (Names{"[frames read late]", "[unknown Erlang code]"}));
}

TEST_P(SavedErlang, IsMarkedIfItsTablesCannotBeFound) {
  static_cast<BeamBuild&>(*saved_.build).places.data.size = 4096;
  EXPECT_EQ(SavedWalker(saved_).Walk(kLater), Names{"[runtime starting]"});
}

TEST_P(SavedErlang, DamageEndsInMarksAndPlaceholders) {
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

// A table of modules, and then a thousand lists of generated code that never end.
TEST(BeamSurvey, HasOneLimitForAllItsReads) {
  constexpr uint64_t kHeap = 1 << 16, kData = 1 << 20;
  std::vector<uint64_t> data, heap(128, kHeap);
  heap[2] = heap[3] = heap[4] = BZ_BEAM_ATOM_TAG;
  for (int i = 0; i < 3; ++i) data.insert(data.end(), {kHeap, 1, 1, kHeap});
  for (int i = 0; i < 1000; ++i) data.insert(data.end(), {1ULL << 32 | 1, 0, kHeap});
  int reads = 0;
  NameCache cache(0);
  ProcessHandle process(cache, [&](int, uint64_t address, void* out, size_t size) {
    ++reads;
    if (address != kHeap && address != kData) return false;
    memcpy(out, (address == kHeap ? heap : data).data(), size);
    return true;
  });
  BeamBuild build;
  build.places.data = {kData, 8 * data.size()};
  EXPECT_EQ(BeamVm::Survey(process, build, 0).status().message(), "list of generated code");
  EXPECT_LE(reads, 1 + 200'000);
}

TEST(BeamNames, AreSpeltAsEachLanguageDoes) {
  EXPECT_EQ(BeamFunctionName("lists", "map", 2), "lists:map/2");
  EXPECT_EQ(BeamFunctionName("My mod", "it's", 0), R"('My mod':'it\'s'/0)");
  EXPECT_EQ(BeamFunctionName("erlang", "++", 2), "erlang:'++'/2");
  EXPECT_EQ(BeamFunctionName("Elixir.Shop.Cart", "empty?", 1), "Shop.Cart.empty?/1");
  EXPECT_EQ(BeamFunctionName("Elixir.Kernel", "/", 2), "Kernel.//2");
  EXPECT_EQ(BeamFunctionName("Elixir.Shop", "-total/1-fun-0-", 2),
            "anonymous fn/2 in Shop.total/1");
  EXPECT_EQ(BeamFunctionName("Elixir.Enum", "-reduce/3-lists^foldl/2-0-", 3),
            R"(Enum."-reduce/3-lists^foldl/2-0-"/3)");
  EXPECT_EQ(BeamFunctionName("Elixir.Shop", "", 0), "Shop./0");
}

std::vector<int> SizesAt(uint16_t machine, absl::string_view code, std::vector<int> offsets) {
  const BeamFrameSizes sizes(machine, code, [](int64_t) { return false; });
  for (int& each : offsets) each = sizes.At(each);
  return offsets;
}

// Only an exception leads to the handler.
TEST(BeamFrameSizes, OnX86SpreadBackFromAReturn) {
  using std::string_view_literals::operator""sv;
  constexpr std::string_view kCode =
      "\x48\x83\xec\x18"      //  0: sub $24, %rsp
      "\xe8\x00\x10\x00\x00"  //  4: call
      "\x48\x83\xc4\x18"      //  9: add $24, %rsp
      "\xc3"                  // 13: ret
      "\x90"                  // 14: the handler
      "\x48\x83\xc4\x18"      // 15: add $24, %rsp
      "\xc3"                  // 19: ret
      "\xe9\x00\x10\x00\x00"sv;
  EXPECT_THAT(
      SizesAt(EM_X86_64, {kCode.data(), kCode.size()}, {0, 8, 9, 13, 14, 19, 20, 25}),
      testing::ElementsAre(0, 3, 3, 0, 3, 0, BeamFrameSizes::kVeneer, BeamFrameSizes::kUnknown));
}

TEST(BeamFrameSizes, OnX86PassOverFlagsAndCallsThatNeverReturn) {
  using std::string_view_literals::operator""sv;
  constexpr std::string_view kCode =
      "\xeb\x06\x00\xe8\x06\x06\xff\xff"  //  0: the prologue of OTP 25
      "\x74\x10"                          //  8: je 26
      "\x48\x83\xec\x10"                  // 10: sub $16, %rsp
      "\xe8\x00\x10\x00\x00"              // 14: call
      "\x75\x0b"                          // 19: jne 32
      "\x48\x83\xc4\x10"                  // 21: add $16, %rsp
      "\xcc"                              // 25: int3
      "\xe8\x00\x10\x00\x00\x90"          // 26: call, to raise an error
      "\xe8\x00\x10\x00\x00"sv;           // 32: likewise
  EXPECT_THAT(SizesAt(EM_X86_64, {kCode.data(), kCode.size()}, {0, 8, 14, 19, 26, 32}),
              testing::ElementsAre(0, 0, 2, 2, 0, 2));
}

TEST(BeamFrameSizes, OnArm64HaveTheReturnAddress) {
  const uint32_t code[] = {
      0xf81f8e9e,  // str x30, [x20, #-8]!
      0xd1004294,  // sub x20, x20, #16
      0x94000400,  // bl
      0x91004294,  // add x20, x20, #16
      0xf840869e,  // ldr x30, [x20], #8
      0xd65f03c0,  // ret
  };
  EXPECT_THAT(SizesAt(EM_AARCH64, BytesOf(code), {0, 4, 8, 12, 16, 20}),
              testing::ElementsAre(0, 1, 3, 3, 1, 0));
}

}  // namespace
}  // namespace brazier

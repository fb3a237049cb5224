// The orders of events that a real Node gives too seldom to test end to end.
#include "agent/runtimes/v8/sightings.h"

#include "tests/unit/support.h"

namespace brazier {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint64_t kSettling = Sightings::kSettlingNanoseconds;
constexpr int kThread = 7;

TEST(Sightings, AYoungFunctionCountsOnlyInCodeWhereItWasSeenBefore) {
  Sightings sightings;
  const Sightings::Function first = {.code = 0x1000, .stamp = 1, .script = 144};
  const Sightings::Function recompiled = {.code = 0x2000, .stamp = 1, .script = 144};
  sightings.Saw(kThread, first, 1 * kSecond);
  sightings.Saw(kThread, first, 3 * kSecond);
  sightings.Saw(kThread, recompiled, 3 * kSecond);
  EXPECT_TRUE(sightings.WasInPlace(kThread, first, 2 * kSecond));
  EXPECT_FALSE(sightings.WasInPlace(kThread, recompiled, 2 * kSecond));
  EXPECT_TRUE(sightings.WasInPlace(kThread, recompiled, 4 * kSecond));
}

TEST(Sightings, AnotherFunctionInTheSameCodeEndsTheFirstOnesClaim) {
  Sightings sightings;
  const Sightings::Function first = {.code = 0x1000, .stamp = 1, .script = 2};
  const Sightings::Function second = {.code = 0x1000, .stamp = 2, .script = 1};
  sightings.Saw(kThread, first, 1 * kSecond);
  EXPECT_FALSE(sightings.WasInPlace(kThread, second, 2 * kSecond));
  sightings.Saw(kThread, second, 3 * kSecond);
  sightings.Saw(kThread, first, 5 * kSecond);
  EXPECT_FALSE(sightings.WasInPlace(kThread, first, 4 * kSecond));
}

TEST(Sightings, AnOldScriptCountsInAnyCodeOfItsOwnThread) {
  Sightings sightings;
  sightings.SawScript(kThread, 100, kSecond);
  const Sightings::Function older = {.code = 0x1000, .stamp = 1, .script = 90};
  const Sightings::Function newer = {.code = 0x2000, .stamp = 2, .script = 101};
  EXPECT_FALSE(sightings.WasInPlace(kThread, older, kSettling));
  EXPECT_TRUE(sightings.WasInPlace(kThread, older, kSecond + kSettling));
  EXPECT_FALSE(sightings.WasInPlace(kThread, newer, kSecond + kSettling));
  EXPECT_FALSE(sightings.WasInPlace(kThread + 1, older, kSecond + kSettling));
}

TEST(Sightings, AnOldScriptDoesNotCountInCodeThatWasAnothersAtTheSample) {
  Sightings sightings;
  const Sightings::Function first = {.code = 0x1000, .stamp = 1, .script = 90};
  const Sightings::Function second = {.code = 0x1000, .stamp = 2, .script = 90};
  sightings.Saw(kThread, first, kSecond);
  sightings.Saw(kThread, second, 3 * kSettling);
  EXPECT_FALSE(sightings.WasInPlace(kThread, second, 2 * kSettling));
  EXPECT_TRUE(sightings.WasInPlace(kThread, second, 4 * kSettling));
}

TEST(Sightings, AScriptFirstSeenJustAfterTheSampleIsNotDoubted) {
  Sightings sightings;
  const Sightings::Function loading = {.code = 0x1000, .stamp = 1, .script = 91};
  sightings.SawScript(kThread, 90, kSecond);
  sightings.Saw(kThread, loading, 2 * kSecond);
  EXPECT_FALSE(sightings.Doubts(kThread, loading, 2 * kSecond - kSecond / 100));
  EXPECT_TRUE(sightings.Doubts(kThread, loading, 2 * kSecond - kSecond / 10));
}

TEST(Sightings, ANewerScriptIsDoubtedAndAllAreOnceCodeIsReused) {
  Sightings sightings;
  const Sightings::Function older = {.code = 0x1000, .stamp = 1, .script = 90};
  const Sightings::Function newer = {.code = 0x1000, .stamp = 2, .script = 91};
  sightings.Saw(kThread, older, 2 * kSecond);
  EXPECT_FALSE(sightings.Doubts(kThread, newer, 1 * kSecond));
  EXPECT_TRUE(sightings.Doubts(kThread, newer, 3 * kSecond));
  EXPECT_FALSE(sightings.Doubts(kThread, older, 3 * kSecond));
  sightings.Saw(kThread, newer, 4 * kSecond);
  EXPECT_TRUE(sightings.Doubts(kThread, older, 5 * kSecond));
}

TEST(Sightings, ScriptsSettleWhileNewOnesKeepComing) {
  Sightings sightings;
  constexpr uint32_t kScripts = 60'000;  // one a millisecond
  for (uint32_t script = 1; script <= kScripts; ++script) {
    sightings.Saw(kThread, {.code = script, .stamp = script, .script = script},
                  script * kSecond / 1000);
  }
  EXPECT_TRUE(sightings.WasInPlace(kThread, {.script = 49'000}, 60 * kSecond));
  EXPECT_FALSE(sightings.WasInPlace(kThread, {.script = 50'001}, 60 * kSecond));
  EXPECT_LT(sightings.bytes(), 300 << 10);
}

}  // namespace
}  // namespace brazier

// What only the embedded engine does.
#include "absl/strings/str_cat.h"
#include "collector/store/sqlite/block.h"
#include "collector/store/sqlite/database.h"
#include "collector/store/sqlite/sqlite_store.h"
#include "tests/unit/collector/store_rig.h"

namespace brazier {
namespace {

class SqliteStoreTest : public testing::Test {
 protected:
  int64_t Ask(const char* sql) {
    return Database::Open(folder_ + "/brazier.db", false).value()->IntOr(-1, sql);
  }

  std::string folder_;
  StoreRig rig_{[this](const std::string& folder, const StoreOptions& options) {
                  return OpenSqliteStore(folder_ = folder, options);
                },
                {.retention = 2 * kDay}};
};

TEST_F(SqliteStoreTest, RollsUpToOneBlockASpanEvenWithLateSamples) {
  for (int round = 0; round < 2; ++round) {
    for (int hour = 0; hour < 24; ++hour)
      rig_.Write({{kMidnight + hour * kHour, "a"}, {kMidnight + hour * kHour + kMinute, "b"}});
    rig_.Pass(round == 0 ? kDay + kMinute : kMinute);
    EXPECT_EQ(Ask("SELECT count(*) FROM fresh"), 0);
    EXPECT_EQ(Ask("SELECT count(*) FROM blocks"), 48 + 24 + 24 + 1);
    EXPECT_EQ(Ask("SELECT count FROM catalog WHERE pending"), 48 * (round + 1));
  }
}

TEST_F(SqliteStoreTest, CollectsWhatOnlyExpiredSamplesUsed) {
  for (int hour = 0; hour < 240; hour += 4) {
    rig_.Write({{rig_.now, absl::StrCat("main;f", hour), {{"pod", absl::StrCat(hour)}}}},
               {absl::StrCat(hour), 1});
    rig_.Pass(4 * kHour);
  }
  EXPECT_EQ(rig_.Counts().size(), 12);
  EXPECT_EQ(Ask("SELECT count(*) FROM series"), 12);
  EXPECT_EQ(Ask("SELECT count(*) FROM sources"), 12);
  EXPECT_LE(Ask("SELECT count(*) FROM stacks"), 16);
  EXPECT_LE(Ask("SELECT count(*) FROM frames"), 16);
  rig_.Pass(3 * kDay);
  EXPECT_EQ(Ask("SELECT (SELECT count(*) FROM stacks) + (SELECT count(*) FROM frames) + (SELECT "
                "count(*) FROM blocks)"),
            0);
}

TEST_F(SqliteStoreTest, TraceIdsGoWithTheirMinute) {
  for (const char* pod : {"a", "b"})
    rig_.Write({{.time = rig_.now, .stack = "f", .labels = {{"pod", pod}}, .ids = {1, 2, 3}}});
  rig_.Pass(kDay);
  EXPECT_EQ(Ask("SELECT count(*) FROM fresh_traces"), 0);
  EXPECT_EQ(Ask("SELECT count(*) FROM traces"), 2);
  rig_.Delete({.selector = Selector::Of({{"pod", "a"}}), .range = {kMidnight, rig_.now}});
  EXPECT_EQ(Ask("SELECT count(*) FROM traces"), 1);
  rig_.Pass(3 * kDay);
  EXPECT_EQ(Ask("SELECT count(*) FROM traces"), 0);
}

TEST_F(SqliteStoreTest, AClockThatLeaptAheadDoesNotBarThePresent) {
  rig_.Write({{rig_.now, "a"}});
  rig_.Pass(1000 * kDay);
  rig_.now = kMidnight;
  rig_.Write({{rig_.now, "b"}});
  EXPECT_EQ(rig_.Counts().count("b"), 1);
}

TEST(Block, SumsArePackedOnlyWhereThatSavesRoom) {
  std::vector<StoredSample> samples = {{0, 1, 0, 1, 1, {1, 0}}, {1, 2, 0, 1, 1, {1, 5}}};
  const std::string few = EncodeSamples(0, samples).sums;
  EXPECT_EQ(PackSums(few), few);
  EXPECT_EQ(UnpackSums(few), few);

  for (int i = 0; i < 2000; ++i) samples.push_back({i, Key(i * i % 1999), 0, 1, 1, {1, 5}});
  const std::string many = EncodeSamples(0, samples).sums;
  const std::string packed = PackSums(many);
  EXPECT_LT(packed.size(), many.size() / 2);
  EXPECT_EQ(UnpackSums(packed), many);
  const std::string cut = UnpackSums(packed.substr(0, packed.size() - 1));
  EXPECT_FALSE(SumsReader(cut).ForEach([](Key, size_t, Amount) {}));
}

TEST(Block, TakesNoIdsFromAnotherBlockAndSurvivesDamagedOnes) {
  std::vector<StoredSample> samples;
  for (uint64_t i = 0; i < 40; ++i) samples.push_back({Millis(i), 1, 1, 1, 1, {1, 1}, {0, i % 7}});
  Block block = EncodeSamples(0, samples);
  ++samples.back().time;
  const std::string own = std::exchange(block.traces, EncodeSamples(0, samples).traces);
  std::vector<StoredSample> read(samples.size());
  EXPECT_TRUE(DecodeTraces(block, absl::MakeSpan(read)));
  EXPECT_TRUE(std::ranges::all_of(read, &TraceIds::empty, &StoredSample::ids));
  int noticed = 0;
  for (size_t bit = 0; bit < 8 * own.size(); ++bit) {
    block.traces = own;
    block.traces[bit / 8] ^= 1 << bit % 8;
    noticed += DecodeTraces(block, absl::MakeSpan(read)) ? 0 : 1;
  }
  EXPECT_GT(noticed, 0);
}

TEST(Block, DamageIsNoticedOrHarmless) {
  std::vector<StoredSample> samples;
  for (int i = 0; i < 600; ++i)
    samples.push_back({i * 97, Key(i * i % 311), Key(i % 3), 1, i % 5, {1 + i % 2, i}});
  const Block block = EncodeSamples(0, samples);
  int noticed = 0;
  for (size_t at = 0; at < block.bytes(); ++at) {
    Block damaged = block;
    (at < block.sums.size() ? damaged.sums[at] : damaged.detail[at - block.sums.size()]) ^=
        1 << at % 8;
    std::vector<StoredSample> read;
    noticed += DecodeSamples(0, damaged.sums, damaged.detail, read) ? 0 : 1;
    for (const StoredSample& sample : read) ASSERT_TRUE(sample.time >= 0 && sample.time < kMinute);
  }
  EXPECT_GT(noticed, 0);
}

}  // namespace
}  // namespace brazier

#include <set>

#include "agent/memory/estimate.h"
#include "agent/pipeline/profile_builder.h"
#include "agent/pipeline/resident_accumulator.h"
#include "tests/unit/support.h"

namespace brazier {
namespace {

constexpr int64_t kMib = 1 << 20;
using Weights = std::map<std::string, int64_t>;

class Resident : public testing::Test {
 protected:
  // A sample of a MiB, when the process has `resident` of them.
  void Touch(const std::string& function, uint64_t mib, uint64_t resident) {
    SampleInFlight sample = Sample(BZ_ABOUT_TOUCH);
    sample.raw.weight = kMib;
    sample.raw.touch = {.address = mib * kMib, .size = 4096, .resident = resident * kMib};
    present_.insert(mib * kMib);
    builder_.Add(sample, 1, {Placeholder(function.c_str(), FrameKind::kNative, 0)});
  }

  void Kill(uint64_t resident) {
    SampleInFlight sample = Sample(BZ_ABOUT_KILL);
    sample.raw.kill = {.anonymous = resident * kMib};
    builder_.Add(sample, 1, {});
  }

  Weights Snapshot() {
    const Profile window = builder_.Take();
    Weights weights(window.drops.begin(), window.drops.end());
    for (const brazier::Sample& sample : window.samples) {
      weights[std::string(window.string(window.frame(window.stack(sample.stack)[0]).name))] +=
          sample.weight / kMib;
    }
    return weights;
  }

  SampleInFlight Sample(uint8_t about) const {
    return {.time = 1,
            .raw = {.about = about},
            .image = std::make_shared<ProcessImage>(ProcessImage{.pid = 7, .lifetime = lifetime_})};
  }

  std::optional<PageMap::Page> Read(uint64_t address) const {
    if (dead_) return std::nullopt;
    return PageMap::Page{.present = present_.contains(address), .exclusive = true};
  }

  std::set<uint64_t> present_;
  bool dead_ = false;
  std::shared_ptr<int> lifetime_ = std::make_shared<int>();
  ProfileBuilder builder_{{.series = {"resident", "bytes"}, .max_stack = 9, .max_bytes = 1 << 30},
                          MakeResidentAccumulator(true, [this](int) {
                            return [this](uint64_t address) { return Read(address); };
                          })};
};

TEST_F(Resident, EachWindowHasWhatIsStillThere) {
  Touch("cache", 1, 1), Touch("parse", 2, 2), Touch("parse", 3, 3), Touch("reply", 3, 3);
  present_.erase(2 * kMib);
  EXPECT_EQ(Snapshot(), (Weights{{"cache", 1}, {"reply", 1}}));
  EXPECT_EQ(Snapshot(), (Weights{{"cache", 1}, {"reply", 1}}));
  dead_ = true;
  EXPECT_EQ(Snapshot(), Weights());
}

TEST_F(Resident, AVictimIsNotBlamedForASpikeThatHadEnded) {
  Touch("cache", 0, 11);
  for (int i = 1; i <= 50; ++i) Touch("earlier", i, 11 + i);
  for (int i = 1; i <= 80; ++i) Touch("export", 100 + i, 11 + i);
  dead_ = true;
  EXPECT_EQ(Snapshot(), Weights());  // word of the kill comes late
  Kill(91);
  EXPECT_EQ(
      Snapshot(),
      (Weights{
          {"cache", 1}, {"earlier", 1}, {"export", 80}, {"[touched earlier, or not sampled]", 9}}));
  EXPECT_EQ(Snapshot(), Weights());
}

TEST_F(Resident, PagesBeyondTheLimitAreCounted) {
  for (int i = 0; i < 16387; ++i) Touch("cache", i, i);
  EXPECT_EQ(Snapshot().at("too many pages"), 3);
}

// Ten windows that cover a hundredth of the time, each with one survivor of 100 bytes.
HeapReport Windows(double overhead) {
  static const int leak = 0;
  HeapReport report = {.coverage = {.elapsed = 10e9, .cpu = 10e9}, .anonymous = 1000 * kMib};
  for (int window = 1; window <= 10; ++window) {
    report.coverage.AddWindow(10e6, {1000, overhead, overhead});
    report.survivors.push_back(
        {.size = 100, .weight = 100, .window = window, .stack = &leak, .sampled_at_stack = 10});
  }
  return report;
}

TEST(Estimate, GrowthCountsOnlyWithinWhatTheSamplesAllow) {
  const auto bytes = [](double overhead, std::optional<int64_t> growth) {
    HeapReport report = Windows(overhead);
    report.unexplained = growth;
    return std::lround(Weigh(report).bytes);
  };
  EXPECT_EQ(bytes(0.2, std::nullopt), 125'000);
  EXPECT_EQ(bytes(0.2, 130'000), 130'000);
  EXPECT_EQ(bytes(0.2, 0), 100'000);
  EXPECT_EQ(bytes(0.2, 9'000'000), 166'667);
  EXPECT_EQ(bytes(0.99, 9'000'000), 9'000'000);
}

TEST(Estimate, NeitherOneLargeBlockNorOneSurvivorTakesTheGrowth) {
  static const int table = 0;
  HeapReport report = Windows(0.99);
  report.survivors.resize(1);
  report.survivors.push_back({.size = kMib, .weight = kMib, .window = 2, .stack = &table});
  report.unexplained = 100 * kMib;
  EXPECT_FALSE(Weigh(report).by_growth);
  EXPECT_EQ(report.survivors[0].weight, 100'000);
  EXPECT_EQ(report.survivors[1].weight, kMib);
}

TEST(Estimate, AStackWhoseOldBlocksAreFreedLeavesTheGrowthUnexplained) {
  HeapReport report = Windows(0.99);
  for (Survivor& each : report.survivors) each.freed_late_at_stack = 1;
  report.expected = report.unexplained = 50 * kMib;
  const Estimate estimate = Weigh(report);
  EXPECT_EQ(estimate.bytes, 0);
  EXPECT_EQ(estimate.missing, 50 * kMib);
}

TEST(Estimate, NothingExceedsTheProcess) {
  HeapReport report = Windows(0.99);
  report.anonymous = 5000;
  const Estimate estimate = Weigh(report);
  EXPECT_EQ(estimate.bytes, 5000);
  EXPECT_EQ(estimate.high, 5000);
}

TEST(Estimate, AChangedBlockCountsOnlyIfItsStackNeverFrees) {
  for (const int64_t sampled : {10, 100}) {
    HeapReport report = Windows(0);
    for (Survivor& each : report.survivors) each.changed = true, each.sampled_at_stack = sampled;
    EXPECT_EQ(Weigh(report).bytes, sampled == 10 ? 100'000 : 0);
  }
}

}  // namespace
}  // namespace brazier

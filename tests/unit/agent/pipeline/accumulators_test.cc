#include "absl/time/clock.h"
#include "agent/pipeline/profile_builder.h"
#include "agent/pipeline/wait_accumulator.h"
#include "agent/waits/pace.h"
#include "tests/unit/support.h"

namespace brazier {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

TEST(Waits, AreCutAtEachMinute) {
  ProfileBuilder builder(
      {.series = {"off-cpu", "nanoseconds"}, .max_stack = 9, .max_bytes = 1 << 30},
      MakeWaitAccumulator(0));
  SampleInFlight sample = {.raw = {.weight = 100 * kSecond}};
  sample.raw.wait.part = BZ_WAIT_WHOLE;
  sample.image = std::make_shared<ProcessImage>(ProcessImage{.name = "cart"});
  const int64_t minute = absl::ToUnixSeconds(absl::Now()) / 60 * 60 * kSecond;
  builder.Add(sample, minute + 610 * kSecond - 1, {});
  std::map<int64_t, int64_t> by_end;
  for (const Sample& part : builder.Take().samples) by_end[part.time + 1 - minute] += part.weight;
  EXPECT_EQ(by_end, (std::map<int64_t, int64_t>{{540 * kSecond, 30 * kSecond},
                                                {600 * kSecond, 60 * kSecond},
                                                {610 * kSecond, 10 * kSecond}}));
}

TEST(Waits, AreKnownByTheirSiteOnlyWhereNoneCanHaveARequest) {
  const auto known = [](bool has_requests, const char* function) {
    SampleInFlight sample = {.raw = {.weight = kSecond}};
    sample.raw.stop = BZ_STOP_ROOT;
    sample.raw.wait.part = BZ_WAIT_WHOLE;
    sample.raw.wait.state = BZ_SLEEPING;
    sample.raw.wait.files = BZ_FILES_LISTENER;
    sample.raw.wait.site = 7;
    sample.image = std::make_shared<ProcessImage>();
    sample.publication = std::make_shared<Publication>(Publication{.has_requests = has_requests});
    const std::unique_ptr<Accumulator> waits = MakeWaitAccumulator(0);
    waits->Add(sample, {Placeholder(function, FrameKind::kNative, 0)}, [](const auto&) {});
    return waits->Guide().known.size();
  };
  EXPECT_EQ(known(false, "serve"), 1);
  EXPECT_EQ(known(true, "serve"), 0);
  EXPECT_EQ(known(true, "runtime.schedule"), 1);
}

TEST(WaitPace, SettlesAtItsBudgetAndComesBack) {
  WaitPace pace(kSecond / 4, 10);
  uint64_t now = kSecond;
  int64_t period = pace.Next(now);
  const auto run = [&](int64_t threads) {
    for (int window = 0; window < 10; ++window) {
      for (int64_t i = 0; i < threads * 10 * kSecond / period; ++i) pace.CountStack();
      period = pace.Next(now += 10 * kSecond);
    }
    return static_cast<double>(period) / kSecond;
  };
  EXPECT_NEAR(run(50), 5, 0.1);
  EXPECT_EQ(run(5000), 10);
  EXPECT_EQ(run(1), 0.25);
}

}  // namespace
}  // namespace brazier

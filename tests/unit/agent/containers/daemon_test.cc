#include <set>

#include "agent/daemon/held_samples.h"
#include "agent/daemon/history.h"
#include "agent/daemon/triggers.h"
#include "tests/unit/support.h"

namespace brazier {
namespace {

absl::Time At(int seconds) { return absl::FromUnixSeconds(1000 + seconds); }

// A container that has used `cores` since the clock's start.
Triggers::Observation Using(const char* name, const char* id, double cores, int now) {
  return {{{"container", name}, {"container_id", id}},
          {.time = At(now), .used = absl::Seconds(cores * now), .limit = 4}};
}

TEST(Triggers, TakeTheWorstFirstAndCoolDownAcrossRestarts) {
  Triggers triggers(
      {.limit_percent = 50, .duration = absl::Seconds(10), .cooldown = absl::Seconds(100)});
  const auto check = [&](int now, const char* hot_id) {
    const auto request = triggers.Check(
        At(now),
        {Using("calm", "c", 1, now), Using("warm", "w", 2, now), Using("hot", hot_id, 3, now)});
    return request ? request->reason : "";
  };
  EXPECT_EQ(check(0, "h1"), "");
  EXPECT_EQ(check(5, "h1"), "hot used 75% of its CPU limit (threshold 50%)");
  EXPECT_EQ(check(10, "h1"), "");  // that capture is under way
  EXPECT_EQ(check(15, "h2"), "warm used 50% of its CPU limit (threshold 50%)");
  EXPECT_EQ(check(110, "h2"), "");
  EXPECT_EQ(check(115, "h2"), "hot used 75% of its CPU limit (threshold 50%)");
}

TEST(Triggers, TakeSteadyGrowthButNoStepOrSawtooth) {
  const auto fires = [](const std::function<int64_t(int64_t)>& mib_at) {
    Triggers triggers({.oom_within = absl::Minutes(30)});
    for (int now = 0; now < 120; now += 5) {
      Triggers::Observation seen = Using("cart", "c", 1, now);
      seen.memory = {.anonymous = mib_at(now) << 20, .limit = 1 << 30};
      if (const auto request = triggers.Check(At(now), {seen}))
        return request->event + ": " + request->reason;
    }
    return std::string();
  };
  EXPECT_EQ(fires([](int64_t now) { return 369 + now; }),
            "retained: cart grows steadily, and would reach its memory limit of 1.0 GiB in 10m");
  EXPECT_NE(fires([](int64_t now) { return 300 + now + now % 20 * 9; }), "");
  EXPECT_EQ(fires([](int64_t now) { return 300 + now / 5; }), "");
  EXPECT_EQ(fires([](int64_t now) { return now < 50 ? 300 : 900; }), "");
  EXPECT_EQ(fires([](int64_t now) { return 300 + now % 20 * 30; }), "");
}

// Ten seconds with a sample in each.
Profile Window(int start) {
  Profile window;
  window.start_time = absl::ToUnixNanos(At(start));
  window.end_time = absl::ToUnixNanos(At(start + 10));
  for (int i = 0; i < 10; ++i) window.samples.push_back({.time = absl::ToUnixNanos(At(start + i))});
  return window;
}

TEST(History, KeepsWithinItsLengthAndItsBytes) {
  const auto all = [](const Labels&, const Thread&) { return true; };
  History by_time(absl::Seconds(25), 1 << 20), by_bytes(absl::Hours(1), 1000);
  for (int start = 0; start < 1000; start += 10) {
    by_time.Add(Window(start));
    by_bytes.Add(Window(start));
  }
  EXPECT_EQ(by_time.Read(At(995), all, 1 << 20)->samples.size(), 5);
  EXPECT_EQ(by_time.Read(At(0), all, 1 << 20)->start_time, absl::ToUnixNanos(At(970)));
  EXPECT_TRUE(absl::IsResourceExhausted(by_time.Read(At(0), all, 100).status()));

  ASSERT_OK_AND_ASSIGN(const Profile kept, by_bytes.Read(At(0), all, 1 << 20));
  EXPECT_LT(kept.samples.size(), 500);
  EXPECT_EQ(kept.end_time, absl::ToUnixNanos(At(1000)));
}

struct SomePods : Scope {
  SomePods() : Scope(0) {}
  absl::StatusOr<Selection> Select() override { return Selection(); }
  absl::StatusOr<CapturePlan> Plan(const Target&) override { return CapturePlan(); }
  Candidates Containers() override { return {}; }
  Labels Describe(const ContainerRef&) override { return {}; }
  Choice ChoiceOf(const ContainerRef& ref) const override {
    return known.contains(ref.pod_uid) ? Choice::kAllowed : Choice::kUnknown;
  }
  std::set<std::string> known;
};

// Half of the samples are pod a's, and half pod b's.
Profile TwoPods(int start) {
  Profile window = Window(start);
  for (size_t i = 0; i < window.samples.size(); ++i) {
    window.samples[i].series = window.AddSeries({.labels = {{"pod_uid", i % 2 ? "b" : "a"}}});
  }
  return window;
}

TEST(HeldSamples, EachIsGivenBackOrCounted) {
  for (const size_t budget : {1 << 20, 5000}) {
    SomePods scope;
    HeldSamples held(scope, budget);
    int64_t given = 0, dropped = 0, earliest = INT64_MAX;
    const auto count = [&](Profile& window) {
      for (const Sample& sample : window.samples) {
        EXPECT_EQ(window.series(sample.series).labels.at("pod_uid"), "a");
        EXPECT_GE(sample.time, window.start_time);
        earliest = std::min(earliest, sample.time);
      }
      given += std::ssize(window.samples);
      dropped += window.drops["pod unknown"];
    };
    for (int start = 0; start < 1200; start += 10) {
      if (start == 1000) scope.known = {"a"};
      Profile window = TwoPods(start);
      held.Exchange(window, At(start));
      count(window);
      ASSERT_EQ(given > 0, start >= 1000);
    }
    Profile last;
    held.Finish(last);
    count(last);
    EXPECT_EQ(given + dropped, 1200);
    if (budget == 5000) {
      EXPECT_GT(earliest, absl::ToUnixNanos(At(800)));
    } else {
      EXPECT_EQ(earliest, absl::ToUnixNanos(At(90)));  // 15 minutes before the last vain look
    }
  }
}

}  // namespace
}  // namespace brazier

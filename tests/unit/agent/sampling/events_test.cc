// What a machine without a PMU cannot show end to end.
#include <linux/perf_event.h>

#include "absl/strings/str_join.h"
#include "agent/counting/counters.h"
#include "agent/events/event_list.h"
#include "agent/events/event_names.h"
#include "base/file.h"
#include "tests/unit/support.h"

namespace brazier {
namespace {

absl::StatusOr<std::vector<CountedEvent>> ParseEventList(absl::string_view list) {
  ASSIGN_OR_RETURN(const std::vector<ListedEvent> listed, SplitEventList(list));
  return FindCounters(listed);
}

TEST(Events, CacheAndRawNamesHaveTheKernelsNumbers) {
  ASSERT_OK_AND_ASSIGN(const EventKind cache, FindEvent("dTLB-store-misses:u"));
  EXPECT_EQ(cache.type, PERF_TYPE_HW_CACHE);
  EXPECT_EQ(cache.config, PERF_COUNT_HW_CACHE_DTLB | PERF_COUNT_HW_CACHE_OP_WRITE << 8 |
                              PERF_COUNT_HW_CACHE_RESULT_MISS << 16);
  EXPECT_TRUE(cache.exclude_kernel && !cache.exclude_user);
  ASSERT_OK_AND_ASSIGN(const EventKind raw, FindEvent("r01c2:pp"));
  EXPECT_EQ(raw.type, PERF_TYPE_RAW);
  EXPECT_EQ(raw.config, 0x1c2);
  EXPECT_EQ(raw.precise, 2);
  ASSERT_OK_AND_ASSIGN(const EventKind last, FindEvent("ref-cycles"));
  EXPECT_EQ(last.config, PERF_COUNT_HW_REF_CPU_CYCLES);
}

TEST(Events, APmusTermsGoToTheBitsOfTheirFormats) {
  const TempDir pmus;
  for (const char* folder : {"cpu/format", "cpu/events"}) {
    std::filesystem::create_directories(pmus / folder);
  }
  for (const auto& [path, text] : {std::pair("cpu/type", "4\n"),
                                   {"cpu/format/event", "config:0-7,32-35\n"},
                                   {"cpu/format/edge", "config:18\n"},
                                   {"cpu/format/ldlat", "config1:0-15\n"},
                                   {"cpu/events/loads", "event=0x1cd,ldlat=3\n"},
                                   {"cpu/events/loads.unit", "Bytes\n"}}) {
    ASSERT_OK(WriteFile(pmus / path, text));
  }
  ASSERT_EQ(PmuEvents(pmus.path()).size(), 1);
  EventKind event;
  ASSERT_OK(EncodePmuEvent("cpu/loads,ldlat=48,edge/", event, pmus.path()));
  EXPECT_EQ(event.type, 4);
  EXPECT_EQ(event.config, 0x1'0004'00cd);
  EXPECT_EQ(event.config1, 48);
  for (const char* wrong : {"cpu/event=0x1000/", "cpu/nothing/", "cpu//", "gpu/loads/"}) {
    EXPECT_FALSE(EncodePmuEvent(wrong, event, pmus.path()).ok()) << wrong;
  }
}

TEST(Counters, CommasSplitAListOnlyOutsideGroups) {
  ASSERT_OK_AND_ASSIGN(const auto events, ParseEventList("faults,{cycles,branches}:k,cs"));
  std::string shown;
  for (const CountedEvent& each : events) {
    shown += (each.joins_previous ? "+" : " ") + each.event.name;
  }
  EXPECT_EQ(shown, " faults cycles:k+branches:k cs");
}

TEST(Events, CommasInPathsTermsAndNamesPartNothing) {
  const std::vector<std::string> names = {"uprobe:/srv/a,b/app:Map<int, int>::find",
                                          "cpu/event=0x3c,umask=0/", "usdt:/app:cart:add",
                                          "uprobe:/app:A::operator->", "cpu"};
  ASSERT_OK_AND_ASSIGN(const auto events, SplitEventList(absl::StrJoin(names, ",")));
  EXPECT_TRUE(std::ranges::equal(events, names, {}, &ListedEvent::name));
}

TEST(Counters, TakingTurnsIsScaledForEachInterval) {
  const Count first = {.supported = true, .value = 100, .enabled = 10, .running = 10};
  const Count second = {.supported = true, .value = 150, .enabled = 30, .running = 15};
  EXPECT_EQ(second.Scaled(), 300);
  EXPECT_EQ((second - first).Scaled(), 200);
  EXPECT_EQ((second - second).Scaled(), 0);  // the target did not run
  EXPECT_EQ((Count{.supported = true, .enabled = 10}).Scaled(), std::nullopt);
}

}  // namespace
}  // namespace brazier

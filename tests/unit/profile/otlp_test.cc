#include "profile/otlp/otlp.h"

#include <gtest/gtest.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "profile/label_names.h"
#include "profile/otlp/conventions.h"
#include "profile/otlp/json.h"
#include "profile/otlp/message.h"
#include "profile/selector.h"

namespace brazier::otlp {
namespace {

constexpr int64_t kPeriod = 52'631'579;

// Samples of one stack.
Profile Window(const Series& series, const std::vector<int64_t>& weights) {
  Profile profile;
  const StackId stack = profile.AddStack({profile.AddFrame({.name = profile.AddString("main")})});
  for (const int64_t weight : weights) {
    profile.samples.push_back({.time = 1000 + std::ssize(profile.samples),
                               .weight = weight,
                               .stack = stack,
                               .series = profile.AddSeries(series)});
  }
  return profile;
}

Message OnlyProfile(const std::string& request) {
  return Message(request).Child(kRequestResources).Child(kResourceScopes).Child(kScopeProfiles);
}

// "TYPE:UNIT:PERIOD_TYPE:PERIOD_UNIT PERIOD", and then each sample's values and number of times.
std::string Shape(const std::string& request) {
  std::vector<absl::string_view> strings, parts;
  Message(request).Child(kRequestDictionary).ForEach(kStrings, [&](Message text) {
    strings.push_back(text.bytes());
  });
  const Message profile = OnlyProfile(request);
  for (const uint32_t type : {kProfileType, kProfilePeriodType}) {
    for (const uint32_t part : {kTypeName, kTypeUnit})
      parts.push_back(strings.at(profile.Child(type).Number(part)));
  }
  std::string shape = absl::StrCat(absl::StrJoin(parts, ":"), " ", profile.Number(kProfilePeriod));
  profile.ForEach(kProfileSamples, [&](Message sample) {
    absl::StrAppend(&shape, " [", absl::StrJoin(sample.Numbers(kSampleValues), ","), "]",
                    sample.FixedNumbers(kSampleTimes).size());
  });
  return shape;
}

TEST(Otlp, IsWrittenAsPyroscopeTakesItAndReadsBack) {
  const struct {
    Series series;
    std::vector<int64_t> weights;
    const char* shape;
  } cases[] = {
      {{"cpu", "nanoseconds", kPeriod},
       {kPeriod, kPeriod, kPeriod},
       "samples:count:cpu:nanoseconds 52631579 []3"},
      {{"cpu", "nanoseconds", kPeriod},
       {kPeriod, 3 * kPeriod},
       "samples:count:cpu:nanoseconds 52631579 [1]1 [3]1"},
      {{"cpu", "nanoseconds", 10}, {10, 15}, "cpu:nanoseconds:cpu:nanoseconds 10 [10]1 [15]1"},
      {{"off-cpu", "nanoseconds"}, {5, 6, 7}, "off_cpu:nanoseconds:: 0 [5,6,7]3"},
      {{"alloc_space", "bytes"}, {8, 0}, "alloc_space:bytes:alloc_space:samples 1 [8]1 [0]1"},
      {{"page-faults", "count", 4}, {4, 4}, "page_faults:count:page_faults:count 4 [4]1 [4]1"},
      {{"sched:switch", "count"}, {9}, "sched_switch:count:sched_switch:samples 1 [9]1"},
  };
  for (const auto& [series, weights, shape] : cases) {
    const Profile window = Window(series, weights);
    const std::string request = WriteOtlp(window, window.samples);
    EXPECT_EQ(Shape(request), shape);
    const absl::StatusOr<Profile> back = ReadOtlp(request, 1 << 20);
    ASSERT_TRUE(back.ok()) << back.status();
    ASSERT_EQ(back->samples.size(), weights.size()) << shape;
    for (size_t i = 0; i < weights.size(); ++i) {
      EXPECT_EQ(back->samples[i].weight, weights[i]) << shape;
      EXPECT_EQ(back->samples[i].time, window.samples[i].time) << shape;
      EXPECT_EQ(back->series(back->samples[i].series), series) << shape;
    }
  }
}

TEST(Otlp, EachExportHasItsOwnId) {
  const Profile window = Window({"cpu", "nanoseconds", kPeriod}, {kPeriod});
  std::set<std::string> ids;
  for (int i = 0; i < 3; ++i)
    ids.emplace(OnlyProfile(WriteOtlp(window, window.samples)).Text(kProfileId));
  EXPECT_EQ(ids.size(), 3);
  EXPECT_EQ(ids.begin()->size(), 16);
}

TEST(Otlp, BadJsonIsRefused) {
  for (const std::string& json : std::vector<std::string>{
           "", "[]", "{", std::string(100'000, '['), R"({"dictionary":1})",
           R"({"dictionary":{"stringTable":[1]}})",
           R"({"dictionary":{"linkTable":[{"spanId":"*"}]}})",
           R"({"dictionary":{"stackTable":[{"locationIndices":[1.5]}]}})",
           R"({"dictionary":{"stackTable":[[{}]]}})",
           R"({"resourceProfiles":[{"scopeProfiles":[{"profiles":[{"sample":[{}]}]}]}]})"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(OtlpFromJson(json).status())) << json.substr(0, 100);
  }
  EXPECT_EQ(OtlpFromJson(R"({"later":{"field":[1]},"dictionary":null})").value_or("failed"), "");
}

TEST(Otlp, KeepsALabelWhoseNameAnotherIsWrittenUnder) {
  const Labels labels = {
      {"service_name", "cart"}, {"service.name", "shop"}, {"node", "a"}, {"host.name", "b"}};
  EXPECT_EQ(AttributesOf(labels), (Attributes{{"service.name", "cart"},
                                              {"service.name_", "shop"},
                                              {"host.name", "a"},
                                              {"host.name_", "b"}}));
  EXPECT_EQ(LabelsOf(AttributesOf(labels)), labels);
}

TEST(LabelNames, AreMendedWithoutLosingAValue) {
  Labels labels = {{"http-route", "a"}, {"http_route", "b"}, {"thread name", "c"},
                   {"5xx", "d"},        {"k8s.pod", "e"},    {"", "f"}};
  MendLabelNames(labels);
  EXPECT_EQ(labels, (Labels{{"http_route_", "a"},
                            {"http_route", "b"},
                            {"thread_name", "c"},
                            {"_5xx", "d"},
                            {"k8s.pod", "e"},
                            {"_", "f"}}));
  const auto selector = Selector::Parse(R"({"k8s.pod"="e", 'thread name' =~ "c", `5xx`!="x"})");
  ASSERT_TRUE(selector.ok()) << selector.status();
  EXPECT_EQ(selector->ToString(), R"({k8s.pod="e",thread_name=~"c",_5xx!="x"})");
  EXPECT_TRUE(selector->Matches(labels));
  for (const char* bad : {R"({""="a"})", R"({"a"})", R"({"a="b"})"})
    EXPECT_FALSE(Selector::Parse(bad).ok()) << bad;
}

}  // namespace
}  // namespace brazier::otlp

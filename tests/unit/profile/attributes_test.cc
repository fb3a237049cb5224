#include "profile/attributes.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "profile/formats/formats.h"
#include "profile/merge.h"
#include "profile/otlp/otlp.h"
#include "tests/unit/support.h"

namespace brazier {
namespace {

// More samples than a block of .data has, of which only the last have attributes.
Profile Requests() {
  Profile profile;
  const Sample plain = {
      .time = 1,
      .weight = 1,
      .stack = profile.AddStack({profile.AddFrame({profile.AddString("serve")})}),
      .series = profile.AddSeries({"cycles", "count", 0, 0, "", {{"pod", "cart-0"}}})};
  profile.samples.assign(20'000, plain);
  for (const Labels& attributes : {Labels{{"endpoint", "/pay"}, {"attribute.tenant", "a;b"}},
                                   Labels{{"endpoint", "/pay"}}, Labels{{"peer", "db"}}}) {
    profile.samples.emplace_back(plain).attributes = profile.AddAttributes(attributes);
  }
  return profile;
}

std::string Grouped(const Profile& profile) {
  return *WriteProfile(profile, "folded", {.group_by = *ParseGroupBy("endpoint,attribute.tenant")});
}

TEST(Attributes, SurviveEachFormatThatHasThemAndMakeNoSeries) {
  const Profile profile = Requests();
  EXPECT_EQ(Grouped(profile), "/pay;a:b;serve 1\n/pay;serve 1\nserve 20001\n");
  for (const auto& back :
       {ReadProfile(*WriteProfile(profile, "data")), ReadProfile(*WriteProfile(profile, "pprof")),
        ReadOtlp(WriteOtlp(profile, profile.samples), 1 << 30)}) {
    ASSERT_OK(back.status());
    EXPECT_EQ(Grouped(*back), Grouped(profile));
    EXPECT_EQ(back->attributes_count(), profile.attributes_count());
    EXPECT_EQ(back->series_count(), profile.series_count());
  }
}

TEST(Attributes, IdsSurviveEachFormatAndAreLinksInOtlp) {
  Profile profile = Requests();
  const std::string trace = "4bf92f3577b34da6a3ce929d0e0e4736", span = "00f067aa0ba902b7";
  profile.samples[0].attributes =
      profile.AddAttributes({{"endpoint", "/pay"}, {"trace_id", trace}, {"span_id", span}});
  profile.samples[1].attributes = profile.AddAttributes({{"span_id", span}});
  const std::string otlp = WriteOtlp(profile, profile.samples);
  EXPECT_NE(otlp.find(absl::HexStringToBytes("0a10" + trace + "1208" + span)), otlp.npos);
  EXPECT_EQ(otlp.find(span), otlp.npos);
  for (const auto& back : {ReadProfile(*WriteProfile(profile, "data")),
                           ReadProfile(*WriteProfile(profile, "pprof")), ReadOtlp(otlp, 1 << 30)}) {
    ASSERT_OK(back.status());
    EXPECT_EQ(*WriteProfile(*back, "folded", {.group_by = *ParseGroupBy("trace_id,span_id")}),
              absl::StrCat(span, ";serve 1\n", trace, ";", span, ";serve 1\nserve 20001\n"));
  }
}

TEST(Attributes, ALabelOfTheirNameComesFirstInEachFormat) {
  Profile profile = Requests();
  EditSeries(profile, [](Series& series) { series.labels["endpoint"] = "/all"; });
  EXPECT_EQ(Grouped(profile), "/all;a:b;serve 1\n/all;serve 20002\n");
  for (const char* format : {"data", "pprof"})
    EXPECT_EQ(Grouped(*ReadProfile(*WriteProfile(profile, format))), Grouped(profile)) << format;
}

TEST(Attributes, TakeNamesThatASelectorCanSpell) {
  Labels labels = {{"attribute.http-route", "/pay"}, {"my-label", "x"}};
  EXPECT_EQ(TakeAttributes(labels), (Labels{{"attribute.http_route", "/pay"}}));
  EXPECT_EQ(labels, (Labels{{"my-label", "x"}}));
}

TEST(Attributes, KeepToTheirLimits) {
  Labels attributes = {{"namespace", "shop"},
                       {"peer", ""},
                       {"attribute.0", std::string(252, 'x') + "\u00e9\u00e9\u00e9"}};
  for (int i = 10; i < 40; ++i) attributes[absl::StrCat("attribute.", i)] = "v";
  Profile profile;
  const Labels kept = profile.attributes(profile.AddAttributes(attributes));
  EXPECT_EQ(kept.size(), kMaxAttributes);
  EXPECT_EQ(kept.at("attribute.0"), std::string(252, 'x') + "...");
  EXPECT_EQ(profile.AddAttributes({{"namespace", "shop"}, {"peer", ""}}), AttributesId{});
}

Labels Limited(Labels attributes) {
  LimitAttributes(attributes);
  return attributes;
}

TEST(Attributes, SpellIdsOneWay) {
  EXPECT_EQ(
      Limited({{"trace_id", "4BF92F3577B34DA6A3CE929D0E0E4736"}, {"span_id", "00F067AA0BA902B7"}}),
      (Labels{{"trace_id", "4bf92f3577b34da6a3ce929d0e0e4736"}, {"span_id", "00f067aa0ba902b7"}}));
  EXPECT_EQ(Limited({{"trace_id", "a3ce929d0e0e4736"}}),
            (Labels{{"trace_id", "0000000000000000a3ce929d0e0e4736"}}));
  EXPECT_EQ(Limited({{"trace_id", std::string(32, '0')}, {"span_id", std::string(16, '0')}}),
            Labels());
  for (const char* other :
       {"order-7", "-0f067aa0ba902b7", "0xf067aa0ba902b7", " 0f067aa0ba902b7"}) {
    EXPECT_EQ(Limited({{"trace_id", other}, {"span_id", other}}),
              (Labels{{"attribute.trace_id", other}, {"attribute.span_id", other}}));
  }
}

TEST(Attributes, KeepTheRequestsOwnWhenThereAreTooMany) {
  const Labels request = {
      {"endpoint", "/pay"}, {"trace_id", std::string(32, 'a')}, {"span_id", std::string(16, 'b')}};
  Labels attributes = request;
  for (int i = 10; i < 40; ++i) attributes[absl::StrCat("attribute.", i)] = "v";
  EXPECT_TRUE(std::ranges::includes(Limited(attributes), request));
}

TEST(Attributes, TakeTheNamesOfTracingSdks) {
  Labels pyroscope = {{"profile_id", "00f067aa0ba902b7"}, {"span_name", "GET /pay"}};
  EXPECT_EQ(TakeAttributes(pyroscope), (Labels{{"span_id", "00f067aa0ba902b7"},
                                               {"span_name", "GET /pay"},
                                               {"endpoint", "GET /pay"}}));
  EXPECT_EQ(pyroscope, Labels());
  for (const char* id : {"18446744073709551614", "-2"}) {
    Labels datadog = {{"span id", id}, {"local root span id", "7"}, {"trace endpoint", "/pay"}};
    EXPECT_EQ(TakeAttributes(datadog),
              (Labels{{"span_id", "fffffffffffffffe"}, {"endpoint", "/pay"}}));
    EXPECT_EQ(datadog, Labels());
  }
}

TEST(Attributes, TakeEveryNameOfAnIdAndTheBestOfAnEndpoint) {
  const std::string trace(32, 'a'), span(16, 'b');
  const Labels routes = {{"http_route", "/pay"}, {"route", "/worse"}};
  Labels labels = {
      {"traceID", trace}, {"traceId", "x"}, {"spanID", span}, {"trace endpoint", "GET"}};
  labels.insert(routes.begin(), routes.end());
  EXPECT_EQ(TakeAttributes(labels),
            (Labels{{"endpoint", "/pay"}, {"trace_id", trace}, {"span_id", span}}));
  EXPECT_EQ(labels, routes);
  labels = {{"trace.id", "no id"}, {"rpc.service", "Cart"}, {"rpc.method", "Get"}};
  EXPECT_EQ(Limited(TakeAttributes(labels)),
            (Labels{{"attribute.trace_id", "no id"}, {"endpoint", "Cart/Get"}}));
}

TEST(FrameKinds, KeepTheirStoredNumbers) {
  const char* released[] = {"native", "kernel",     "jit",        "java",
                            "python", "javascript", "incomplete", "state"};
  for (size_t i = 0; i < std::size(released); ++i) EXPECT_EQ(kFrameKinds[i].id, released[i]);
}

TEST(FrameKinds, OneFromALaterReleaseIsKept) {
  constexpr auto kLater = static_cast<FrameKind>(200);
  Profile profile;
  profile.samples.push_back(
      {.weight = 1,
       .stack =
           profile.AddStack({profile.AddFrame({.name = profile.AddString("f"), .kind = kLater})})});
  ASSERT_OK_AND_ASSIGN(const Profile back, ReadProfile(*WriteProfile(profile, "data")));
  EXPECT_EQ(back.frame(back.stack(back.samples[0].stack)[0]).kind, kLater);
  EXPECT_EQ(NamesOf(kLater).id, "unknown");
}

}  // namespace
}  // namespace brazier

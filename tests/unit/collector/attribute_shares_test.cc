#include "collector/ingest/attribute_shares.h"

#include "absl/strings/str_cat.h"
#include "collector/store/sqlite/sqlite_store.h"
#include "collector/store/threads.h"
#include "tests/unit/collector/store_rig.h"

namespace brazier {
namespace {

class Shares : public testing::Test {
 protected:
  Key Offer(const Labels& attributes, const Series& series = Of("cart")) {
    return shares_.Describe(*write_, AttributeShares::HolderOf(series), "", attributes, now_)
        .value()
        .thread;
  }
  Key Exactly(const Labels& attributes) { return AddThread(*write_, "", attributes).value(); }

  static Series Of(const std::string& service) {
    return {.event = "cpu", .labels = {{"service_name", service}}};
  }

  StoreRig rig_{OpenSqliteStore};
  const std::unique_ptr<Transaction> write_ = rig_.store->Write(rig_.now).value();
  AttributeShares shares_;
  Millis now_ = kMidnight;
};

TEST_F(Shares, EndlessValuesCostOnlyTheirOwnNameAndWorkload) {
  const Labels pay = {{"endpoint", "/pay"}}, late = {{"endpoint", "/late"}};
  EXPECT_EQ(Offer(pay), Exactly(pay));
  KeySet keys;
  for (int i = 0; i < 5000; ++i) keys.insert(Offer({{"endpoint", absl::StrCat("/user/", i)}}));
  EXPECT_EQ(keys.size(), 2000);
  EXPECT_EQ(Offer({{"endpoint", "/late"}, {"peer", "db"}}),
            Exactly({{"endpoint", "[other]"}, {"peer", "db"}}));
  EXPECT_EQ(Offer(late, Of("shop")), Exactly(late));
  Series capture = Of("cart");
  capture.capture_id = "c1";
  EXPECT_EQ(Offer(late, capture), Exactly(late));

  // What stays in use keeps its place through the next flood.
  now_ += 40 * kMinute;
  EXPECT_EQ(Offer(pay), Exactly(pay));
  now_ += 40 * kMinute;
  EXPECT_EQ(Offer(late), Exactly(late));
  for (int i = 0; i < 5000; ++i) Offer({{"endpoint", absl::StrCat("/order/", i)}});
  EXPECT_EQ(Offer(pay), Exactly(pay));
}

TEST_F(Shares, EndlessNamesAndCombinationsKeepTheEndpoint) {
  const Labels pay = {{"endpoint", "/pay"}};
  KeySet keys;
  for (int i = 0; i < 100; ++i)
    keys.insert(Offer({{"endpoint", "/pay"}, {absl::StrCat("attribute.n", i), "v"}}));
  EXPECT_EQ(keys.size(), 33);
  EXPECT_TRUE(keys.contains(Exactly(pay)));
  Key last = 0;
  for (int i = 0; i < 21'000; ++i) {
    last = Offer(
        {{"endpoint", "/pay"}, {"peer", absl::StrCat(i % 200)}, {"class", absl::StrCat(i / 200)}});
  }
  EXPECT_EQ(last, Exactly({{"endpoint", "/pay"}, {"peer", "[other]"}, {"class", "[other]"}}));
}

TEST_F(Shares, AFloodOfOtherAttributesCostsNoEndpoint) {
  for (int service = 0; service < 300; ++service) {
    const Series series = Of(absl::StrCat("s", service));
    for (int value = 0; value < 100; ++value) {
      Labels attributes;
      for (int i = 0; i < 16; ++i) attributes[absl::StrCat("attribute.k", i)] = absl::StrCat(value);
      Offer(attributes, series);
    }
  }
  const Labels pay = {{"endpoint", "/pay"}, {"peer", "db"}};
  EXPECT_EQ(Offer(pay), Exactly({{"endpoint", "/pay"}, {"peer", "[other]"}}));
  now_ += 2 * kHour;
  EXPECT_EQ(Offer(pay), Exactly(pay));
}

}  // namespace
}  // namespace brazier

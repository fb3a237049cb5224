#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "agent/capture/sparing_importer.h"
#include "agent/pipeline/request_budget.h"
#include "profile/trace_ids.h"

namespace brazier {
namespace {

constexpr size_t kBudget = 1 << 20;

Labels Request(const std::string& endpoint, uint64_t number) {
  Labels request = {{"endpoint", endpoint}};
  PutTraceIds({0, number + 1, number + 1}, request);
  return request;
}

TEST(RequestBudgetTest, GreedyPodsNeitherOutgrowTheBudgetNorCostAnotherAnything) {
  Profile profile;
  RequestBudget budget(kBudget);
  for (int i = 0; i < 30'000; ++i)
    budget.Add(profile, absl::StrCat("greedy", i % 3), Request(absl::StrCat("/", i), i), nullptr);
  for (int i = 0; i < 100; ++i) {
    const Labels request = Request("/cart", i);
    EXPECT_EQ(profile.attributes(budget.Add(profile, "modest", request, nullptr)), request);
  }
  EXPECT_LT(profile.bytes(), kBudget);
  EXPECT_GT(budget.reduced(), 25'000);
  const Labels peer = {{"peer", "10.0.0.1:80"}};
  EXPECT_EQ(profile.attributes(budget.Add(profile, "greedy0", Request("/new", 0), &peer)),
            (Labels{{"endpoint", "[other]"}, {"peer", "10.0.0.1:80"}}));
}

TEST(RequestBudgetTest, APodWithTooManyTracesKeepsItsEndpoints) {
  Profile profile;
  RequestBudget budget(kBudget);
  for (int i = 0; i < 10'000; ++i) {
    const std::string endpoint = absl::StrCat("/", i / 100);
    const AttributesId id = budget.Add(profile, "busy", Request(endpoint, i), nullptr);
    ASSERT_EQ(profile.attributes(id).at("endpoint"), endpoint);
  }
  EXPECT_LT(profile.bytes(), kBudget);
}

TEST(SparingImporterTest, IdsAreGivenUpBeforeTheLimitIsReached) {
  Profile part, whole;
  for (int i = 0; i < 10'000; ++i)
    part.samples.push_back({.weight = 1, .attributes = part.AddAttributes(Request("/cart", i))});
  ASSERT_GT(part.bytes(), 2 * kBudget);
  SparingImporter importer(part, whole, 2 * kBudget);
  for (const Sample& sample : part.samples) importer.Append(sample);
  EXPECT_LT(whole.bytes(), 2 * kBudget);
  ASSERT_EQ(whole.samples.size(), part.samples.size());
  EXPECT_EQ(whole.attributes(whole.samples.front().attributes), Request("/cart", 0));
  EXPECT_EQ(whole.attributes(whole.samples.back().attributes), (Labels{{"endpoint", "/cart"}}));
  EXPECT_TRUE(whole.notes.contains("trace ids"));
}

}  // namespace
}  // namespace brazier

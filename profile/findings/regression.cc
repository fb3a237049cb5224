#include "profile/findings/regression.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "profile/changes.h"
#include "profile/findings/blame.h"

namespace brazier::findings {
namespace {

constexpr double kLeastCores = 0.05;  // of the growth; and a baseline with less may have been idle
constexpr double kSameLoad = 1.5;     // the most by which the rest of its work may then grow
constexpr double kLeastGrowth = 1.2;
constexpr double kLeastShare = 0.15;

bool HasGrown(double before, double after) {
  return before > 0 && after - before >= kLeastCores && after >= kLeastGrowth * before;
}

}  // namespace

double CoresOf(const Profile& profile) {
  const OwnCodeRules rules;
  Stacks stacks(profile, rules);
  double cores = 0;
  for (const Evidence& each : SplitByContainer(stacks)) cores += each.Threads(each.running);
  return cores;
}

bool UsesMoreCpu(double before, double after) {
  return before >= kLeastCores && HasGrown(before, after);
}

std::optional<Finding> FindRegression(const CpuUse& before, const CpuUse& after,
                                      const std::string& since, const OwnCodeRules& rules) {
  if (!HasGrown(before.cores, after.cores)) return std::nullopt;
  FunctionTable functions;
  const Comparison comparison(before.profile, after.profile, ChangeOf::kShare, functions);
  std::vector<FunctionChange> changes = comparison.Rank().changes;
  comparison.PutCauseFirst(changes, functions, rules);
  if (changes.empty() || !changes[0].cause) return std::nullopt;
  const FunctionChange& cause = changes[0];
  const double was =
      static_cast<double>(cause.before.total.weight) / Weight(before.profile.samples);
  const double is = static_cast<double>(cause.after.total.weight) / Weight(after.profile.samples);
  if (is - was < kLeastShare) return std::nullopt;
  if (before.cores < kLeastCores && (1 - is) * after.cores > kSameLoad * (1 - was) * before.cores)
    return std::nullopt;

  Stacks stacks(after.profile, rules);
  const std::string name(functions[cause.function].name);
  Culprit culprit = HeaviestLine(stacks, after.profile.samples, name);
  std::string place = culprit.Text();
  if (absl::StartsWith(name, "[")) {
    culprit = Blame(stacks, Under(stacks, after.profile.samples, name)).culprit;
    if (!culprit.name.empty()) absl::StrAppend(&place, ", with ", culprit.Text(), ",");
  }
  return Finding{.kind = Finding::Kind::kRegression,
                 .summary = absl::StrCat("It uses ", Figure(after.cores), " cores since ", since,
                                         ", against ", Figure(before.cores), " before."),
                 .detail = absl::StrCat(place, " has gone from ", Percent(was), " to ", Percent(is),
                                        " of its CPU time."),
                 .culprit = culprit,
                 // A busy core that it explains must not outrank it.
                 .stake = after.cores + (after.cores - before.cores),
                 .event = "cpu"};
}

}  // namespace brazier::findings

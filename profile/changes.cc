#include "profile/changes.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "profile/levels.h"

namespace brazier {
namespace {

constexpr double kFalseAlarmRate = 0.01;

double GrainOf(const Estimate& estimate) {
  return estimate.weight > 0 ? estimate.variance / static_cast<double>(estimate.weight) : 0;
}

// Twice the log-likelihood that is lost by giving two counts one rate for their exposures.
double Deviance(double count_a, double exposure_a, double count_b, double exposure_b) {
  const double rate = (count_a + count_b) / (exposure_a + exposure_b);
  const auto term = [rate](double count, double exposure) {
    return count > 0 && rate > 0 ? 2 * count * std::log(count / (rate * exposure)) : 0;
  };
  return term(count_a, exposure_a) + term(count_b, exposure_b);
}

}  // namespace

bool IsTally(const Series& series) {
  const std::string& event = series.event;
  return series.unit == "bytes" || series.decimals > 0 || IsLevel(event) ||
         event == "contentions" || event == "delay" || absl::StartsWith(event, "alloc_") ||
         absl::StartsWith(event, "mutex_") || absl::StartsWith(event, "block_");
}

bool IsTally(const Profile& profile) {
  std::vector<bool> tried(profile.series_count());
  for (const Sample& sample : profile.samples) {
    if (!tried[Index(sample.series)] && IsTally(profile.series(sample.series))) return true;
    tried[Index(sample.series)] = true;
  }
  return false;
}

Comparison::Comparison(const Profile& before, const Profile& after, ChangeOf measure,
                       FunctionTable& functions)
    : measure_(measure), tally_(IsTally(before) || IsTally(after)) {
  const std::vector<uint32_t> after_frames = functions.AddFrames(after);
  const std::vector<uint32_t> before_frames = functions.AddFrames(before);
  const auto side_of = [&](const Profile& profile, const std::vector<uint32_t>& frames) {
    Side side = {CostsOf(profile, profile.samples, frames, functions.size())};
    for (const Sample& sample : profile.samples) side.whole.Add(sample);
    if (measure == ChangeOf::kShare) side.scale = std::max<int64_t>(side.whole.weight, 1);
    if (measure == ChangeOf::kRate)
      side.scale = std::max<int64_t>(profile.end_time - profile.start_time, 1) / 1e9;
    side.grain = GrainOf(side.whole);
    return side;
  };
  before_ = side_of(before, before_frames);
  after_ = side_of(after, after_frames);
  // A side without samples is taken to be sampled as the other is.
  if (before_.grain == 0) before_.grain = after_.grain;
  if (after_.grain == 0) after_.grain = before_.grain;

  for (size_t i = 0; i < functions.size(); ++i)
    present_ += before_.costs[i].total.weight > 0 || after_.costs[i].total.weight > 0;
  // Two tests for each function, and the score exceeds z with a chance below exp(-z^2/2).
  threshold_ = std::sqrt(2 * std::log(2 * std::max<size_t>(present_, 1) / kFalseAlarmRate));
}

double Comparison::Difference(int64_t before, int64_t after) const {
  return after / after_.scale - before / before_.scale;
}

double Comparison::Score(uint32_t function, int64_t before, int64_t after) const {
  if (tally_ || before_.grain == 0) return 0;
  // A function of a few long waits rests on fewer samples than its weight suggests.
  double coarseness = 1;
  for (const Side* side : {&before_, &after_}) {
    if (function < side->costs.size())
      coarseness = std::max(coarseness, GrainOf(side->costs[function].total) / side->grain);
  }
  const double grain_a = before_.grain * coarseness, grain_b = after_.grain * coarseness;
  const double a = before / grain_a, all_a = before_.scale / grain_a;
  const double b = after / grain_b, all_b = after_.scale / grain_b;
  // Rates are Poisson. Shares are binomial, so the samples outside the function count too.
  const double deviance =
      Deviance(a, all_a, b, all_b) +
      (measure_ == ChangeOf::kShare ? Deviance(all_a - a, all_a, all_b - b, all_b) : 0);
  return std::copysign(std::sqrt(std::max(deviance, 0.0)), Difference(before, after));
}

bool Comparison::StandsOut(uint32_t function, int64_t before, int64_t after) const {
  if (tally_) return Difference(before, after) != 0;
  return std::abs(Score(function, before, after)) > threshold_;
}

double Comparison::Resolution() const {
  if (tally_) return 0;
  // Noise is greatest for a share of a half, or for a function that is all of the weight.
  const double level = measure_ == ChangeOf::kShare ? 0.25
                                                    : std::max(before_.whole.weight / before_.scale,
                                                               after_.whole.weight / after_.scale);
  return threshold_ *
         std::sqrt(level * (before_.grain / before_.scale + after_.grain / after_.scale));
}

RankedChanges Comparison::Rank() const {
  RankedChanges ranked;
  for (uint32_t i = 0; i < after_.costs.size(); ++i) {
    const Cost &was = before_.costs[i], &is = after_.costs[i];
    for (const auto part : {&Cost::self, &Cost::total}) {
      const int64_t before = (was.*part).weight, after = (is.*part).weight;
      if (!StandsOut(i, before, after)) continue;
      ranked.changes.push_back({i, was, is, part == &Cost::self, Score(i, before, after)});
      break;
    }
  }
  std::ranges::stable_sort(ranked.changes, std::greater(), [&](const FunctionChange& change) {
    const double self = Difference(change.before.self.weight, change.after.self.weight);
    const double total = Difference(change.before.total.weight, change.after.total.weight);
    return std::pair(change.in_self ? std::abs(self) : 0, std::abs(total));
  });
  ranked.within_noise = present_ - ranked.changes.size();
  return ranked;
}

void Comparison::PutCauseFirst(std::vector<FunctionChange>& changes, const FunctionTable& functions,
                               const OwnCodeRules& rules) const {
  const auto is_own = [&](const Function& f) {
    return rules.RoleOf({f.kind, f.name, f.file, f.module}).part == CodeRole::kOwn;
  };
  const auto growth = [&](const FunctionChange& change, Estimate Cost::* part = &Cost::total) {
    return Difference((change.before.*part).weight, (change.after.*part).weight);
  };
  std::vector<FunctionChange*> grown;
  double most = 0, most_in_self = 0;
  for (FunctionChange& change : changes) {
    if (change.in_self) most_in_self = std::max(most_in_self, growth(change, &Cost::self));
    if (growth(change) <= 0 || !is_own(functions[change.function]) ||
        !StandsOut(change.function, change.before.total.weight, change.after.total.weight))
      continue;
    grown.push_back(&change);
    most = std::max(most, growth(change));
  }
  if (grown.empty() || most < most_in_self / 2) return;
  // Its callers grew as much, but from more. A closure's name is longer than its function's.
  std::erase_if(grown,
                [&](const FunctionChange* change) { return growth(*change) < most * 2 / 3; });
  FunctionChange* cause = std::ranges::min(grown, {}, [&](const FunctionChange* change) {
    const absl::string_view name = functions[change->function].name;
    return std::tuple(static_cast<double>(change->before.total.weight) /
                          static_cast<double>(change->after.total.weight),
                      -change->after.total.weight, name.size(), name);
  });
  cause->cause = true;
  cause->in_self = false;
  cause->z = Score(cause->function, cause->before.total.weight, cause->after.total.weight);
  std::rotate(changes.data(), cause, cause + 1);
}

}  // namespace brazier

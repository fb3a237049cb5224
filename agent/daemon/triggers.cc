#include "agent/daemon/triggers.h"

#include "absl/strings/str_format.h"
#include "agent/containers/labeller.h"
#include "base/units.h"
#include "profile/accounts.h"
#include "profile/memory.h"
#include "profile/selector.h"

namespace brazier {
namespace {

constexpr size_t kGrowthReadings = 12;

struct Excess {
  double ratio = 0;  // of the figure to its threshold
  std::string reason;
  bool throttled = false;  // beyond its threshold, whichever figure is worst
  bool grows = false;
};

Excess Measure(const CpuUsage& usage, const TriggerOptions& options) {
  Excess worst;
  const auto compare = [&](double figure, double threshold, std::string reason) {
    if (threshold <= 0 || figure < threshold || figure / threshold <= worst.ratio) return;
    worst = {figure / threshold, std::move(reason)};
  };
  compare(usage.cores, options.cores,
          absl::StrFormat("used %.2f cores (threshold %g)", usage.cores, options.cores));
  const double of_limit = usage.limit > 0 ? 100 * usage.cores / usage.limit : 0;
  compare(of_limit, options.limit_percent,
          absl::StrFormat("used %.0f%% of its CPU limit (threshold %g%%)", of_limit,
                          options.limit_percent));
  const double throttled = 100 * usage.throttled.value_or(0);
  compare(throttled, options.throttled_percent,
          absl::StrFormat("was throttled in %.0f%% of periods (threshold %g%%)", throttled,
                          options.throttled_percent));
  worst.throttled = options.throttled_percent > 0 && throttled >= options.throttled_percent;
  return worst;
}

Excess MeasureGrowth(const std::vector<double>& sizes, int64_t limit,
                     const TriggerOptions& options) {
  const double growth = sizes.size() < kGrowthReadings || limit == 0 ? 0 : SteadyGrowth(sizes);
  if (growth == 0) return {};
  const absl::Duration left =
      options.window * (std::max(static_cast<double>(limit) - sizes.back(), 0.0) / growth);
  if (left >= options.oom_within) return {};
  return {.ratio = absl::FDivDuration(options.oom_within, left + absl::Seconds(1)),
          .reason = absl::StrFormat("grows steadily, and would reach its memory limit of %s in %s",
                                    FormatSize(limit),
                                    absl::FormatDuration(absl::Ceil(left, absl::Seconds(1)))),
          .grows = true};
}

}  // namespace

std::string SelectorFor(const Labels& labels) {
  Labels chosen;
  for (const char* name : {"namespace", "pod", "container", "container_id"}) {
    if (labels.contains(name)) chosen[name] = labels.at(name);
  }
  return Selector::Of(chosen).ToString();
}

std::optional<CaptureRequest> Triggers::Check(absl::Time now,
                                              const std::vector<Observation>& observations) {
  std::erase_if(cooling_until_, [&](const auto& entry) { return entry.second <= now; });
  const std::map<std::string, CpuReading> previous = std::exchange(previous_, {});
  std::map<std::string, std::vector<double>> sizes = std::exchange(sizes_, {});
  const Labels* culprit = nullptr;
  Excess worst;
  for (const auto& [labels, reading, memory] : observations) {
    const std::string& id = LabelValue(labels, "container_id");
    previous_[id] = reading;
    std::vector<double>& its_sizes = sizes_[id] = std::move(sizes[id]);
    if (its_sizes.size() == kGrowthReadings) its_sizes.erase(its_sizes.begin());
    if (memory)
      its_sizes.push_back(static_cast<double>(memory->anonymous + memory->shared + memory->kernel));
    if (!previous.contains(id) || cooling_until_.contains(DisplayName(labels))) continue;
    Excess excess = Measure(UsageBetween(previous.at(id), reading), options_);
    if (Excess growth = MeasureGrowth(its_sizes, memory ? memory->limit : 0, options_);
        growth.grows)
      excess = std::move(growth);
    if (excess.ratio <= worst.ratio) continue;
    worst = std::move(excess);
    culprit = &labels;
  }
  if (culprit == nullptr || now < busy_until_) return std::nullopt;
  busy_until_ = now + options_.duration;
  cooling_until_[DisplayName(*culprit)] = busy_until_ + options_.cooldown;
  return CaptureRequest{.selector = SelectorFor(*culprit),
                        .event = worst.grows       ? kRetained
                                 : worst.throttled ? "wall"
                                                   : "cpu",
                        .frequency = options_.frequency,
                        .duration = options_.duration,
                        .reason = DisplayName(*culprit) + " " + worst.reason};
}

}  // namespace brazier

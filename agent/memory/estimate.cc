#include "agent/memory/estimate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace brazier {
namespace {

constexpr double kQuickestCall = 4;  // nanoseconds of CPU for each allocation
constexpr double kMostOverhead = 0.9;
constexpr double kOverheadDoubt = 2;  // it may also have waited for a CPU
constexpr int64_t kRareSize = 128 << 10;
constexpr double kLeastMissing = 4 << 20;
constexpr int64_t kLeastEvidence = 4;
constexpr size_t kLeastWindows = 3;  // with survivors, before the growth is put down to those

struct Site {
  int64_t survivors = 0;
  std::set<int> windows;
};

}  // namespace

void Coverage::AddWindow(double length, const Seen& seen) {
  ++windows;
  sampled += length;
  calls += seen.calls;
  least_slowed += seen.calls * std::min(seen.least_overhead, 1.0);
  most_slowed += seen.calls * std::min(seen.most_overhead, 1.0);
}

Coverage::Scale Coverage::scale() const {
  if (sampled <= 0 || calls <= 0) return {};
  const double by_time = std::max(elapsed / sampled, 1.0);
  const double most = std::max(by_time, cpu / calls / kQuickestCall);
  const auto slowed_by = [&](double share) {
    return share < 1 ? std::min(by_time / (1 - share), most) : most;
  };
  return {by_time, slowed_by(std::min((least_slowed + most_slowed) / 2 / calls, kMostOverhead)),
          slowed_by(most_slowed / calls * kOverheadDoubt)};
}

void Estimate::Add(const Estimate& other) {
  bytes += other.bytes;
  low += other.low;
  high += other.high;
  missing += other.missing;
  by_growth |= other.by_growth;
}

namespace {

// A periodic program's objects cross the ends of buffers unevenly, so their samples may be off by
// more than chance. The collector's own accounts correct them, within this factor.
constexpr double kMostUneven = 3;
constexpr size_t kLeastObjects = 8;

void CorrectObjects(HeapReport& report, Estimate& estimate) {
  double sampled = 0;
  size_t count = 0;
  for (const Survivor& each : report.survivors) {
    if (each.moves) sampled += static_cast<double>(each.weight), ++count;
  }
  const auto growth = static_cast<double>(report.surviving.value_or(0));
  if (count < kLeastObjects || growth * kMostUneven < sampled || growth > sampled * kMostUneven)
    return;
  for (Survivor& each : report.survivors) {
    if (each.moves) each.weight = std::llround(static_cast<double>(each.weight) * growth / sampled);
  }
  estimate.bytes += growth - sampled;
  estimate.by_growth = true;
}

Estimate WeighSamples(HeapReport& report) {
  const Coverage::Scale scale = report.coverage.scale();
  std::map<const void*, Site> sites;
  for (const Survivor& each : report.survivors) {
    ++sites[each.stack].survivors;
    sites[each.stack].windows.insert(each.window);
  }
  Estimate estimate;
  double variance = 0, unscaled = 0;
  std::map<int, double> by_window;
  std::vector<Survivor*> scaled;
  for (Survivor& each : report.survivors) {
    const Site& site = sites[each.stack];
    // A block that has changed may have a new owner, unless its stack's blocks are hardly ever
    // freed.
    if (each.changed &&
        (site.survivors < kLeastEvidence || site.survivors * 10 < each.sampled_at_stack * 9))
      each.weight = 0;
    // A block may be reused with the same contents. Windows see few frees, so one late free that
    // they do see stands for many.
    if (each.window != 0 && each.freed_late_at_stack > 0) {
      const auto freed = static_cast<double>(each.freed_late_at_stack);
      const double hidden = scale.likely * freed / (freed + static_cast<double>(site.survivors));
      each.weight = std::llround(static_cast<double>(each.weight) * std::exp(-hidden));
    }
    const auto sampled = static_cast<double>(each.weight);
    // One large block may be the only one of its kind.
    if (each.window != 0 && (each.size < kRareSize || site.windows.size() > 1)) {
      if (sampled > 0) by_window[each.window] += sampled;
      scaled.push_back(&each);
      continue;
    }
    const double weight = sampled * (each.moves ? report.object_scale : 1);
    if (each.window != 0) unscaled += weight;
    each.weight = std::llround(weight);
    estimate.bytes += weight;
    // An object's own size is not known, so it counts as a small part of what it stands for.
    variance += weight * std::max(weight - (each.moves ? 0 : static_cast<double>(each.size)), 0.0);
  }
  estimate.low = std::max(estimate.bytes - 2 * std::sqrt(variance), 0.0);
  estimate.high = estimate.bytes + 2 * std::sqrt(variance);

  double sum = 0, squares = 0;
  for (const auto& [window, bytes] : by_window) sum += bytes, squares += bytes * bytes;
  if (sum == 0) return estimate;
  const double windows = std::max(report.coverage.windows, 2);
  const double error = 2 * std::sqrt(std::max(squares - sum * sum / windows, 0.0));
  const double most = std::max(static_cast<double>(report.anonymous), sum);
  const double low = std::clamp((sum - error) * scale.low, sum, most);
  const double high = std::clamp((sum + error) * scale.high, low, most);
  double bytes = std::clamp(sum * scale.likely, low, high);
  if (report.unexplained && by_window.size() >= kLeastWindows) {
    const double growth = static_cast<double>(*report.unexplained) - unscaled;
    bytes = std::clamp(growth, low, high);
    estimate.by_growth = bytes == growth;
  }
  for (Survivor* each : scaled)
    each->weight = std::llround(static_cast<double>(each->weight) * bytes / sum);
  estimate.Add({bytes, low, high});
  return estimate;
}

}  // namespace

Estimate Weigh(HeapReport& report) {
  Estimate estimate = WeighSamples(report);
  CorrectObjects(report, estimate);
  const double missing = static_cast<double>(report.expected.value_or(0)) - estimate.bytes;
  if (missing > std::max(estimate.bytes / 2, kLeastMissing)) estimate.missing = missing;
  return estimate;
}

}  // namespace brazier

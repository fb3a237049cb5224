// Readings of a container's cgroup, as events. memory.h has the names of those for memory.
#pragma once

#include <algorithm>

#include "absl/types/span.h"

namespace brazier {

// Snapshots, in thousandths of a core. A container without a limit has neither.
inline constexpr char kCpuLimit[] = "cpu_limit";
inline constexpr char kCpuThrottled[] = "cpu_throttled";  // held back, since the reading before
inline constexpr char kCpusAllowed[] = "cpus_allowed";    // that it may run on; only in evidence
inline constexpr char kCpusIdle[] = "cpus_idle";          // of those, since the reading before
inline constexpr char kMillicoresUnit[] = "millicores";
inline constexpr double kMillicores = 1000;

// The part of memory_used that the kernel takes back before it kills.
inline constexpr char kPageCacheFrame[] = "[files]";

// Names for captures. The first takes those readings twice a second. The second is all that
// `explain` needs: those, cpu, off-cpu, resident, and a dump now and then.
inline constexpr char kAccounts[] = "accounts";
inline constexpr char kEvidence[] = "evidence";

// Notes of such a capture, which say why it lacks a part.
inline constexpr char kWithoutWaits[] = "without off-cpu";
inline constexpr char kWithoutDumps[] = "without dumps";
inline constexpr char kWithoutResident[] = "without resident";

// The growth from one reading to the next, or 0 unless it goes on in both halves of the readings.
// The least of each third leaves out what a collector frees again.
inline double SteadyGrowth(absl::Span<const double> sizes) {
  const size_t third = sizes.size() / 3;
  if (third == 0) return 0;
  const auto least = [&](size_t part) {
    return std::ranges::min(sizes.last(3 * third).subspan(part * third, third));
  };
  const double early = least(1) - least(0), late = least(2) - least(1), growth = early + late;
  return growth > 0 && std::min(early, late) >= growth / 4 ? growth / static_cast<double>(2 * third)
                                                           : 0;
}

}  // namespace brazier

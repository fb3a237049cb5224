#include "agent/pipeline/oom_kill.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "agent/pipeline/sample_in_flight.h"
#include "base/units.h"

namespace brazier {

std::string OomKill::Describe() const {
  return absl::StrCat(name, " (PID ", pid, ") was killed with ", FormatSize(resident),
                      limit != 0 && used >= limit / 10 * 9
                          ? ", at its cgroup's limit of " + FormatSize(limit)
                          : ", as the machine or a cgroup above its own ran out of memory");
}

OomKill KillOf(const SampleInFlight& sample) {
  constexpr uint64_t kNoLimit = uint64_t{1} << 62;
  const RawSample& raw = sample.raw;
  return {.time = absl::Now() - absl::Nanoseconds(MonotonicNow() - sample.time),
          .pid = sample.image->pid,
          .name = sample.image->name.empty() ? raw.thread_name : sample.image->name,
          .container = raw.container != nullptr ? *raw.container : ContainerRef(),
          .resident = raw.kill.anonymous + raw.kill.shared,
          .used = raw.kill.used,
          .limit = raw.kill.limit < kNoLimit ? raw.kill.limit : 0};
}

}  // namespace brazier

#pragma once

#include <cstdint>
#include <ctime>

namespace brazier {

// Nanoseconds for which this thread has run.
inline uint64_t ThreadCpuTime() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace brazier

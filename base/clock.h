#pragma once

#include <cstdint>
#include <ctime>

namespace brazier {

// Nanoseconds on the clock that stamps samples.
inline uint64_t MonotonicNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace brazier

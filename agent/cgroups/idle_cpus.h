// How much of the time each CPU has had nothing to do, from /proc/stat.
#pragma once

#include <sched.h>

#include <map>
#include <optional>

#include "absl/time/time.h"

namespace brazier {

class IdleCpus {
 public:
  void Read();

  // In cores, between the last two readings. Nothing unless both have all of those CPUs.
  std::optional<double> Among(const cpu_set_t& cpus) const;

 private:
  struct Reading {
    absl::Time time;
    std::map<int, double> seconds;  // by CPU
  };

  Reading before_, last_;
};

}  // namespace brazier

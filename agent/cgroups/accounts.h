// A cgroup's memory and CPU limit, read into samples of the events in profile/accounts.h.
#pragma once

#include "absl/time/time.h"
#include "agent/cgroups/strain.h"
#include "profile/profile.h"

namespace brazier {

// Where a reading goes.
struct Reading {
  // One sample of a snapshot, whose stack is that one frame.
  void Add(const char* event, const char* unit, const char* frame, int64_t amount) const;
  void Add(const MemoryUse& use) const;

  Profile& profile;
  const Labels& labels;
  int64_t time;
};

class CgroupAccounts {
 public:
  // The arguments are as for ReadCpu.
  CgroupAccounts(const std::vector<Hierarchy>& hierarchies, int hierarchy, const Cgroup& cgroup);

  std::optional<MemoryUse> ReadMemory() const { return memory_.Read(); }

  // Adds nothing without a limit, nor the first time, since throttling is the growth of a count.
  void AddCpuLimit(const Reading& reading);

 private:
  MemoryCgroup memory_;
  std::string cpu_folder_;
  bool cpu_v2_ = false;
  absl::Duration throttled_;
  int64_t read_at_ = 0;
};

}  // namespace brazier

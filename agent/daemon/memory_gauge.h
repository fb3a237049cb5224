#pragma once

#include <map>

#include "agent/cgroups/accounts.h"
#include "agent/daemon/scope.h"

namespace brazier {

// Reads each container's use of memory, and its limits. Not thread-safe.
class MemoryGauge {
 public:
  // `hierarchy` is that of the scope's selection. The scope must outlive it.
  MemoryGauge(Scope& scope, int hierarchy) : scope_(scope), hierarchy_(hierarchy) {}

  // A snapshot of memory_used, with a stack for each kind, and of memory_limit. Under a CPU limit,
  // also of cpu_limit and cpu_throttled.
  Profile Read();

  // As it is now or, if its cgroup has gone, as it last was.
  std::optional<MemoryUse> UseOf(const std::string& container_id);

 private:
  struct Container {
    CgroupAccounts accounts;
    std::optional<MemoryUse> use;
  };

  Scope& scope_;
  const int hierarchy_;
  const std::vector<Hierarchy> hierarchies_ = ReadHierarchies();
  std::map<std::string, Container> containers_;  // by id
};

}  // namespace brazier

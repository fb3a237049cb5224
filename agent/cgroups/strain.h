// A cgroup's memory, and how long its tasks have stalled for want of a resource.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/cgroups/cgroups.h"

namespace brazier {

inline constexpr std::array<const char*, 3> kPressures = {"cpu", "memory", "io"};

// Each part is empty where the kernel does not keep it.
struct StrainReading {
  std::optional<int64_t> memory;        // bytes, with the page cache
  std::optional<int64_t> memory_limit;  // also empty for none
  // For each of kPressures, the time so far for which some task waited. Only v2 has these.
  std::array<std::optional<int64_t>, kPressures.size()> stalled_microseconds;
};

// The arguments are as for ReadCpu.
StrainReading ReadStrain(const std::vector<Hierarchy>& hierarchies, int hierarchy,
                         const Cgroup& cgroup);

// Where the cgroup is in another hierarchy. Under v1 a runtime may have put it below another parent
// there, and then only its processes can say where. Empty if it has no counterpart.
std::string Counterpart(const Hierarchy& home, const Cgroup& cgroup, const Hierarchy& other);

// The topmost cgroup of the process's container. Its folder is empty if we cannot see one.
Cgroup ContainerCgroupOf(const std::vector<Hierarchy>& hierarchies, int hierarchy, int pid);

// In bytes, by kind.
struct MemoryUse {
  int64_t anonymous = 0;
  int64_t files = 0;  // the page cache, which the kernel takes back before it kills
  int64_t shared = 0;
  int64_t kernel = 0;
  int64_t limit = 0;  // 0 for none
};

// Where a cgroup's accounts of memory are.
struct MemoryCgroup {
  std::string folder;  // empty if nowhere
  bool v2 = false;

  static MemoryCgroup Of(const std::vector<Hierarchy>& hierarchies, int hierarchy,
                         const Cgroup& cgroup);
  std::optional<MemoryUse> Read() const;
};

}  // namespace brazier

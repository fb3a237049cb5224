#include "agent/cgroups/strain.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/file.h"

namespace brazier {
namespace {

// v1 spells "no limit" as a number near 2^63.
constexpr int64_t kNoLimit = int64_t{1} << 62;

// The number that ends the file's first line.
std::optional<int64_t> ReadFirstFigure(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return std::nullopt;
  const std::string line = text->substr(0, text->find('\n'));
  int64_t number = 0;
  if (!absl::SimpleAtoi(line.substr(line.rfind('=') + 1), &number)) return std::nullopt;
  return number;
}

std::optional<int64_t> ReadUsed(const MemoryCgroup& cgroup) {
  return ReadFirstFigure(cgroup.folder +
                         (cgroup.v2 ? "/memory.current" : "/memory.usage_in_bytes"));
}

std::optional<int64_t> ReadLimit(const MemoryCgroup& cgroup) {
  const auto limit =
      ReadFirstFigure(cgroup.folder + (cgroup.v2 ? "/memory.max" : "/memory.limit_in_bytes"));
  return limit < kNoLimit ? limit : std::nullopt;
}

std::string PathOfProcess(int pid, const Hierarchy& hierarchy) {
  const std::string lines = ReadFile(absl::StrCat("/proc/", pid, "/cgroup")).value_or("");
  for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && fields[0] == absl::StrCat(hierarchy.id)) return fields[2];
  }
  return "";
}

}  // namespace

std::string Counterpart(const Hierarchy& home, const Cgroup& cgroup, const Hierarchy& other) {
  std::string same = SamePlace(home, cgroup.folder, other);
  if (access(same.c_str(), F_OK) == 0) return same;
  std::vector<int> members;
  WalkCgroups(cgroup, [&](const Cgroup& next) {
    if (members.empty()) members = CgroupProcesses(next);
    return members.empty();
  });
  if (members.empty()) return "";
  const std::string path = PathOfProcess(members[0], other);
  const std::string name = absl::StrCat("/", BaseName(cgroup.folder));
  const size_t at = (path + "/").rfind(name + "/");
  if (at == std::string::npos) return "";
  return other.Find(path.substr(0, at + name.size())).value_or(Cgroup()).folder;
}

Cgroup ContainerCgroupOf(const std::vector<Hierarchy>& hierarchies, int hierarchy, int pid) {
  const auto home = std::ranges::find(hierarchies, hierarchy, &Hierarchy::id);
  if (home == hierarchies.end()) return {};
  const std::string path = PathOfProcess(pid, *home);
  const std::string id = ParseCgroupPath(path).container_id;
  if (id.empty()) return {};
  return home->Find(path.substr(0, path.find('/', path.find(id)))).value_or(Cgroup());
}

MemoryCgroup MemoryCgroup::Of(const std::vector<Hierarchy>& hierarchies, int hierarchy,
                              const Cgroup& cgroup) {
  const auto home = std::ranges::find(hierarchies, hierarchy, &Hierarchy::id);
  const Hierarchy* memory = HierarchyFor(hierarchies, "memory");
  if (home == hierarchies.end() || memory == nullptr || cgroup.folder.empty()) return {};
  return {Counterpart(*home, cgroup, *memory), memory->v2()};
}

// The names are in the kernel's admin-guide/cgroup-v2.rst and cgroup-v1/memory.rst.
std::optional<MemoryUse> MemoryCgroup::Read() const {
  const std::string text =
      folder.empty() ? "" : "\n" + ReadFile(folder + "/memory.stat").value_or("");
  const auto figure = [&](absl::string_view name) -> std::optional<int64_t> {
    const size_t at = text.find(absl::StrCat("\n", name, " "));
    if (at == std::string::npos) return std::nullopt;
    return strtoll(&text[at + name.size() + 2], nullptr, 10);
  };
  const std::optional<int64_t> anonymous = figure(v2 ? "anon" : "total_rss");
  if (!anonymous) return std::nullopt;
  MemoryUse use = {.anonymous = *anonymous,
                   .shared = figure(v2 ? "shmem" : "total_shmem").value_or(0),
                   .limit = ReadLimit(*this).value_or(0)};
  use.files = std::max<int64_t>(figure(v2 ? "file" : "total_cache").value_or(0) - use.shared, 0);
  // Before Linux 5.18 there is no sum, and these are nearly all of it.
  const int64_t parts = figure("slab").value_or(0) + figure("kernel_stack").value_or(0) +
                        figure("pagetables").value_or(0);
  use.kernel = v2 ? figure("kernel").value_or(parts) + figure("sock").value_or(0)
                  : ReadFirstFigure(folder + "/memory.kmem.usage_in_bytes").value_or(0);
  return use;
}

StrainReading ReadStrain(const std::vector<Hierarchy>& hierarchies, int hierarchy,
                         const Cgroup& cgroup) {
  StrainReading reading;
  const auto home = std::ranges::find(hierarchies, hierarchy, &Hierarchy::id);
  if (home == hierarchies.end()) return reading;
  if (const MemoryCgroup memory = MemoryCgroup::Of(hierarchies, hierarchy, cgroup);
      !memory.folder.empty()) {
    reading.memory = ReadUsed(memory);
    reading.memory_limit = ReadLimit(memory);
  }
  if (!hierarchies.front().v2()) return reading;
  const std::string folder = SamePlace(*home, cgroup.folder, hierarchies.front());
  for (size_t i = 0; i < kPressures.size(); ++i) {
    reading.stalled_microseconds[i] =
        ReadFirstFigure(absl::StrCat(folder, "/", kPressures[i], ".pressure"));
  }
  return reading;
}

}  // namespace brazier

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "agent/cgroups/cgroup_path.h"
#include "agent/elf/elf_file.h"

namespace brazier {

// A binary, as one process sees it.
struct Module {
  const ElfFile& elf;
  ContentId id;
  absl::string_view path;  // as the process sees it
  // Opens a regular file by an absolute path in the process's own mount namespace.
  std::function<absl::StatusOr<UniqueFd>(const std::string& path)> open;
  // Tells mount namespaces apart: what `open` found, or did not, is remembered under it.
  uint64_t root = 0;
  bool wants_dwarf = true;
  // Lives while some process has the binary. Its debug files need not be let go before then.
  std::weak_ptr<const void> in_use;
  const ContainerRef* container = nullptr;  // whose uploaded debug files may serve
};

}  // namespace brazier

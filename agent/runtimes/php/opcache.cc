// The structures are those of ext/opcache/zend_shared_alloc.h and ZendAccelerator.h.
#include "agent/runtimes/php/opcache.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "agent/processes/procfs.h"

namespace brazier {
namespace {

// zend_smm_shared_globals, which is the first thing in the memory.
struct Header {
  uint64_t segments;
  uint32_t segment_count;
  uint64_t unused[5];
  uint64_t globals;
};

// zend_accel_shared_globals
struct Globals {
  uint64_t unused[3];
  uint64_t restarts[3];
  uint64_t tables[2];  // of the scripts
};

}  // namespace

bz_php_opcache FindOpcache(ProcessHandle& process, int task) {
  RemoteMemory& memory = process.memory();
  memory.Forget();
  for (const MemoryArea& area : ReadAreas(task).value_or(std::vector<MemoryArea>())) {
    if (area.offset != 0 || (!absl::StartsWith(area.path, "/dev/zero") &&
                             !absl::StartsWith(area.path, "/anon_hugepage")))
      continue;
    const auto holds = [&](uint64_t address) { return address > area.start && address < area.end; };
    const auto header = memory.Get<Header>(area.start);
    if (header.segment_count != 1 || !holds(header.segments) || !holds(header.globals)) continue;
    const auto globals = memory.Get<Globals>(header.globals);
    if (std::ranges::all_of(globals.tables, holds) &&
        std::ranges::none_of(globals.restarts, holds)) {
      return {area.start, area.end - area.start, area.inode,
              header.globals + offsetof(Globals, restarts)};
    }
  }
  return {};
}

}  // namespace brazier

#include "agent/pipeline/inspect.h"

#include "agent/processes/process_table.h"
#include "agent/runtimes/table.h"
#include "agent/sampling/events.h"

namespace brazier {

absl::StatusOr<std::unique_ptr<ProcessRuntimes>> InspectRuntimes(int pid, NameCache& names) {
  const uint64_t now = MonotonicNow();
  ASSIGN_OR_RETURN(const std::shared_ptr<const ProcessImage> image, ReadImage(pid));

  auto runtimes = std::make_unique<ProcessRuntimes>(names);
  for (const Runtime& runtime : Runtimes()) {
    if (runtime.only_inspected) continue;
    for (const Mapping& mapping : image->mappings) {
      if (runtimes->Has(runtime) || mapping.anonymous() || !runtime.matches(mapping)) continue;
      if (mapping.file == nullptr || !mapping.file->elf) {
        runtimes->Attach(runtime, absl::PermissionDeniedError("cannot open " + mapping.area->path),
                         0, nullptr);
        continue;
      }
      const MemoryArea& area = *mapping.area;
      const ElfFile& elf = *mapping.file->elf;
      if (const auto bias = elf.LoadBias(area.start, area.end - area.start, area.offset)) {
        runtimes->Attach(runtime, runtime.load(&elf), *bias, nullptr);
      }
    }
  }
  runtimes->Refresh(*image, now);
  return runtimes;
}

}  // namespace brazier

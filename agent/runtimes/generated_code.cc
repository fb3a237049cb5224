#include "agent/runtimes/generated_code.h"

#include <algorithm>

namespace brazier {

bool IsGeneratedCode(const Mapping& mapping) {
  return mapping.anonymous() && mapping.area->path != "[vsyscall]" &&
         mapping.area->path != "[uprobes]";
}

std::vector<RuntimeLayout::Range> GeneratedRanges(const ProcessImage& image,
                                                  absl::FunctionRef<bool(const Mapping&)> is_own) {
  std::vector<RuntimeLayout::Range> ranges;
  for (const Mapping& mapping : image.mappings) {
    if (!IsGeneratedCode(mapping) || !is_own(mapping)) continue;
    if (ranges.empty() || ranges.back().end != mapping.start) ranges.push_back({mapping.start});
    ranges.back().end = mapping.end;
  }
  return ranges;
}

bool Covers(absl::Span<const RuntimeLayout::Range> ranges, uint64_t address) {
  return std::ranges::any_of(ranges, [&](const RuntimeLayout::Range& range) {
    return address >= range.start && address < range.end;
  });
}

}  // namespace brazier

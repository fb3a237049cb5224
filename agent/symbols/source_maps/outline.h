// The outline of a source map's JSON: where its long parts are, to be read as they are needed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/symbols/source_maps/window.h"
#include "base/status.h"

namespace brazier {

// A whole map, or one of those in an index map. Offsets are into the JSON.
struct MapSection {
  uint32_t line = 0;  // where it starts in the script
  uint32_t column = 0;
  uint32_t mappings = 0;             // just after the quote
  std::vector<std::string> sources;  // as paths; empty for one that has none
  std::vector<uint32_t> names;
  std::vector<std::vector<uint32_t>> lines;  // of each source whose text is there
};

// ResourceExhausted if the outline would take more than `max_bytes`.
absl::StatusOr<std::vector<MapSection>> ReadOutline(const Window& map, absl::string_view folder,
                                                    size_t max_bytes);

// The path that a script's or a map's URL stands for, from a folder. Other URLs stay as they are.
std::string ResolveUrl(absl::string_view folder, absl::string_view url);

}  // namespace brazier

// What a profile needs of a source map (ECMA-426): the original file and line of each part of a
// script, and the original names of its functions. Places in the script are counted in UTF-16 units
// from its start, as engines do.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/elf/source_frame.h"
#include "agent/symbols/source_maps/window.h"
#include "base/status.h"

namespace brazier {

// A function as it runs.
struct ScriptFunction {
  std::string name;  // empty if it has none
  uint32_t start = 0;
  uint32_t end = 0;
  std::optional<uint32_t> position;  // of what it is doing
};

// Immutable once read.
struct SourceMap {
  // Code that is all from one line.
  struct Run {
    uint32_t start;
    uint32_t line;
    uint16_t reach;  // from `start` to the last place that the map vouches for
    uint16_t source;
  };

  // The function that starts here had another name, if it now has this one.
  struct Renaming {
    uint32_t start;
    uint32_t now;  // offsets in `names`, each of which ends in a NUL
    uint32_t before;
    uint32_t line;  // near which the function must be, or 0
  };

  // Reads a map of `script`, which has one byte for each unit. Paths are resolved from `folder`.
  // FailedPrecondition means that it is not this script's map, and ResourceExhausted that it would
  // take more than `max_bytes` to keep, or as much again to read.
  static absl::StatusOr<SourceMap> Read(const Window& map, const Window& script,
                                        absl::string_view folder, size_t max_bytes);

  // Nothing for code that a tool has added. The line is 0 where it is not known, or is in another
  // file, from which a tool has inlined it.
  std::optional<SourceFrame> Find(const ScriptFunction& function) const;

  size_t bytes() const;

  std::vector<std::string> sources;
  std::vector<Run> runs;            // by start
  std::vector<Renaming> renamings;  // by start
  std::string names;
};

}  // namespace brazier

// From offsets in a method's machine code to those in its IL, by the debug information that the JIT
// always keeps. That says nothing of inlined calls. It may hold anything.
#pragma once

#include <cstdint>
#include <vector>

#include "agent/runtimes/remote_memory.h"

namespace brazier {

// Holds up to the next one.
struct IlBound {
  static constexpr int64_t kPrologue = -2;  // the others below zero are of no statement

  uint32_t native_offset;
  int64_t il_offset;

  bool operator==(const IlBound&) const = default;
};

// `major` is the runtime's version.
std::vector<IlBound> ReadJittedBounds(RemoteMemory& memory, int major, uint64_t debug_info);

// For the method whose body is that entry of an image's table of functions. `header` is the
// address of the image's READYTORUN_HEADER.
std::vector<IlBound> ReadPrecompiledBounds(RemoteMemory& memory, int major, uint64_t base,
                                           uint64_t header, uint32_t function);

}  // namespace brazier

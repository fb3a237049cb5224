// What stays the same in a JVM once it has started.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "agent/runtimes/hotspot/layout.h"

namespace brazier {

struct Jvm {
  static constexpr int kOldestRelease = 8;

  // Fills in all but `layout`, which must be set, and completes the stepper's settings in it. While
  // the JVM is starting it gives Unavailable, and the settings have only the code heaps, if those.
  absl::Status Survey(RemoteMemory& memory);

  JvmLayout layout;
  int release = 0;              // 8, 17
  std::string version;          // "17.0.15+6"
  bool exact_inlining = false;  // it records inlining at every instruction
  std::vector<uint64_t> heaps;  // its CodeHeap objects
  // Addresses, or 0. These two are of counts that rise between a sample and the freeing of its
  // code.
  uint64_t unloads = 0;  // for a class
  uint64_t flushes = 0;  // for a compiled method. Before JDK 20, the caller finds it by its symbol
  uint64_t stub_list = 0;  // StubCodeDesc::_list, if the library has symbols
};

// The address of one of the counters that jstat shows. 0 with -XX:-UsePerfData.
uint64_t FindCounter(RemoteMemory& memory, const JvmLayout& vm, absl::string_view name);

// Those of the boolean flags that are on.
std::set<std::string> FlagsOn(RemoteMemory& memory, const JvmLayout& vm,
                              const std::set<std::string>& wanted);

}  // namespace brazier

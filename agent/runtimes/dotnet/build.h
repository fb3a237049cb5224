#pragma once

#include <cstdint>
#include <string>

#include "agent/runtimes/runtime.h"

namespace brazier {

// One libcoreclr.so, or the host of a single-file program, which has the runtime linked in.
struct DotnetBuild : RuntimeBinary {
  static bool Matches(const Mapping& mapping);
  static LoadedRuntime Load(const ElfFile* elf);
  std::unique_ptr<RuntimeProcess> Attach(const RuntimeSite& site) const override;

  int major = 0;
  // ELF addresses.
  uint64_t dac_table = 0;   // the variables that debuggers need, filled in as the runtime starts
  uint64_t descriptor = 0;  // 0 before .NET 9, and in single-file programs

  // To stop a thread for a collection, the runtime may make its method return to a stub. On x86-64
  // that stub's frame information misses its caller by a word. These are the return address of the
  // call in it, or 0; its offset in the stub; and the words on the stack below the caller's.
  uint64_t hijack = 0;
  uint16_t hijack_offset = 0;
  uint16_t hijack_words = 0;
};

}  // namespace brazier

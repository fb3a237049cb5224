// What one build of the Erlang VM says of itself. It has no symbols that can be relied on.
#pragma once

#include <string>

#include "agent/elf/find_symbols.h"
#include "agent/runtimes/runtime.h"

namespace brazier {

struct BeamBuild : RuntimeBinary {
  static LoadedRuntime Load(const ElfFile* file);
  std::unique_ptr<RuntimeProcess> Attach(const RuntimeSite& site) const override;

  std::string version;  // "OTP 27, erts 15.2.7"
  int release = 0;

  // ELF addresses.
  struct Places {
    SymbolPlace code;
    SymbolPlace data;   // all that is writable
    SymbolPlace yield;  // its stub for sched_yield, or else the slot for that
  } places;
};

}  // namespace brazier

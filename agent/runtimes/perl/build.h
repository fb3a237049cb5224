#pragma once

#include <array>
#include <string>

#include "agent/elf/find_symbols.h"
#include "agent/runtimes/perl/frames.h"
#include "agent/runtimes/runtime.h"

namespace brazier {

// What one Perl program or library says of itself. Addresses are ELF addresses.
struct PerlBuild : RuntimeBinary {
  static LoadedRuntime Load(const ElfFile* file);
  std::unique_ptr<RuntimeProcess> Attach(const RuntimeSite& site) const override;

  struct Places {
    SymbolPlace code;
    std::array<SymbolPlace, 2> loops;    // the usual one, and that of a build for debugging
    std::array<SymbolPlace, 3> callers;  // those that call a loop once, as BZ_PL_CALLED says
    SymbolPlace run;                     // perl_run
    SymbolPlace current;                 // PL_current_context, from 5.36
  };

  std::string version;
  Places places;
  bz_pl_settings settings{};
};

}  // namespace brazier

// What a build of Ruby has no symbol for, from the instructions of functions that it exports.
#pragma once

#include <utility>

#include "agent/elf/find_symbols.h"

namespace brazier {

// rb_vm_exec and vm_exec_core, or two empty places. `evaluate` is rb_iseq_eval, and `exported` is
// rb_vm_exec if that has a symbol.
std::pair<SymbolPlace, SymbolPlace> FindRubyInterpreter(const ElfFile& elf, SymbolPlace evaluate,
                                                        SymbolPlace exported);

// bz_rb_settings' `vm_collector` and `collector_flags`, or zeros. Patch releases move them.
std::pair<uint16_t, uint16_t> FindRubyCollector(const ElfFile& elf, SymbolPlace during_gc);

}  // namespace brazier

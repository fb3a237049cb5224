// What a build of Ruby has no symbol for, from the instructions of functions that it exports.
#pragma once

#include <utility>

#include "agent/elf/find_symbols.h"
#include "agent/runtimes/ruby/build.h"

namespace brazier {

// rb_vm_exec and vm_exec_core, or two empty places. `evaluate` is rb_iseq_eval, and `exported` is
// rb_vm_exec if that has a symbol.
std::pair<SymbolPlace, SymbolPlace> FindRubyInterpreter(const ElfFile& elf, SymbolPlace evaluate,
                                                        SymbolPlace exported);

// From rb_during_gc and rb_gc_count, since patch releases move these members.
bz_rb_collector FindRubyCollector(const ElfFile& elf, SymbolPlace during_gc, SymbolPlace gc_count);

}  // namespace brazier

// Where in a function its probes go.
#pragma once

#include <cstdint>
#include <set>

#include "agent/elf/elf_file.h"
#include "agent/unwind/tables/unwind_table.h"

namespace brazier {

// The first instruction that the kernel emulates, if the arguments and the stack are still as they
// came there; or else `start`. Stepping any other costs several times as much.
uint64_t FindCheapStart(const ElfFile& file, uint64_t start, int arguments);

// Adds the return instructions that the function at `start` reaches by branches and tail calls.
// `seen` has the instructions that earlier calls went through. Those beyond an indirect jump are
// missed.
void FindExits(const ElfFile& file, const UnwindTable& table, uint64_t start,
               std::set<uint64_t>& seen, std::set<uint64_t>& exits);

}  // namespace brazier

// Where in a function its probes go.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "agent/elf/elf_file.h"
#include "agent/unwind/tables/unwind_table.h"

namespace brazier {

// The first instruction that the kernel emulates, if the arguments and the stack are still as they
// came there; or else `start`. Stepping any other costs several times as much.
uint64_t FindCheapStart(const ElfFile& file, uint64_t start, int arguments);

// Finds where functions end, by following their branches and tail calls. Ends beyond an indirect
// jump are missed. The arguments must outlive it.
class ExitFinder {
 public:
  ExitFinder(const ElfFile& file, const UnwindTable& table);

  // With `size`, a tail call out of that many bytes is taken to return its first argument, as
  // musl's system calls end in one that all of them share.
  void Add(uint64_t start, uint64_t size = 0);

  // By address: whether it is a tail call of memset or its kin, whose result is its first argument.
  std::map<uint64_t, bool> exits;

 private:
  const ElfFile& file_;
  const UnwindTable& table_;
  std::set<uint64_t> seen_, fillers_;
  std::map<uint64_t, uint64_t> own_;  // functions, by their stubs
};

}  // namespace brazier

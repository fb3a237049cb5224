// Finds malloc and its kin in a file, which may be hostile.
#pragma once

#include <string>
#include <vector>

#include "agent/elf/elf_file.h"
#include "agent/runtimes/heap.h"

namespace brazier {

// With those on mmap, if the file has that too. None if it has no allocator.
std::vector<HeapProbe> FindAllocator(const ElfFile& file);

// The name of an allocator that the file's messages give away, or empty. It is for a file in which
// FindAllocator finds none.
std::string GuessAllocator(const ElfFile& file);

}  // namespace brazier

#pragma once

#include <memory>

#include "agent/elf/elf_file.h"
#include "agent/runtimes/golang/program.h"
#include "agent/runtimes/heap.h"

namespace brazier {

// The profile that Go's runtime keeps. It needs no symbols. The arguments must outlive the result.
std::unique_ptr<Heap> OpenGoHeap(ProcessHandle& process, const GoProgram& program,
                                 const ElfFile& file);

}  // namespace brazier

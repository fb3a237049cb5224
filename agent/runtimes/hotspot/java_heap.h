#pragma once

#include <memory>

#include "agent/elf/elf_file.h"
#include "agent/runtimes/heap.h"
#include "agent/runtimes/hotspot/jvm.h"

namespace brazier {

// `memory` and `jvm` must outlive the result.
std::unique_ptr<Heap> OpenJavaHeap(RemoteMemory& memory, const Jvm& jvm, VmStructs tables,
                                   const ElfFile& library);

}  // namespace brazier

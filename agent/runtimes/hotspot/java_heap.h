#pragma once

#include <memory>
#include <optional>

#include "agent/elf/elf_file.h"
#include "agent/runtimes/heap.h"
#include "agent/runtimes/hotspot/jvm.h"

namespace brazier {

// `operation` is the address of VMThread::_cur_vm_operation, or 0.
std::optional<bz_stand_in> FindStandIn(const VmStructs& tables, uint64_t operation);

// `memory` and `jvm` must outlive the result.
std::unique_ptr<Heap> OpenJavaHeap(RemoteMemory& memory, const Jvm& jvm, VmStructs tables,
                                   const ElfFile& library);

}  // namespace brazier

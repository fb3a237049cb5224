#pragma once

#include <memory>

#include "agent/elf/elf_file.h"
#include "agent/runtimes/cpython/frames.h"
#include "agent/runtimes/heap.h"
#include "agent/runtimes/process_handle.h"

namespace brazier {

// The pools of small blocks, and the types of objects of any size, in a build with the GIL.
// `process` and `python` must outlive the result.
std::unique_ptr<Heap> OpenPythonHeap(ProcessHandle& process, const bz_py_settings& python,
                                     const ElfFile& file);

}  // namespace brazier

#pragma once

#include "agent/runtimes/php/frames.h"
#include "agent/runtimes/process_handle.h"

namespace brazier {

// Looks through a process's shared memory for opcache's. All zero if it has none.
bz_php_opcache FindOpcache(ProcessHandle& process, int task);

}  // namespace brazier

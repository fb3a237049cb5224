#pragma once

#include "agent/runtimes/golang/program.h"
#include "agent/runtimes/inspection.h"

namespace brazier {

// It needs no symbols.
void ListGoroutines(ProcessHandle& process, const GoProgram& program, Inspection& inspection);

}  // namespace brazier

// The VM's own processes, for a dump.
#pragma once

#include "agent/runtimes/beam/stacks.h"

namespace brazier {

void ListBeamProcesses(ProcessHandle& process, const BeamVm& vm, BeamStacks& stacks,
                       Inspection& inspection);

}  // namespace brazier

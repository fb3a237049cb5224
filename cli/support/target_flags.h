#pragma once

#include "agent/containers/target.h"
#include "cli/support/flags.h"

namespace brazier {

// Adds -p, -t, --comm, --container, --pod, --cgroup and -a, which fill `target` when parsed.
void AddTargetFlags(Flags& flags, Target* target);

// perf's -u and -C, for the commands that perf has.
void AddUserAndCpuFlags(Flags& flags, Target* target);

}  // namespace brazier

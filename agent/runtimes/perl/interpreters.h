// Tells a Perl interpreter by its shape, and finds where a thread keeps its own.
#pragma once

#include <optional>

#include "agent/runtimes/perl/frames.h"
#include "agent/runtimes/remote_memory.h"
#include "agent/unwind/host_walk.h"

namespace brazier {

// `address` is 0 in a build that has only one. False too while it is being made.
bool IsPerlInterpreter(RemoteMemory& memory, const bz_pl_settings& settings, uint64_t address);

// Before 5.36 that is the value of a pthread key. glibc has those of the first keys in each
// thread's control block, at an offset that depends on its version, so they are searched.
std::optional<bz_thread_local> FindPerlKey(RemoteMemory& memory, const bz_pl_settings& settings,
                                           uint64_t thread_pointer);

}  // namespace brazier

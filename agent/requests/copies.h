// The host's build of agent/bpf/request_reader.h. Each gives "" if nothing is published. The
// caller must prove that the thread or goroutine has not run since its sample.
#pragma once

#include <string>

#include "agent/bpf/request_reader.h"
#include "agent/runtimes/process_handle.h"

namespace brazier {

std::string CopyRequest(ProcessHandle& process, const bz_publisher& publisher,
                        const bz_request_thread& thread);

std::string CopyLabels(ProcessHandle& process, const bz_publisher& publisher, uint64_t goroutine);

}  // namespace brazier

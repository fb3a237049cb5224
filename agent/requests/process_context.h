// OpenTelemetry's process context (OTEP 4719): what an SDK says of its service, and the names of
// the keys in its threads' records.
#pragma once

#include <string>
#include <vector>

#include "agent/runtimes/process_handle.h"
#include "base/status.h"
#include "profile/labels.h"

namespace brazier {

struct ProcessContext {
  static constexpr size_t kMaxBytes = 64 << 10;

  Labels resource;                // its texts and whole numbers
  std::string schema;             // of the threads' context; empty if it does not say
  std::vector<std::string> keys;  // by their indexes in a thread's record
  uint64_t published = 0;         // changes with each update
};

// The address of the header, from the text of /proc/PID/maps; or 0.
uint64_t FindProcessContext(absl::string_view maps);

// NotFound if it is gone. It also fails if it is malformed, too large, being changed, or still the
// one that was `published`.
absl::StatusOr<ProcessContext> ReadProcessContext(const ProcessHandle& process, uint64_t address,
                                                  uint64_t published);

}  // namespace brazier

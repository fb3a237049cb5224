// The recordings that `explain` needs and no sampler gives.
#pragma once

#include <memory>

#include "agent/pipeline/pipeline.h"

namespace brazier {

// Reads the accounts of the selection's containers at each Take. Where the selection is only some
// of a cgroup's tasks, the memory in use is that of their processes.
std::unique_ptr<Recording> RecordAccounts(const Selection& selection, bool whole_cgroups);

// Takes a dump now, and another at a Take when one is due. `pipeline` must outlive it.
absl::StatusOr<std::unique_ptr<Recording>> RecordDumps(Pipeline& pipeline,
                                                       RecordingOptions options);

}  // namespace brazier

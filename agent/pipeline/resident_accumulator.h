#pragma once

#include <functional>

#include "agent/memory/residence.h"
#include "agent/pipeline/accumulators.h"

namespace brazier {

// Gives what the kernel says of a process's pages, by address.
using PageReader = std::function<std::optional<PageMap::Page>(uint64_t)>;
PageReader ReadPages(int task);

// For `resident`. It holds the sampled pages, and a snapshot has those that are still in memory.
// The continuous profile gets one with each window, and a capture one at its end. A process that
// the OOM killer has ended is in the next one, as it was at the kill.
std::unique_ptr<Accumulator> MakeResidentAccumulator(
    bool continuous, std::function<PageReader(int task)> open = ReadPages);

}  // namespace brazier

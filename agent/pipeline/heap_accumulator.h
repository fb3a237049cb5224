#pragma once

#include "agent/memory/heap_tracer.h"
#include "agent/pipeline/accumulators.h"

namespace brazier {

// For retained, alloc_space and inuse_space. Allocations are given as they come. What is live is
// given at the end of a capture, and of each window of the continuous profile.
std::unique_ptr<Accumulator> MakeHeapAccumulator(const SamplingOptions& options,
                                                 std::shared_ptr<HeapTracer> tracer);

}  // namespace brazier

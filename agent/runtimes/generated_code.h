// Which of a process's mappings hold code that it has generated, for RuntimeLayout::ranges.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "agent/runtimes/runtime.h"

namespace brazier {

// An anonymous mapping that is not one of the kernel's own.
bool IsGeneratedCode(const Mapping& mapping);

// Those that `is_own` takes, by address. Neighbours are joined, since a JIT may change the
// protection of its code a page at a time.
std::vector<RuntimeLayout::Range> GeneratedRanges(
    const ProcessImage& image,
    absl::FunctionRef<bool(const Mapping&)> is_own = [](const Mapping&) { return true; });

bool Covers(absl::Span<const RuntimeLayout::Range> ranges, uint64_t address);

}  // namespace brazier

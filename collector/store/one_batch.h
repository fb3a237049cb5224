#pragma once

namespace brazier {

// How the name of a source starts that has one batch and no more. Its time follows, so that such
// names sort by age, and an engine that lists sources may forget all but this many of the newest.
inline constexpr char kOneBatchSource[] = "~";
inline constexpr int kOneBatchSourcesKept = 250'000;

}  // namespace brazier

#pragma once

namespace brazier {

// A RuntimeBinary is one of these too if a late read mostly misses its frames. The kernel then gets
// the tables of its processes' libraries before a capture, and not at the first sample in each.
class NeedsTablesEarly {
 public:
  virtual ~NeedsTablesEarly() = default;
};

}  // namespace brazier

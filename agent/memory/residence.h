// What of a process's memory is in RAM.
#pragma once

#include <cstdint>
#include <optional>

#include "base/fd.h"

namespace brazier {

// Its anonymous bytes. Nothing once it has ended.
std::optional<int64_t> AnonymousBytes(int task);

// /proc/PID/pagemap. It reads nothing once the process has ended or started another program.
class PageMap {
 public:
  explicit PageMap(int task);

  struct Page {
    bool present = false;
    bool of_file = false;    // or of shared memory
    bool exclusive = false;  // not since a fork, nor the page of zeros that a read maps
  };
  std::optional<Page> At(uint64_t address) const;

  // From one of its pages at least, and `most` at most.
  double ShareResident(uint64_t start, uint64_t bytes, uint64_t most) const;

 private:
  UniqueFd file_;
};

}  // namespace brazier

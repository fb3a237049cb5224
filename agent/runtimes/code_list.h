#pragma once

#include <cstdint>

namespace brazier {

// A RuntimeProcess is one of these too if it knows where generated functions begin, but has no
// stepper for them.
class CodeList {
 public:
  struct Function {
    uint64_t start = 0;
    uint64_t size = 0;
    uint64_t entry = 0;  // tells it from other code that has had the same start
  };

  virtual ~CodeList() = default;

  // The one that held the address at the sample. Of no size if that is not known for sure.
  virtual Function FunctionAt(uint64_t address) = 0;
};

}  // namespace brazier

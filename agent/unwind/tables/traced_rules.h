// Rules from what the tracers find, for code in a file or for code that a process has generated.
#pragma once

#include <vector>

#include "agent/unwind/tables/frame_source.h"
#include "agent/unwind/tables/stack_tracer.h"

namespace brazier {

bz_rule RuleOf(uint16_t machine, const FrameShape& shape, const bz_rule& unknown);

// `forward` was traced from a function's entry, and `backward` from its return. Where they hang on
// different registers, the code changes stacks or both are true. The second knows more registers.
bz_rule BestOfBoth(const bz_rule& forward, const bz_rule& backward);

struct TracedFunction {
  bz_rule RuleAt(uint64_t offset) const;

  std::vector<Row> rows;  // at offsets; BZ_RULE_NONE where it could not be followed
  // Generated code may be entered by a jump, with anything on top of the stack. The rows of code
  // that never returns hold only if it was called.
  bool returns = false;
};

// `code` is one function, from its start.
TracedFunction TraceGeneratedFunction(uint16_t machine, absl::string_view code);

// The rule of the x86-64 instruction at `offset`, by a path from there to a return. The code around
// it may be anything. BZ_RULE_NONE if there is no such path nearby.
bz_rule TraceToReturn(absl::string_view code, uint32_t offset);

bool EndsInCall(uint16_t machine, absl::string_view code);

}  // namespace brazier

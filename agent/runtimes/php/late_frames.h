// PHP frames that are read after the sample. The hybrid VM keeps its call and its opcode in two
// registers, and the sample vouches for the frame that is at that call and has that opcode.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "agent/runtimes/late_reader.h"
#include "agent/runtimes/php/frames.h"
#include "agent/runtimes/process_handle.h"

namespace brazier {

struct LatePhpFrames {
  std::vector<bz_frame> heap;  // as the kernel pushes them; empty if none could be read
  bool exact = false;
};

// `calls` has the stack pointer of each call of the interpreter, innermost first, and `whole` says
// that there are no more. `kind` is for the frames.
LatePhpFrames ReadLatePhpFrames(ProcessHandle& process, const bz_php_settings& settings,
                                absl::Span<const uint64_t> calls, bool whole, uint8_t kind);

}  // namespace brazier

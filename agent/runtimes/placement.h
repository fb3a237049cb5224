#pragma once

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "agent/elf/find_symbols.h"
#include "agent/unwind/heap_frames.h"
#include "agent/unwind/host_walk.h"

namespace brazier {

// Puts frames from the heap in the place of the interpreter's native frames that ran them. The
// frames of other runtimes stay where they are.
class HeapPlacement {
 public:
  // Unless it `has_entries`, marked as BZ_HEAP_ENTRY, the interpreter is called once for each
  // frame.
  HeapPlacement(SymbolPlace interpreter, bool has_entries)
      : interpreter_(interpreter), has_entries_(has_entries) {}

  using Frames = absl::Span<const bz_frame>;

  // As RuntimeProcess::PlaceHeapFrames. It marks a stack that lacks some of them.
  void Place(Frames heap, std::vector<bz_frame>& frames, uint8_t& stop);

  // Where a native frame's part of the stack ends, or UINT64_MAX if that is not known.
  static uint64_t EndOf(Frames native, size_t index);

  // The native frame whose part of the stack has this address, or their number if none is known to.
  static size_t FindHolder(Frames native, uint64_t address, size_t from = 0);

  // A call of the interpreter: its native frame, and the part of the stack that is that one's.
  struct Call {
    size_t index;
    uint64_t start, end;

    bool Holds(uint64_t address) const { return address >= start && address < end; }
  };

  // Innermost first, as far as this stack and earlier ones tell. Valid until the next call.
  const std::vector<Call>& FindCalls(Frames native);

 private:
  bool IsInMainPart(const bz_frame& frame) const;
  bool IsInterpreter(Frames native, size_t index) const;
  void LearnCallers(Frames native);
  size_t FindInterpreter(Frames native, size_t from) const;

  const SymbolPlace interpreter_;
  const bool has_entries_;
  absl::flat_hash_set<uint64_t> callers_;  // addresses of the calls to the interpreter
  std::vector<Call> calls_;
  std::vector<bz_frame> merged_;
};

}  // namespace brazier

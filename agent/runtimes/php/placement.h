// Puts PHP's frames in the place of the calls of execute_ex that ran them. No frame says where that
// call is, only that there was one, so the two are paired by their order.
#pragma once

#include <vector>

#include "agent/runtimes/php/frames.h"
#include "agent/runtimes/placement.h"

namespace brazier {

class PhpPlacement {
 public:
  PhpPlacement(const bz_php_interpreter& interpreter, uint8_t kind)
      : placement_({interpreter.start, interpreter.size}, true), kind_(kind) {}

  // Gives the stack pointers of the interpreter's calls, innermost first. It takes the frames of
  // compiled code out, since each is one of those calls too.
  const std::vector<uint64_t>& FindCalls(std::vector<bz_frame>& frames);

  // After that, as RuntimeProcess::PlaceHeapFrames.
  void Place(std::vector<bz_frame>& heap, std::vector<bz_frame>& frames, uint8_t& stop);

 private:
  void KeepWhatIsKnown(std::vector<bz_frame>& heap) const;

  HeapPlacement placement_;
  const uint8_t kind_;
  std::vector<uint64_t> calls_;
  // Of the innermost call.
  bool is_compiled_ = false;
  bool has_callee_ = false;
  std::vector<bz_frame> with_entries_;
};

}  // namespace brazier

#pragma once

#include <cstdint>

#include "agent/unwind/walk.h"

namespace brazier {

// What its runtime has put above the address in a frame's first word.
inline uint64_t TagOf(const bz_frame& frame) { return bz_tag_of(frame.first); }

}  // namespace brazier

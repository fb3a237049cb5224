#pragma once

#include "collector/http/call.h"

namespace brazier {

// What `brazier diff` writes, for those who do not have the program.
Answer GetDiffFile(Call& call);

}  // namespace brazier

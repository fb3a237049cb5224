#pragma once

#include "collector/http/call.h"

namespace brazier {

Answer PostDebugFile(Call& call);
Answer GetDebugFiles(Call& call);

}  // namespace brazier

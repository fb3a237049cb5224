#pragma once

#include "collector/http/call.h"

namespace brazier {

Answer GetFindings(Call& call);

}  // namespace brazier

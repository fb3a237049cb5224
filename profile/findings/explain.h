// Says what is wrong with the containers in a profile, by plain rules.
#pragma once

#include "profile/findings/finding.h"
#include "profile/frame_choice.h"

namespace brazier::findings {

// Uses whichever of these it has: cpu, off-cpu, wall, dumps, the events of memory.h and accounts.h,
// and the note of an OOM kill.
Explanation Explain(const Profile& profile, const OwnCodeRules& rules);

// Puts the weightiest first, and gives a workload's replicas one finding between them.
void Rank(Explanation& explanation);

}  // namespace brazier::findings

// The rules. Each reads one container's evidence, and adds what it finds to an explanation.
#pragma once

#include "profile/findings/evidence.h"

namespace brazier::findings {

// Fewer threads than this, on average, are nobody's trouble.
inline constexpr double kEnoughThreads = 0.5;
// Nor is a wait that is a smaller part of all that the container does.
inline constexpr double kEnoughShare = 0.3;

// cpu_rules.cc: a core or a limit that is used up, waiting for a CPU, and garbage collection.
void FindCpuTrouble(const Evidence& evidence, Explanation& found);

// lock_rules.cc
void FindDeadlock(const Evidence& evidence, Explanation& found);
void FindContention(const Evidence& evidence, Explanation& found);

// wait_rules.cc
void FindSlowPeer(const Evidence& evidence, Explanation& found);
void FindSlowDisk(const Evidence& evidence, Explanation& found);
void RemarkOnOtherWaits(const Evidence& evidence, Explanation& found);

// stall_rule.cc. A stall that has been found under another kind only gains its period.
void FindStalls(const Evidence& evidence, Explanation& found);

// memory_rules.cc
void FindMemoryGrowth(const Evidence& evidence, Explanation& found);
// `kill` is the note, which names its victim's PID and no container.
void ExplainOomKill(const std::vector<Evidence>& all, const std::string& kill, Explanation& found);

}  // namespace brazier::findings

// The rule that compares CPU time with a baseline's.
#pragma once

#include <optional>

#include "profile/findings/finding.h"
#include "profile/frame_choice.h"

namespace brazier::findings {

struct CpuUse {
  const Profile& profile;  // of the event cpu alone
  double cores;            // for each replica
};

// Of all its containers together, each over the time that its samples cover.
double CoresOf(const Profile& profile);

// Whether FindRegression could find one, which spares reading the profiles.
bool UsesMoreCpu(double cores_before, double cores_after);

// More traffic raises every function's cores, and leaves its share. So it takes more cores, and a
// function of the program's own with a larger share. `since` is such as "the rollout of 7c9".
std::optional<Finding> FindRegression(const CpuUse& before, const CpuUse& after,
                                      const std::string& since, const OwnCodeRules& rules);

}  // namespace brazier::findings

// The verdict of `diff --fail-above`: which functions take a larger share than they did.
#pragma once

#include <string>
#include <vector>

#include "profile/filter.h"

namespace brazier {

// Shares are percentages of each profile's whole weight.
struct Growth {
  std::string name;
  double self_before = 0, self_after = 0;
  double total_before = 0, total_after = 0;
};

// The functions whose self or total share grew by more than `points`, and by more than sampling
// explains. Each profile holds one event, and has passed `filter`.
std::vector<Growth> GrownFunctions(const Profile& before, const Profile& after, double points,
                                   const Filter& filter = {});

std::string GrowthText(const std::vector<Growth>& grown, double points);
std::string GrowthJson(const std::vector<Growth>& grown, double points);

}  // namespace brazier

// Which differences between two profiles are more than sampling explains.
#pragma once

#include <vector>

#include "profile/frame_choice.h"
#include "profile/functions.h"

namespace brazier {

// Whether the profile's weights are sums that do not say how many samples they rest on: bytes,
// locks, snapshots and decimal counts.
bool IsTally(const Series& series);
bool IsTally(const Profile& profile);

// What a weight is measured against.
enum class ChangeOf {
  kShare,   // its profile's whole weight
  kRate,    // its profile's length, which gives cores
  kWeight,  // nothing
};

struct FunctionChange {
  uint32_t function = 0;
  Cost before, after;
  bool in_self = false;  // else only its total stands out
  double z = 0;          // that change, in standard errors; 0 in a tally
  bool cause = false;    // see Comparison::PutCauseFirst
};

struct RankedChanges {
  std::vector<FunctionChange> changes;  // the largest change in self first, then in total
  size_t within_noise = 0;
};

// A likelihood-ratio test, which holds for a handful of samples too. Two profiles of the same
// steady work show no change 99 times in 100. In a tally, every difference counts.
// collector/ui/src/data/local/changes.ts does the same in the self-contained page.
class Comparison {
 public:
  // Adds both profiles' functions to the table.
  Comparison(const Profile& before, const Profile& after, ChangeOf measure,
             FunctionTable& functions);

  RankedChanges Rank() const;

  // A new call's time shows in the libraries under it. So if the program's own functions account
  // for much of the change, this marks the one that is most likely its cause, and moves it first.
  void PutCauseFirst(std::vector<FunctionChange>& changes, const FunctionTable& functions,
                     const OwnCodeRules& rules) const;

  // For any part of a function's weight, such as a node of a tree. A function that the profiles do
  // not have, such as a heading, is taken to be sampled like the whole.
  bool StandsOut(uint32_t function, int64_t before, int64_t after) const;

  // About the largest change that can go unseen, in the unit of a share, of weight a second or of
  // weight.
  double Resolution() const;

 private:
  struct Side {
    std::vector<Cost> costs;
    Estimate whole;
    double scale = 1;  // what weights are divided by
    double grain = 0;  // the weight of a typical sample
  };

  double Difference(int64_t before, int64_t after) const;
  double Score(uint32_t function, int64_t before, int64_t after) const;

  const ChangeOf measure_;
  const bool tally_;
  Side before_, after_;
  size_t present_ = 0;  // functions with any weight
  double threshold_ = 0;
};

}  // namespace brazier

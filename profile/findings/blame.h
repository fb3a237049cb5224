// Which function answers for some samples.
#pragma once

#include "profile/findings/evidence.h"

namespace brazier::findings {

struct Blamed {
  Culprit culprit;
  double share = 0;  // of the samples' weight that is in it or under it
};

// The program's own function that has the most weight to itself and its libraries. If none has
// much, the innermost that half of the weight passes through. Weights may be negative.
Blamed Blame(Stacks& stacks, const Samples& samples);

// The samples that are in a function of that name, or under it.
Samples Under(Stacks& stacks, const Samples& samples, absl::string_view function);

// That function, at the line that has the most of the samples' weight.
Culprit HeaviestLine(Stacks& stacks, const Samples& samples, absl::string_view function);

// Sums weights by a key, and gives the samples of the heaviest.
template <typename KeyOf>
Samples HeaviestGroup(const Samples& samples, KeyOf key_of) {
  std::map<std::invoke_result_t<KeyOf, const Sample&>, double> sums;
  for (const Sample& sample : samples) sums[key_of(sample)] += static_cast<double>(sample.weight);
  if (sums.empty()) return {};
  const auto key = std::ranges::max_element(sums, {}, [](auto& sum) { return sum.second; })->first;
  return Where(samples, [&](const Sample& sample) { return key_of(sample) == key; });
}

// "38%"
std::string Percent(double share);

// "10.4.0.9:5432 (service shop/db)", or nothing.
std::string PeerOf(const Profile& profile, const Sample& sample);

}  // namespace brazier::findings

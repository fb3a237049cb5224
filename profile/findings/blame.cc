#include "profile/findings/blame.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace brazier::findings {
namespace {

constexpr double kEnoughByItself = 0.4;
// With less of the weight in the program's own stacks, it is the libraries' affair.
constexpr double kEnoughOwn = 0.25;

std::map<StackId, double> ByStack(const Samples& samples) {
  std::map<StackId, double> sums;
  for (const Sample& sample : samples) sums[sample.stack] += static_cast<double>(sample.weight);
  return sums;
}

}  // namespace

Blamed Blame(Stacks& stacks, const Samples& samples) {
  struct Tally {
    double self = 0, total = 0;
    size_t depth = 0;
    StackId last{};  // so that a recursive stack counts once
  };
  const std::map<StackId, double> sums = ByStack(samples);
  double all = 0, in_own = 0;
  for (const auto& [stack, weight] : sums) {
    all += weight;
    if (!stacks.Own(stack).empty()) in_own += weight;
  }
  const bool only_own = in_own >= kEnoughOwn * all;
  std::map<absl::string_view, Tally> tallies;
  for (const auto& [stack, weight] : sums) {
    const std::vector<FrameId>& frames = only_own ? stacks.Own(stack) : stacks.Telling(stack);
    for (size_t i = 0; i < frames.size(); ++i) {
      Tally& tally = tallies[stacks.Name(frames[i])];
      if (std::exchange(tally.last, stack) != stack) tally.total += weight;
      if (i + 1 == frames.size()) tally.self += weight;
      tally.depth = std::max(tally.depth, i);
    }
  }
  if (tallies.empty() || all <= 0) return {};

  const double whole = only_own ? in_own : all;
  const auto rank = [&](const auto& entry) {
    const Tally& tally = entry.second;
    if (tally.self >= kEnoughByItself * whole) return std::tuple(2, tally.self, size_t{0});
    if (tally.total >= whole / 2) return std::tuple(1, -tally.total, tally.depth);
    return std::tuple(0, tally.self, size_t{0});
  };
  const auto& [name, tally] = *std::ranges::max_element(tallies, {}, rank);
  return {HeaviestLine(stacks, samples, name), std::min(tally.total / all, 1.0)};
}

Samples Under(Stacks& stacks, const Samples& samples, absl::string_view function) {
  return Where(samples, [&](const Sample& sample) {
    return std::ranges::any_of(stacks.Parts(sample.stack).code,
                               [&](FrameId frame) { return stacks.Name(frame) == function; });
  });
}

Culprit HeaviestLine(Stacks& stacks, const Samples& samples, absl::string_view function) {
  // A line of machine code has a frame for each address.
  std::map<std::pair<StringId, uint32_t>, std::pair<double, FrameId>> lines;
  for (const auto& [stack, weight] : ByStack(samples)) {
    const absl::Span<const FrameId> code = stacks.Parts(stack).code;
    const auto found = std::find_if(code.rbegin(), code.rend(),
                                    [&](FrameId frame) { return stacks.Name(frame) == function; });
    if (found == code.rend()) continue;
    const Frame& frame = stacks.profile.frame(*found);
    auto& [sum, id] = lines[{frame.file, frame.line}];
    sum += weight, id = *found;
  }
  if (lines.empty()) return {};
  return stacks.CulpritAt(
      std::ranges::max_element(lines, {}, [](auto& line) { return line.second; })->second.second);
}

std::string Percent(double share) { return absl::StrFormat("%.0f%%", 100 * share); }

std::string PeerOf(const Profile& profile, const Sample& sample) {
  const Labels& attributes = profile.attributes(sample.attributes);
  const std::string &peer = LabelValue(attributes, kPeer),
                    &name = LabelValue(attributes, kPeerName);
  return name.empty() ? peer : absl::StrCat(peer, " (", name, ")");
}

}  // namespace brazier::findings

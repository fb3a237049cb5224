// Profiles by function, and what each costs.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "profile/profile.h"
#include "profile/selector.h"

namespace brazier {

// The frames of one name, whatever their line and whether they were interpreted, compiled or
// inlined; or a heading that samples are grouped under. The kernel's names are apart from the rest.
// Its text points into a profile.
struct Function {
  absl::string_view name, file, module;
  uint32_t line = 0;  // where it starts, or else one that was sampled
  FrameKind kind = FrameKind::kNative;
  bool inlined = false;          // in all its frames
  absl::string_view label;       // for a heading: the label that `name` is a value of
  absl::string_view plain_name;  // as it is folded, if `name` has its module's path

  // The same in every profile and every process.
  uint32_t Fingerprint() const;

  bool Matches(const Pattern& pattern) const {
    return pattern.FoundIn(name) || (!plain_name.empty() && pattern.FoundIn(plain_name));
  }
};

// Numbers the functions of one or more profiles, which must outlive it.
class FunctionTable {
 public:
  // With `paths`, scripts' functions are named and told apart by NameWithPath.
  explicit FunctionTable(bool paths = false) : paths_(paths) {}

  // For two profiles that are to be compared, before their frames are added. If the program's own
  // files have all moved, as between two checkouts, its functions take their names in `after`.
  void FollowMove(const Profile& before, const Profile& after);

  uint32_t Add(const Function& function);

  // The function of each frame, by FrameId.
  std::vector<uint32_t> AddFrames(const Profile& profile);

  const Function& operator[](uint32_t number) const { return functions_[number]; }
  size_t size() const { return functions_.size(); }

 private:
  const bool paths_;
  std::deque<std::string> long_names_;
  absl::flat_hash_map<std::pair<absl::string_view, absl::string_view>, std::string> moved_;
  std::vector<Function> functions_;
  absl::flat_hash_map<std::tuple<absl::string_view, absl::string_view, bool>, uint32_t> numbers_;
};

// A sum of sampled weights, and the variance that sampling gives it.
struct Estimate {
  int64_t weight = 0;
  double variance = 0;

  void Add(const Sample& sample);
};

struct Cost {
  Estimate self;
  Estimate total;  // a recursive stack counts once
};

// The cost of each of `count` things, such as functions or lines. `thing_of_frame` is by FrameId;
// a frame whose thing is `count` or more is passed over.
std::vector<Cost> CostsOf(const Profile& profile, absl::Span<const Sample> samples,
                          absl::Span<const uint32_t> thing_of_frame, size_t count);

}  // namespace brazier

// Choosing samples by the names in their stacks, and the frames of theirs to show.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "profile/frame_choice.h"
#include "profile/profile.h"
#include "profile/selector.h"

namespace brazier {

// Each pattern is looked for anywhere in a name. Stacks are chosen by all their frames, so a total
// does not depend on which are shown.
struct Filter {
  std::optional<Pattern> thread;  // keeps the threads of such a name
  std::optional<Pattern> focus;   // keeps the stacks that have such a frame
  std::optional<Pattern> ignore;  // drops the stacks that have such a frame
  std::optional<Pattern> hide;    // then removes such frames, but never an "incomplete" mark
  bool no_idle = false;           // drops the waits for work
  Frames frames = Frames::kAll;
  OwnCodeRules rules;
  bool paths = false;  // patterns are also tried on NameWithPath

  // Sets one of kFilterNames from its text, which if it is empty changes nothing.
  absl::Status Set(absl::string_view name, absl::string_view text);

  bool drops_stacks() const { return focus || ignore || no_idle; }
  bool drops_frames() const { return hide || frames != Frames::kAll; }
  void KeepFrames() { hide.reset(), frames = Frames::kAll; }
};

inline constexpr const char* kFilterNames[] = {"thread", "focus", "ignore", "hide",
                                               "frames", "own",   "library"};

// The note that says which filters a profile has passed, and its words for those parameters.
inline constexpr char kFiltersNote[] = "filters";
inline constexpr char kNoIdleClause[] = "without waits for work";
std::string DescribeFilter(const std::map<std::string, std::string>& parameters);

// Tries a pattern once for each frame. Its arguments must outlive it.
class FrameTest {
 public:
  FrameTest(const Profile& profile, const std::optional<Pattern>& pattern, bool paths)
      : profile_(profile), pattern_(pattern), paths_(paths) {}

  bool operator()(FrameId frame);

 private:
  const Profile& profile_;
  const std::optional<Pattern>& pattern_;
  const bool paths_;
  std::vector<std::optional<bool>> by_name_, by_frame_;
};

// The frames of each stack that `frames` and `hide` leave. Its arguments must outlive it.
class ShownFrames {
 public:
  ShownFrames(const Profile& profile, const Filter& filter)
      : profile_(profile), filter_(filter), hidden_(profile, filter.hide, filter.paths) {}

  // The result lasts until the next call.
  absl::Span<const FrameId> Of(StackId stack);

 private:
  const Profile& profile_;
  const Filter& filter_;
  FrameTest hidden_;
  FrameChoice choice_{profile_, filter_.rules};
  std::vector<FrameId> shown_;
};

// By StackId: whether the stack passes `focus`, `ignore` and `no_idle`.
std::vector<bool> StacksPassing(const Profile& profile, const Filter& filter);

// Applies `frames` and `hide` alone.
void DropFrames(const Filter& filter, Profile& profile);

void ApplyFilter(const Filter& filter, Profile& profile);
Profile Filtered(const Filter& filter, const Profile& profile);

}  // namespace brazier

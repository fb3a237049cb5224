// What rules ask of a profile's stacks. Each answer is worked out once, when it is first wanted.
#pragma once

#include <optional>
#include <vector>

#include "profile/findings/finding.h"
#include "profile/findings/signs.h"
#include "profile/frame_choice.h"
#include "profile/waits.h"

namespace brazier::findings {

// Its arguments must outlive it.
class Stacks {
 public:
  Stacks(const Profile& profile, const OwnCodeRules& rules);

  WaitingStack Parts(StackId stack) const { return {profile, stack}; }
  absl::string_view Name(FrameId frame) const { return profile.string(profile.frame(frame).name); }

  bool Has(StackId stack, Sign sign);
  bool Collects(StackId stack);  // garbage
  bool AwaitsMutex(StackId stack);
  bool HoldsLoop(StackId stack);  // the program's own code keeps an event loop from its others

  // The program's own functions, outermost first.
  const std::vector<FrameId>& Own(StackId stack) { return Chosen(stack).own; }
  // Those, or if there are none, the named frames that say the most.
  const std::vector<FrameId>& Telling(StackId stack);

  Culprit CulpritAt(FrameId frame);

  const Profile& profile;

 private:
  // Yes-or-no answers, by bit.
  struct Answers {
    uint32_t known = 0, values = 0;

    template <typename Ask>
    bool Get(size_t bit, Ask ask) {
      if ((known >> bit & 1) == 0) values |= ask() << bit, known |= 1 << bit;
      return values >> bit & 1;
    }
  };
  struct Choice {
    std::vector<FrameId> own, others;
  };

  bool Has(FrameId frame, Sign sign);
  const Choice& Chosen(StackId stack);

  FrameChoice choice_;
  std::vector<Answers> by_name_, by_stack_;
  std::vector<std::optional<Choice>> chosen_;
};

}  // namespace brazier::findings

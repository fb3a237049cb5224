// Sorts a dump's threads into processes, groups that are alike, and deadlocks.
#pragma once

#include <string>
#include <vector>

#include "profile/profile.h"

namespace brazier {

struct DumpedProcess {
  struct Member {
    const Sample* sample;
    Thread thread;
    const Labels* attributes;
    int32_t lock_owner = 0;
    int64_t waited = 0;  // nanoseconds
    bool deadlocked = false;
  };
  struct Group {
    StackId stack;
    std::string kind;  // "thread", or a runtime's kind of task
    int64_t count = 0;
    std::vector<Member> members;
  };

  int32_t pid = 0;
  const Labels* labels = nullptr;
  std::vector<Group> groups;  // those in a deadlock first, and those that wait for work last
  std::vector<std::vector<Member>>
      deadlocks;  // each waits for the next, and the last for the first
};

// They refer to the profile, and to these samples of it.
std::vector<DumpedProcess> GroupDump(const Profile& profile, absl::Span<const Sample> samples);

}  // namespace brazier

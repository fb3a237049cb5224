// Reading profiles, for every command that takes files.
#pragma once

#include <string>
#include <vector>

#include "cli/support/filter_flags.h"
#include "cli/support/flags.h"
#include "profile/formats/formats.h"

namespace brazier {

class Inputs {
 public:
  // Declares -e, --symfs and the filters.
  explicit Inputs(Flags& flags);
  // For a command that has those flags from elsewhere.
  explicit Inputs(const std::string& given_event);
  Inputs(const Inputs&) = delete;
  Inputs& operator=(const Inputs&) = delete;

  // Merges the files, or reads standard input if there are none. Prints what it had to skip.
  absl::StatusOr<Profile> Read(const std::vector<std::string>& paths);

  // For an output that holds one event. Fails if the profile lacks the one that was asked for, and
  // otherwise warns of those that are left out.
  absl::Status CheckEvent(const Profile& profile) const;

  ReadOptions options;
  FilterFlags filters;  // which Read applies
  std::string event;    // empty for the first; Read settles its spelling

 private:
  std::string given_event_;
  std::string symfs_;
};

// Perl takes any unique start of a long flag, after one dash or two. This spells such flags out.
// `names` lists the command's long flags, parted by spaces, with '=' after those that take a value.
Arguments SpellOutFlags(Arguments arguments, absl::string_view names);

}  // namespace brazier

// --frames, --focus and the other filters, for every command that writes or shows a profile.
#pragma once

#include <map>
#include <string>

#include "cli/support/flags.h"
#include "profile/filter.h"

namespace brazier {

class FilterFlags {
 public:
  FilterFlags() = default;
  FilterFlags(const FilterFlags&) = delete;

  enum Scope : uint8_t { kAll, kOnlyRules };  // which are --own and --library
  void Declare(Flags& flags, Scope scope = kAll);

  // Filters the profile, and says so in its notes.
  void Apply(Profile& profile) const;

  // The part of that which drops whole stacks, except for --no-idle. It may come first.
  void DropStacks(Profile& profile) const;

  // The part of that which --where asks for. `filter` does not have it.
  void Select(Profile& profile) const;

  // For what people read on a terminal: the same, with `language` unless --frames was given.
  Filter ForReading() const;

  // For a collector to do the filtering, of what `selector` matches.
  absl::StatusOr<std::map<std::string, std::string>> Parameters(const std::string& selector) const;

  Filter filter;

 private:
  std::map<std::string, std::string> given_;
  Selector where_;
};

}  // namespace brazier

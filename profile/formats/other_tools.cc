#include "profile/formats/other_tools.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "profile/formats/common/reader.h"

namespace brazier {
namespace {

// The count under a stack that has a line for each frame.
bool IsLoneCount(absl::string_view line) {
  const absl::string_view count = absl::StripLeadingAsciiWhitespace(line);
  return count != line && std::ranges::all_of(count, absl::ascii_isdigit);
}

// "    -                NAME (PID)"
bool IsBccProcess(absl::string_view line) {
  const absl::string_view rest = absl::StripLeadingAsciiWhitespace(line);
  return rest != line && rest.size() > 2 && rest[0] == '-' && absl::ascii_isspace(rest[1]) &&
         rest.back() == ')';
}

// "    MODULE`FUNCTION+OFFSET", or the heading of the probes that fired.
bool IsDtraceLine(absl::string_view line) {
  const absl::string_view frame = absl::StripLeadingAsciiWhitespace(line);
  const size_t tick = frame.find('`');
  return (frame != line && tick > 0 && tick < frame.find(' ')) ||
         absl::EndsWith(line, " FUNCTION:NAME");
}

}  // namespace

bool IsJfr(absl::string_view start) { return absl::StartsWith(start, {"FLR\0", 4}); }

bool IsCpuProfile(absl::string_view start) {
  return absl::StrContains(start, "\"callFrame\"") && absl::StrContains(start, "\"functionName\"");
}

bool IsBcc(absl::string_view start) {
  return AnyLine(start, IsBccProcess) && AnyLine(start, IsLoneCount);
}

bool IsDtrace(absl::string_view start) {
  return AnyLine(start, IsDtraceLine) &&
         (AnyLine(start, IsLoneCount) || absl::StrContains(start, " FUNCTION:NAME"));
}

absl::string_view OtherToolsText(absl::string_view start) {
  if (AnyLine(start, [](absl::string_view line) { return absl::StartsWith(line, "events: "); }) &&
      AnyLine(start, [](absl::string_view line) { return absl::StartsWith(line, "fn="); })) {
    return "it is in callgrind's format, which has calls but no stacks; open it in KCachegrind";
  }
  if (absl::StrContains(start, "\"preprocessedProfileVersion\""))
    return "it is in the Firefox Profiler's format, which Brazier writes but does not read";
  if (absl::StrContains(start, "\n    waker: ") && AnyLine(start, IsLoneCount))
    return "it is the text of a bcc tool for wake-ups; run that with -f, which gives folded stacks";
  return "";
}

}  // namespace brazier

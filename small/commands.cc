#include "cli/commands.h"

#include <algorithm>

#include "cli/support/html_output.h"
#include "small/left_out.h"

namespace brazier {
namespace {

// --help still works, since the manual page is made from it.
int Refuse(const std::string& command, const Arguments& arguments) {
  if (std::ranges::count(arguments, "--help") == 0) {
    return Finish(LeftOut(absl::StrCat("'", command, "' command")));
  }
  return Flags(command, "This is the small build, which leaves this command out.")
      .Parse({"--help"})
      .value_or(kExitDone);
}

}  // namespace

int RunExplain(const Arguments& arguments) { return Refuse("explain", arguments); }
int RunAnnotate(const Arguments& arguments) { return Refuse("annotate", arguments); }
int RunView(const Arguments& arguments) { return Refuse("view", arguments); }
int RunAgent(const Arguments& arguments) { return Refuse("agent", arguments); }
int RunCollector(const Arguments& arguments) { return Refuse("collector", arguments); }
int RunQuery(const Arguments& arguments) { return Refuse("query", arguments); }
int RunDelete(const Arguments& arguments) { return Refuse("delete", arguments); }
int RunUpload(const Arguments& arguments) { return Refuse("upload", arguments); }
int RunMigrate(const Arguments& arguments) { return Refuse("migrate", arguments); }

absl::Status EnableHtml(WriteOptions&) {
  return LeftOut("web UI for .html", "write .svg, or .data for the full build's 'view'");
}

}  // namespace brazier

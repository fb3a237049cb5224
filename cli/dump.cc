#include "profile/dump.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/support/capture_flags.h"
#include "profile/views/thread_dump.h"

namespace brazier {
namespace {

absl::Status Dump(const CaptureFlags& wanted, bool json) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Capture> capture, wanted.Start());
  ASSIGN_OR_RETURN(Profile profile, capture->Finish());
  if (profile.samples.empty() && profile.drops.empty()) return NothingMatched(wanted.spec.target);
  capture->RenameFromDownloads(profile);
  wanted.filters.Apply(profile);
  return Print(json ? DumpAsJson(profile) : DumpAsText(profile));
}

}  // namespace

int RunDump(const Arguments& arguments) {
  Flags flags("dump", "Shows every thread's stack as it is now, and what it waits on.");
  CaptureFlags wanted(flags, kDumpEvent);
  bool json = false;
  flags.Add("--json", &json, "Print JSON");
  flags.Footer(
      "It also lists goroutines and asyncio tasks, and names deadlocks. The target is not "
      "stopped.\n\n"
      "  brazier dump --pod shop/cart-0\n"
      "  brazier dump -p 4242 --json");
  if (const std::optional<int> status = flags.Parse(arguments)) return *status;
  if (wanted.spec.target.empty()) {
    return UsageError(
        "say what to dump: -p PID, -t TID, --comm NAME, --container ID, --pod NAME, --cgroup PATH, "
        "or -a for the whole machine");
  }
  return Finish(Dump(wanted, json));
}

}  // namespace brazier

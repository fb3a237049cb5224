#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "agent/capture/capture_loop.h"
#include "base/log.h"
#include "base/output.h"
#include "base/stop_signal.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/support/capture_flags.h"
#include "cli/support/child.h"
#include "cli/support/outputs.h"
#include "cli/support/sampling_flags.h"
#include "profile/levels.h"
#include "profile/views/summary.h"

namespace brazier {
namespace {

struct RecordRequest {
  explicit RecordRequest(Flags& flags) : capture(flags) {}

  CaptureFlags capture;
  std::vector<std::string> command;
  absl::Duration last;
  bool stop_on_stdin = false;
};

// Samples until the time is up, we are told to stop, or the command or the target ends. What is in
// `profile` is good even after a failure.
absl::Status Gather(const RecordRequest& request, Capture& capture, StopSignal& stop,
                    std::optional<Child>& child, CaptureLoop& loop, Profile& profile) {
  const CaptureSpec& spec = request.capture.spec;
  const bool shows_progress = isatty(STDERR_FILENO) && !child && LogEnabled(LogLevel::kInfo);
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(loop.state, capture.Poll());
  if (!loop.state.matched) LogInfo("nothing matches the target yet; waiting");
  loop.rest = [&](absl::Duration wait) {
    pollfd fds[] = {{stop.fd(), POLLIN},
                    {request.stop_on_stdin ? STDIN_FILENO : -1, POLLIN},
                    {child ? child->fd() : -1, POLLIN}};
    poll(fds, std::size(fds), static_cast<int>(absl::ToInt64Milliseconds(wait)) + 1);
    return fds[0].revents == 0 && fds[1].revents == 0 && !(child && child->Poll());
  };
  loop.progress = [&] {
    if (!shows_progress) return;
    absl::FPrintF(stderr, "\r\x1b[KRecording %s: %.0f s, %s samples. Ctrl-C ends it.\r",
                  Printable(DescribeTarget(spec.target)),
                  absl::ToDoubleSeconds(absl::Now() - start), FormatCount(loop.state.samples));
  };
  const absl::Status status = loop.Gather(capture, spec.recording.max_bytes, profile);
  if (shows_progress) fputs("\r\x1b[K", stderr);
  RETURN_IF_ERROR(status);
  if (loop.state.ended.starts_with(CaptureLoop::kFull)) {
    LogWarning("%s", loop.state.ended);
  } else if (!loop.state.ended.empty()) {
    LogInfo("%s", loop.state.ended);
  }
  capture.RenameFromDownloads(profile);
  return absl::OkStatus();
}

// Most of the tracepoints that match a pattern never fire, and need no summary or file.
void ForgetSilentEvents(const Profile& profile, std::vector<std::string>& events) {
  constexpr size_t kFewEvents = 8;
  if (events.size() <= kFewEvents) return;
  const std::vector<std::string> seen = Events(profile);
  const size_t silent = std::erase_if(
      events, [&](const std::string& event) { return std::ranges::count(seen, event) == 0; });
  if (silent > 0) LogInfo("%d of %d events had no samples", silent, silent + events.size());
}

absl::Status Deliver(Profile& profile, std::vector<std::string> events, const FilterFlags& filters,
                     const Outputs& outputs) {
  ForgetSilentEvents(profile, events);
  // Readers take the event of the first sample, unless they are told otherwise.
  if (events.size() > 1) {
    std::ranges::stable_sort(profile.samples, {}, [&](const Sample& sample) {
      return std::ranges::find(events, profile.series(sample.series).event);
    });
  }
  const bool sampled = !profile.samples.empty();
  filters.DropStacks(profile);
  if (LogEnabled(LogLevel::kInfo))
    WriteOutput(STDERR_FILENO, FormatSummary(profile, events, filters.ForReading())).IgnoreError();
  // The summary of a level says why it is empty.
  if (!sampled && (events.empty() || !std::ranges::all_of(events, IsLevel))) {
    LogInfo(
        "no samples: the target was idle or too brief, or the event did not occur. Try a longer "
        "capture, a higher rate (-F), or -e off-cpu to see where it waits");
  }
  filters.Apply(profile);
  return outputs.WriteEach(profile, events);
}

absl::StatusOr<int> Record(const RecordRequest& request, const Outputs& outputs) {
  const CaptureFlags& wanted = request.capture;
  if (request.last != absl::ZeroDuration()) {
    signal(SIGPIPE, SIG_IGN);
    ASSIGN_OR_RETURN(Profile profile, wanted.LookBack(request.last));
    RETURN_IF_ERROR(Deliver(profile, {}, wanted.filters, outputs));
    return kExitDone;
  }
  StopSignal stop;
  std::optional<Child> child;
  if (!request.command.empty()) {
    ASSIGN_OR_RETURN(Child forked, Child::Fork(request.command, outputs.uses_stdout()));
    child.emplace(std::move(forked));
  }
  // After the fork, which would pass it on. A closed standard error must not cost the capture.
  signal(SIGPIPE, SIG_IGN);
  const bool of_child = wanted.spec.target.empty();
  PipelineOptions for_child = wanted.pipeline;
  if (child) for_child.command = request.command;
  ASSIGN_OR_RETURN(
      const std::unique_ptr<Capture> capture,
      of_child ? StartChildCapture(child->pid(), wanted.spec, for_child) : wanted.Start());
  LogDebug("sampling has started");
  if (child) RETURN_IF_ERROR(child->Release());

  Profile profile;
  CaptureLoop loop = {.duration = wanted.spec.duration, .interval = absl::Milliseconds(500)};
  const Capture::State& state = loop.state;
  if (const absl::Status status = Gather(request, *capture, stop, child, loop, profile);
      !status.ok()) {
    if (profile.samples.empty()) return status;
    LogWarning("the capture ended early: %s", status.message());
    profile.notes["ended early"] = std::string(status.message());
  }
  if (!state.matched && profile.samples.empty() && profile.drops.empty()) {
    return NothingMatched(wanted.spec.target);
  }
  RETURN_IF_ERROR(Deliver(profile, state.events, wanted.filters, outputs));
  // A command that we end ourselves has not failed.
  const bool interrupted = stop.Wait(absl::ZeroDuration());
  const int status = child && !interrupted ? child->Poll().value_or(kExitDone) : kExitDone;
  child.reset();  // before the capture, which may hold its cgroup
  return status;
}

}  // namespace

int RunRecord(const Arguments& arguments) {
  Flags flags("record", "Samples a target or a command, and writes a profile.");
  RecordRequest request(flags);
  flags.Add("--last", &request.last, "Take what the agent has already seen, such as the last 5m");
  flags.Add("--stop-on-stdin", &request.stop_on_stdin, "Stop when standard input ends or has data");
  bool quiet = false;
  flags.Add("-q,--quiet", &quiet, "Print nothing but errors");
  Outputs outputs(flags, {"brazier.data", "brazier.svg"});
  flags.Command(&request.command);
  flags.Footer(
      "A command after the flags is run and profiled; beside a target it only sets the "
      "duration.\n\n"
      "  brazier record --container cart -d 30s -o cart.svg\n"
      "  brazier record -F 999 -- make -j8");
  if (const std::optional<int> status = flags.Parse(arguments)) return *status;
  if (quiet) SetLogLevel(LogLevel::kError);
  if (request.capture.spec.target.empty() && request.command.empty()) {
    return UsageError(
        "say what to record: -p PID, -t TID, --comm NAME, --container ID, --pod NAME, "
        "--cgroup PATH, -a for the whole machine, or a command after --");
  }
  if (flags.Given("-F") && flags.Given("-c")) return UsageError("give -F or -c, not both");
  if (flags.Given("--last") && (request.last == absl::ZeroDuration() || !request.command.empty() ||
                                flags.Given("-d") || flags.Given("-F") || flags.Given("-c"))) {
    return UsageError("--last takes a length of the past, and no command, -d, -F or -c");
  }
  if (const std::optional<int> status = outputs.Check()) return *status;
  if (!request.capture.spec.target.empty()) {
    TakeSleepAsDuration(request.command, request.capture.spec.duration);
  }
  const absl::StatusOr<int> status = Record(request, outputs);
  return status.ok() ? *status : Finish(status.status());
}

}  // namespace brazier

#include "cli/support/capture_flags.h"

#include <algorithm>

#include "agent/capture/agent_client.h"
#include "agent/capture/capture_loop.h"
#include "base/log.h"
#include "cli/support/event_flags.h"
#include "cli/support/sampling_flags.h"
#include "cli/support/target_flags.h"

namespace brazier {

CaptureFlags::CaptureFlags(Flags& flags) : flags_(flags) {
  AddTargetFlags(flags, &spec.target);
  AddUserAndCpuFlags(flags, &spec.target);
  const auto set_events = [this](const std::vector<ListedEvent>& events) {
    spec.events.clear();
    for (const ListedEvent& event : events) {
      if (std::ranges::count(spec.events, event.name) == 0) spec.events.push_back(event.name);
    }
  };
  AddEventFlags(flags, set_events,
                "What to sample: cpu (the default), off-cpu, wall, retained, resident, or see "
                "'brazier list'");
  AddRecordingFlags(flags, &spec.recording);
  AddDurationFlag(flags, &spec.duration);
  filters.Declare(flags);
  AddSamplerFlags(flags);
}

CaptureFlags::CaptureFlags(Flags& flags, const char* event, FilterFlags::Scope scope)
    : spec{.events = {event}}, flags_(flags) {
  AddTargetFlags(flags, &spec.target);
  filters.Declare(flags, scope);
  AddSamplerFlags(flags);
}

void CaptureFlags::AddSamplerFlags(Flags& flags) {
  AddPipelineFlags(flags, &pipeline);
  flags.Add("--state-dir", "DIR", &state_dir_,
            "Of the agent that samples for us, if it is running");
  flags.Add("--no-agent", &no_agent_, "Sample in this process, as --sampler also does");
}

absl::StatusOr<std::unique_ptr<Capture>> CaptureFlags::Start() const {
  if (no_agent_ || spec.needs_own_pipeline() || flags_.Given("--sampler") ||
      flags_.Given("--memory-limit") || flags_.Given("--debug-dir") ||
      flags_.Given("--attribute")) {
    return StartLocalCapture(spec, pipeline);
  }
  absl::StatusOr<Channel> agent = Channel::Connect(state_dir_);
  if (absl::IsNotFound(agent.status()) && !flags_.Given("--state-dir")) {
    return StartLocalCapture(spec, pipeline);
  }
  RETURN_IF_ERROR(agent.status());
  LogDebug("sampling through the agent in %s", state_dir_);
  return StartAgentCapture(*std::move(agent), spec);
}

absl::StatusOr<Profile> CaptureFlags::Take(StopSignal& stop) const {
  ASSIGN_OR_RETURN(const std::unique_ptr<Capture> capture, Start());
  LogInfo("sampling for %s; Ctrl-C ends that sooner", absl::FormatDuration(spec.duration));
  CaptureLoop loop = {.duration = spec.duration, .interval = absl::Milliseconds(500)};
  loop.rest = [&](absl::Duration wait) { return !stop.Wait(wait); };
  Profile profile;
  RETURN_IF_ERROR(loop.Gather(*capture, spec.recording.max_bytes, profile));
  if (!loop.state.matched && profile.samples.empty()) return NothingMatched(spec.target);
  if (!loop.state.ended.empty()) LogInfo("%s", loop.state.ended);
  capture->RenameFromDownloads(profile);
  return profile;
}

absl::StatusOr<Profile> CaptureFlags::LookBack(absl::Duration length) const {
  if (spec.needs_own_pipeline())
    return absl::InvalidArgumentError(
        "what the agent has seen cannot be had by -u, -C or --filter");
  absl::StatusOr<Channel> agent = Channel::Connect(state_dir_);
  RETURN_IF_ERROR(Annotate(agent.status(), "--last asks 'brazier agent' what it has seen"));
  return brazier::LookBack(*std::move(agent), {spec.target, spec.recording, spec.events, length});
}

}  // namespace brazier

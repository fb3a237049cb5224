#include "cli/support/capture_flags.h"

#include <algorithm>

#include "agent/capture/agent_client.h"
#include "agent/events/event_list.h"
#include "base/log.h"
#include "cli/support/sampling_flags.h"
#include "cli/support/target_flags.h"

namespace brazier {

CaptureFlags::CaptureFlags(Flags& flags) : flags_(flags) {
  AddTargetFlags(flags, &spec.target);
  const auto add_events = [this, first = true](const std::string& list) mutable -> absl::Status {
    if (std::exchange(first, false)) spec.events.clear();
    ASSIGN_OR_RETURN(const std::vector<ListedEvent> events, SplitEventList(list));
    for (const ListedEvent& event : events) {
      if (std::ranges::count(spec.events, event.name) == 0) spec.events.push_back(event.name);
    }
    return absl::OkStatus();
  };
  flags.AddRepeated("-e,--event", "EVENT,...", add_events,
                    "What to sample: cpu (the default), off-cpu, wall, retained, resident, or see "
                    "'brazier list'");
  AddRecordingFlags(flags, &spec.recording);
  AddDurationFlag(flags, &spec.duration);
  filters.Declare(flags);
  AddSamplerFlags(flags);
}

CaptureFlags::CaptureFlags(Flags& flags, const char* event)
    : spec{.events = {event}}, flags_(flags) {
  AddTargetFlags(flags, &spec.target);
  filters.Declare(flags);
  AddSamplerFlags(flags);
}

void CaptureFlags::AddSamplerFlags(Flags& flags) {
  AddPipelineFlags(flags, &pipeline);
  flags.Add("--state-dir", "DIR", &state_dir_,
            "Of the agent that samples for us, if it is running");
  flags.Add("--no-agent", &no_agent_, "Sample in this process, as --sampler also does");
}

absl::StatusOr<std::unique_ptr<Capture>> CaptureFlags::Start() const {
  if (no_agent_ || flags_.Given("--sampler") || flags_.Given("--memory-limit") ||
      flags_.Given("--debug-dir")) {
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

absl::StatusOr<Profile> CaptureFlags::LookBack(absl::Duration length) const {
  absl::StatusOr<Channel> agent = Channel::Connect(state_dir_);
  RETURN_IF_ERROR(Annotate(agent.status(), "--last asks 'brazier agent' what it has seen"));
  return brazier::LookBack(*std::move(agent), {spec.target, spec.recording, spec.events, length});
}

}  // namespace brazier

// For a command that takes a capture, by itself or through the agent beside it.
#pragma once

#include <memory>
#include <string>

#include "agent/capture/capture.h"
#include "agent/control/channel.h"
#include "base/stop_signal.h"
#include "cli/support/filter_flags.h"
#include "cli/support/flags.h"

namespace brazier {

class CaptureFlags {
 public:
  // Declares the target's, the recording's and the pipeline's flags, -d, --state-dir and
  // --no-agent.
  explicit CaptureFlags(Flags& flags);
  // For one event, without the recording's flags and -d.
  CaptureFlags(Flags& flags, const char* event, FilterFlags::Scope scope = FilterFlags::kAll);
  CaptureFlags(const CaptureFlags&) = delete;
  CaptureFlags& operator=(const CaptureFlags&) = delete;

  // Uses the agent if one is running, unless --no-agent or a flag of the pipeline was given, or
  // it cannot take the capture.
  absl::StatusOr<std::unique_ptr<Capture>> Start() const;

  // A whole capture of the spec's duration, or until the signal.
  absl::StatusOr<Profile> Take(StopSignal& stop) const;

  // Fails without an agent.
  absl::StatusOr<Profile> LookBack(absl::Duration length) const;

  CaptureSpec spec;
  PipelineOptions pipeline;
  FilterFlags filters;  // for the caller to apply

 private:
  void AddSamplerFlags(Flags& flags);

  const Flags& flags_;
  std::string state_dir_ = DefaultStateDir();
  bool no_agent_ = false;
};

}  // namespace brazier

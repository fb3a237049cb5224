// Flags of every command that samples.
#pragma once

#include "agent/pipeline/pipeline.h"
#include "cli/support/flags.h"

namespace brazier {

// --sampler, --memory-limit and --debug-dir
void AddPipelineFlags(Flags& flags, PipelineOptions* options);

// -F, -c and --max-stack, and perf's -g and --call-graph, which change nothing
void AddRecordingFlags(Flags& flags, RecordingOptions* options);

// -d, which stays infinite unless given
void AddDurationFlag(Flags& flags, absl::Duration* duration);

// Beside a target, `sleep N` only sets the duration, and so works where there is no such program.
void TakeSleepAsDuration(std::vector<std::string>& command, absl::Duration& duration);

}  // namespace brazier

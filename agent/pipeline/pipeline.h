// From a timer in the kernel to named stacks. One pipeline serves any number of recordings, which
// share its processes, tables, names and memory budget. Any thread may call any method.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/cgroups/selection.h"
#include "agent/pipeline/oom_kill.h"
#include "agent/requests/kept_attributes.h"
#include "base/status.h"
#include "profile/profile.h"

namespace brazier {

class SampleSource;

enum class SamplerChoice { kAuto, kBpf, kPerf };

struct PipelineOptions {
  SamplerChoice sampler = SamplerChoice::kAuto;
  uint64_t memory_limit = 128 << 20;    // for the whole process, BPF maps included
  std::vector<std::string> debug_dirs;  // searched for separate debug files
  bool long_lived = false;              // so work that saves memory later is worth its time
  bool bursts = false;                  // an event may bring hundreds of samples a millisecond
  KeptAttributes attributes = {.all = true};
  // That is about to run, if any. Its files are read before Start returns.
  std::vector<std::string> command;
};

struct RecordingOptions {
  Selection selection;
  std::string event = "cpu";
  // About this many samples a second, unless `period` is set. With neither, software events,
  // tracepoints and probes give every hit, and the rest 99 a second.
  int64_t frequency = 0;
  int64_t period = 0;  // events a sample
  int64_t max_stack = 1024;
  std::string capture_id;
  uint64_t max_bytes = 1 << 30;  // held between Takes; later samples are dropped and counted
  // The continuous profile's samples are named within five seconds, which costs less than the
  // quarter of a second that captures get. Captures never take its room in rings and queues.
  bool continuous = false;
  // Drops and counts the samples of a process that was gone before its cgroup could be read.
  bool needs_container = false;
  // For a caller that will drop some processes' samples: false keeps probes and notes off those
  // too.
  std::function<bool(const ContainerRef&, const std::string& process)> allows;
  // Called at once, on the pipeline's own thread, when a process of the target is killed for
  // memory.
  std::function<void(const OomKill&)> on_kill;
};

// Sampling goes on from Pipeline::Record until Stop or destruction. It must not outlive its
// pipeline.
class Recording {
 public:
  virtual ~Recording() = default;

  // The samples and drops since the last Take. Series carry the labels container_id, pod_uid and
  // process. Samples of the last moments may still be on their way, unless Stop has returned.
  // For off-cpu and wall, threads that are still waiting count up to now, at most once a second.
  // A capture of live memory has nothing before Stop.
  virtual Profile Take() = 0;

  // Ends the sampling, and waits until every sample that was taken is named.
  virtual void Stop() = 0;

  // Replaces the selection's cgroup filter, in the same hierarchy.
  virtual absl::Status SetCgroups(const CgroupFilter& filter) = 0;

  // Since the start, for showing progress.
  virtual int64_t samples() const = 0;
};

class Pipeline {
 public:
  // Start calls this. A program that starts other threads before that should call it first.
  static void PrepareHeap();

  // A failure names the missing capability or kernel feature.
  static absl::StatusOr<std::unique_ptr<Pipeline>> Start(const PipelineOptions& options);

  // On any source of samples. `options.sampler` does not choose it.
  static std::unique_ptr<Pipeline> StartOn(std::unique_ptr<SampleSource> source,
                                           const PipelineOptions& options);

  virtual ~Pipeline() = default;

  // Gets ready for the processes that a recording is about to sample, if they are few, so that
  // their first stacks are whole too. It takes ten seconds at most.
  virtual void Prepare(const Selection& selection) = 0;

  virtual absl::StatusOr<std::unique_ptr<Recording>> Record(const RecordingOptions& options) = 0;

  // For the end of a capture: waits a few seconds for debuginfod, if it is on, and names the
  // profile's frames again from the debug files that came after their samples.
  virtual void RenameFromDownloads(Profile& profile) = 0;

  // "bpf" or "perf"
  virtual absl::string_view sampler() const = 0;
};

}  // namespace brazier

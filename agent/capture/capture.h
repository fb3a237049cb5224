// A recording whose samples come with containers' and pods' names, taken by this process or by the
// agent beside it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "agent/cgroups/cpu_meter.h"
#include "agent/containers/target.h"
#include "agent/pipeline/pipeline.h"

namespace brazier {

// Not thread-safe. Destroying it ends the sampling.
class Capture {
 public:
  struct State {
    int64_t samples = 0;  // since the start
    std::string ended;    // why there will be no more, such as "pod cart-0 has ended"; or empty
    // The most that the caller should gather, where it shares the agent's memory limit.
    uint64_t max_bytes = UINT64_MAX;
    bool matched = true;              // a process of the target has been seen, busy or idle
    std::vector<std::string> events;  // as its series name them, in the order that was asked for
  };

  static constexpr char kDumped[] = "the dump is done";  // which is no early end

  virtual ~Capture() = default;

  // Cheap. Call it, or Take, at least every 10 seconds: the agent drops a client that is silent.
  virtual absl::StatusOr<State> Poll() = 0;

  // The samples and drops since the last Take.
  virtual absl::StatusOr<Profile> Take() = 0;

  // Ends the sampling and gives the rest. For a whole container, pod or cgroup, the notes
  // "cores used", "CPU limit" and "throttled" cover the capture from its start.
  virtual absl::StatusOr<Profile> Finish() = 0;

  // After Finish, on all that was taken: as Pipeline's, if the pipeline is the capture's own.
  virtual void RenameFromDownloads(Profile&) {}
};

struct CaptureSpec {
  Target target;
  RecordingOptions recording;  // for each event; its own event and selection are not read
  std::vector<std::string> events = {"cpu"};
  absl::Duration duration = absl::InfiniteDuration();  // as intended; the caller keeps the time

  bool has_filters() const;
  bool needs_own_pipeline() const;  // an agent cannot take it
};

// What a target came to.
struct CapturePlan {
  Target target;
  Selection selection;
  // Names the series of each Take. It may drop samples, or keep them for a later Take.
  std::function<void(Profile&, bool last)> edit;
  decltype(RecordingOptions::allows) allows;  // says whose samples that will keep
  DescribeContainer describe;                 // for the notes on CPU use; without it there are none
  absl::Duration longest = absl::InfiniteDuration();
};

// `pipeline` must outlive the capture.
absl::StatusOr<std::unique_ptr<Capture>> StartCapture(Pipeline& pipeline, CapturePlan plan,
                                                      const CaptureSpec& spec);

// With a pipeline of its own. In a pod, one without a duration ends after ten minutes, since a
// dropped `kubectl exec` sends no signal.
absl::StatusOr<std::unique_ptr<Capture>> StartLocalCapture(const CaptureSpec& spec,
                                                           const PipelineOptions& options);

// With a pipeline of its own, of a child that we have forked and that has yet to run its command.
// It is for the caller to notice the child's exit.
absl::StatusOr<std::unique_ptr<Capture>> StartChildCapture(int pid, const CaptureSpec& spec,
                                                           const PipelineOptions& options);

}  // namespace brazier

// Where samples come from. Any thread may start or end a sampling, while one thread drains.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "agent/cgroups/selection.h"
#include "agent/events/event_kind.h"
#include "agent/sampling/events.h"
#include "base/status.h"

namespace brazier {

class HeapProbes;
class KernelTables;
struct ProcessImage;

struct SamplingOptions {
  uint32_t recording = 0;  // below BZ_MAX_RECORDINGS, and not in use
  Selection selection;
  EventKind event;
  int64_t frequency = 0;  // one of these two is set
  int64_t period = 0;
  uint16_t max_depth = BZ_MAX_FRAMES;
  bool continuous = false;
  bool yields = false;  // it leaves room for the continuous profile in a ring that they share
  std::function<bool(const ContainerRef&, const std::string& process)>
      allows;  // as the recording's
};

// The event and rate of a recording.
perf_event_attr SamplingAttr(const SamplingOptions& options);

// One recording's events in the kernel. It must not outlive its source.
class Sampling {
 public:
  virtual ~Sampling() = default;

  // No sample is taken before this.
  virtual absl::Status Start() = 0;

  // No sample is taken after this. Those before it can still be drained.
  virtual void Stop() = 0;

  virtual absl::Status SetCgroups(const CgroupFilter& filter) = 0;

  // For off-cpu, wall and dump: samples the threads that are waiting now. Whenever that has made
  // about a megabyte of records, it calls `drain`, which must return only when they are through.
  enum class Sweep { kFirst, kLight, kRegular, kLast };
  struct Swept {
    std::vector<bz_swept> known;
    bool missed_running = false;  // a dump is worth another sweep
    bool needs_light = false;  // long waits have stacks only if there is a light sweep each period
  };
  virtual Swept SweepWaits(Sweep /*sweep*/, const WaitGuidance&,
                           const std::function<void()>& /*drain*/) {
    return {};
  }

  // Adds the samples that the kernel has lost since the last call, by reason.
  virtual void TakeDrops(std::map<std::string, int64_t>& drops) = 0;

  // For an event of the heap.
  virtual HeapProbes* heap_probes() { return nullptr; }

  // For what the kernel could not filter: whether a sample of this process belongs.
  virtual bool Wants(const ProcessImage&, const ContainerRef&) const { return true; }
};

class SampleSource {
 public:
  virtual ~SampleSource() = default;

  virtual absl::string_view name() const = 0;

  virtual absl::StatusOr<std::unique_ptr<Sampling>> Open(const SamplingOptions& options) = 0;

  // Returns when something should be drained soon, `wake` is readable, or the time is up. True if
  // the cause is fresh.
  virtual bool Wait(int wake, absl::Duration timeout) = 0;

  // Whether changes to processes end a Wait only once many have gathered.
  virtual bool gathers_changes() const { return false; }

  // Appends what has happened, in no order. Whatever caused a sample is drained no later than it.
  virtual void Drain(std::vector<Event>& events) = 0;

  // Follows CPUs that come and go. Call it about once a second.
  virtual void FollowCpus() = 0;

  // Null unless the kernel walks stacks.
  virtual KernelTables* tables() { return nullptr; }

  // As KernelSymbols::Ask. For any thread.
  virtual std::string KernelName(uint64_t /*address*/) { return {}; }
};

// What the BPF sampler holds for this machine's CPUs, beside its budget.
uint64_t BpfBytesForCpus();

// `budget` is the memory for rings and, in the kernel, tables.
absl::StatusOr<std::unique_ptr<SampleSource>> OpenBpfSource(size_t budget, bool gathers_changes,
                                                            bool bursts);
absl::StatusOr<std::unique_ptr<SampleSource>> OpenPerfSource(size_t budget);

}  // namespace brazier

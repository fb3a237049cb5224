#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "agent/events/perf_event.h"
#include "agent/sampling/bpf/bpf_object.h"
#include "agent/sampling/bpf/heap_probes.h"
#include "agent/sampling/bpf/steppers.h"
#include "agent/sampling/bpf/wait_hooks.h"
#include "agent/sampling/sample_source.h"

namespace brazier {

// One recording under the BPF sampler: its own entry programs and filters, attached to its events.
class BpfSampling : public Sampling {
 public:
  static absl::StatusOr<std::unique_ptr<BpfSampling>> Load(Steppers& steppers,
                                                           const SamplingOptions& options);

  ~BpfSampling() override { BpfSampling::Stop(); }

  absl::Status Start() override;
  void Stop() override;
  absl::Status SetCgroups(const CgroupFilter& filter) override;
  Swept SweepWaits(Sweep sweep, const WaitGuidance& guidance,
                   const std::function<void()>& drain) override;
  void TakeDrops(std::map<std::string, int64_t>& drops) override;
  HeapProbes* heap_probes() override { return &heap_probes_; }

  // The recording's events. The source keeps them open on CPUs that come online.
  struct Events {
    std::mutex mutex;
    std::optional<PerCpu<UniqueFd>> per_cpu;
    bool stopped = false;
  };
  const std::shared_ptr<Events>& events() const { return events_; }

 private:
  absl::Status SetTasks(const Selection& selection);

  Steppers* steppers_ = nullptr;
  BpfObject entry_;
  HeapProbes heap_probes_{entry_};
  SamplingOptions options_;
  bool before_faults_ = false;               // as in agent/bpf/touches.h
  int hit_program_ = -1;                     // of a tracepoint or probe
  std::map<std::string, uint64_t> dropped_;  // so far, by reason
  std::optional<WaitHooks> waits_;
  std::set<uint64_t> listed_cgroups_;
  std::vector<UniqueFd> links_;
  std::shared_ptr<Events> events_ = std::make_shared<Events>();
};

}  // namespace brazier

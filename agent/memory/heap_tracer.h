// The sampling of retained, alloc_space and inuse_space. It finds the target's processes, reads the
// profiles that their runtimes keep, and has a watcher probe each of the others.
#pragma once

#include <memory>
#include <mutex>

#include "agent/memory/heap_profiles.h"
#include "agent/memory/heap_watcher.h"
#include "agent/sampling/sample_source.h"

namespace brazier {

// Thread-safe. A continuous one plants no probes.
class HeapTracer : public Sampling {
 public:
  explicit HeapTracer(const SamplingOptions& options);
  ~HeapTracer() override { HeapTracer::Stop(); }

  // Call it before Start. `options` has its place among the recordings.
  void Open(SampleSource& source, const SamplingOptions& options);

  // It fails, and says what to use instead, if it can follow none of the target's processes.
  absl::Status Start() override;
  void Stop() override;
  absl::Status SetCgroups(const CgroupFilter& filter) override;
  void TakeDrops(std::map<std::string, int64_t>& drops) override;

  // As HeapProfiles::Read.
  void ReadProfiles(const HeapProfiles::Visitor& visit);

  std::string ClassName(int pid, uint64_t klass);

  // Blocks that have been freed without a record, each a PID and an id.
  std::vector<std::pair<int, uint64_t>> TakeDead();

  // These two are for after Stop.
  std::vector<HeapReport> TakeReports();
  std::string Gaps();  // empty if all was followed

 private:
  absl::Status Watch(int pid);
  void Supervise();
  void Retire(uint32_t place);
  std::vector<int> Processes(bool only_allowed = true);
  bool Allows(int pid) const;

  const bool follows_, probes_;
  const decltype(SamplingOptions::allows) allows_;
  std::unique_ptr<Sampling> kernel_;  // null if it plants no probes
  absl::Status refusal_;              // and then, why it cannot

  std::mutex profiles_mutex_;
  HeapProfiles profiles_;

  std::mutex mutex_;
  Selection selection_;
  const bool continuous_;
  std::atomic<int> busy_ = 0;
  std::array<std::pair<int, std::shared_ptr<HeapWatcher>>, BZ_MAX_HEAPS> watchers_;
  std::vector<HeapReport> reports_;
  std::set<std::string> gaps_;
  int64_t unrecorded_ = 0;

  std::map<int, ProgramKey> tried_;  // for Start, and then the supervisor
  Cancellation stop_;
  std::jthread supervisor_;
};

}  // namespace brazier

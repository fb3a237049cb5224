#pragma once

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "agent/pipeline/binary_cache.h"
#include "agent/pipeline/process_code.h"

namespace brazier {

// The pipeline's second stage. It finishes walks, turns addresses into binaries and offsets, and
// keeps the tables within their budget. For one thread.
class Walker {
 public:
  // `kernel` may be null.
  Walker(KernelTables* kernel, size_t budget, KeptAttributes kept);

  void Walk(SampleInFlight& sample);

  // For a process that is about to be sampled. Without this, its first stack copies wait for
  // a runtime's stepper to load, and frames on the heap are lost meanwhile.
  void Prepare(const ProcessImage& image, uint64_t time);

  // What the process's runtimes add to a dump, as samples like `blank`; see dump_accumulator.h.
  SampleBatch Inspect(const SampleInFlight& blank);

  // As Prepare, for the files of a process that has yet to start.
  void Preload(const std::vector<Mapping>& files, uint64_t time);

  // Drops what was derived from the images with this serial.
  void Forget(uint64_t serial);

  // Drops what is idle. Call it about once a second.
  void Trim(uint64_t now);

 private:
  ProcessCode& CodeOf(const ProcessImage& image);
  bool EvictSomething();

  NameCache names_;
  const std::unique_ptr<Requests> requests_;
  BinaryCache binaries_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<ProcessCode>> processes_;
};

}  // namespace brazier

// User space's side of agent/bpf/heap_probes.h. Thread-safe.
#pragma once

#include <vector>

#include "agent/bpf/blocks.h"
#include "agent/sampling/bpf/bpf_object.h"

namespace brazier {

class HeapProbes {
 public:
  // Whether this kernel can plant many probes at once, and take them out as quickly.
  static absl::Status Check();

  // `programs` must outlive it.
  explicit HeapProbes(const BpfObject& programs) : programs_(programs) {}

  // Plants probes at offsets of a file, in one process. Closing the result takes them out at once,
  // and then blocks for tens of milliseconds.
  absl::StatusOr<UniqueFd> Plant(int pid, int file, const std::vector<uint64_t>& offsets,
                                 const std::vector<bz_heap_probe>& probes) const;

  void SetPace(uint32_t heap, const bz_heap_pace& pace) const;
  bz_heap_counts Counts(uint32_t heap) const;

  // Those that are not known to have been freed.
  std::vector<bz_live_block> Blocks(uint32_t heap) const { return List("heap_blocks", heap); }
  std::vector<bz_live_block> Objects(uint32_t heap) const { return List("heap_objects", heap); }
  void ForgetBlock(uint32_t heap, uint64_t address) const;
  void ForgetObject(uint32_t heap, uint64_t id) const;

  // Makes the place ready for another process.
  void Clear(uint32_t heap) const;

 private:
  std::vector<bz_live_block> List(const char* map, uint32_t heap) const;

  const BpfObject& programs_;
};

}  // namespace brazier

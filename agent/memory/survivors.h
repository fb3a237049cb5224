// Follows the sampled blocks of one process, by reading it. Between windows no probe sees a block
// freed, so it lives for as long as its first bytes stay as they were. Not thread-safe.
#pragma once

#include <array>

#include "absl/container/flat_hash_map.h"
#include "agent/memory/estimate.h"
#include "agent/memory/process_heap.h"
#include "agent/memory/residence.h"
#include "agent/sampling/bpf/heap_probes.h"

namespace brazier {

class Survivors {
 public:
  // The arguments must outlive it.
  Survivors(int pid, ProcessHeap& heap, const HeapProbes& kernel, uint32_t place)
      : pid_(pid), heap_(heap), kernel_(kernel), place_(place), pages_(pid) {}

  // Takes in the blocks that are new. Call it while their frees are still being seen.
  void Admit(int window);

  // Looks at all of them again. With `watched`, every free has been seen.
  // If the process has ended, it changes nothing and gives false.
  bool Check(bool watched);

  // As of the last Check.
  const std::vector<Survivor>& list() const { return list_; }
  int64_t mapped_bytes() const { return mapped_bytes_; }  // resident, of those in the list
  // The ids of those that it has found freed since the last call, which the kernel did not report.
  std::vector<uint64_t> TakeDead() { return std::exchange(dead_, {}); }

  size_t blocks() const { return blocks_.size(); }

 private:
  using Print = std::array<uint32_t, 16>;  // a hash of each of a block's first words
  struct Block {
    bz_live_block sampled;
    int window = 0;
    Heap::Look look;
    Print print{};
    bool changed = false;
  };

  bool Look(Block& block, bool watched);
  void Bury(const bz_live_block& block);
  void ListMappings(std::vector<bz_live_block> mappings, std::vector<Survivor>& list,
                    int64_t& resident);

  const int pid_;
  ProcessHeap& heap_;
  const HeapProbes& kernel_;
  const uint32_t place_;
  const PageMap pages_;
  absl::flat_hash_map<uint64_t, Block> blocks_;  // by id
  std::vector<uint64_t> dead_;
  std::vector<Survivor> list_;
  int64_t mapped_bytes_ = 0;
};

}  // namespace brazier

#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agent/pipeline/accumulators.h"

namespace brazier {

// A process's stack that is kept for a later snapshot.
struct HeldStack {
  Accumulator::Entry EntryOf(int64_t weight) const { return {stack, owner.raw.stop, weight}; }

  SampleInFlight owner;  // the process, since memory is no thread's
  std::weak_ptr<const void> lifetime;
  std::vector<SharedNames> stack;
  int64_t samples = 0;
  int64_t freed_late = 0;  // as Survivor has it
};

// Gives one object for equal stacks. Not thread-safe.
class HeldStacks {
 public:
  static constexpr size_t kMaxStacks = 32768;

  // Counts the sample on it. Null beyond the limit.
  std::shared_ptr<HeldStack> Hold(const SampleInFlight& sample,
                                  absl::Span<const SharedNames> stack);

  // Forgets those that nobody else holds.
  void Trim();
  size_t size() const { return stacks_.size(); }

 private:
  absl::flat_hash_map<uint64_t, std::shared_ptr<HeldStack>> stacks_;
};

// As OwnerOf, without the thread and its request.
SampleInFlight ProcessOf(const SampleInFlight& sample);

}  // namespace brazier

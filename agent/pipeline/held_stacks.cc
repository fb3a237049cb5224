#include "agent/pipeline/held_stacks.h"

namespace brazier {

std::shared_ptr<HeldStack> HeldStacks::Hold(const SampleInFlight& sample,
                                            absl::Span<const SharedNames> stack) {
  // By content, since the namer may forget a frame and give it again as another object.
  uint64_t hash = absl::HashOf(sample.image->serial, sample.raw.stop);
  for (const SharedNames& names : stack) {
    for (const NamedFrame& frame : names->frames)
      hash = absl::HashOf(hash, names->address, frame.name.view(), frame.line);
  }
  if (stacks_.size() >= kMaxStacks && !stacks_.contains(hash)) return nullptr;
  std::shared_ptr<HeldStack>& held = stacks_[hash];
  if (held == nullptr) {
    held = std::make_shared<HeldStack>(
        HeldStack{ProcessOf(sample), sample.image->lifetime, {stack.begin(), stack.end()}});
  }
  ++held->samples;
  return held;
}

void HeldStacks::Trim() {
  absl::erase_if(stacks_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

SampleInFlight ProcessOf(const SampleInFlight& sample) {
  SampleInFlight owner = OwnerOf(sample);
  owner.tid = 0;
  owner.raw.attributes = nullptr;
  owner.raw.thread_name = sample.image->name;
  return owner;
}

}  // namespace brazier

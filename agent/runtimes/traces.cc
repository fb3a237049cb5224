#include "agent/runtimes/traces.h"

#include <algorithm>

#include "base/bytes.h"

namespace brazier {
namespace {

// What the registers held in the native frame with this stack pointer, as far as is known.
std::vector<uint64_t> RegistersAt(const SampledThread& thread, uint64_t sp) {
  const bz_walk* walk = StateAt(thread, sp);
  if (walk == nullptr) return {};
  uint32_t kept = 1U << BZ_REG_FP;  // by a callee
  for (int i = 0; i < BZ_SAVED_REGISTERS; ++i) kept |= 1U << bz_saved_register(i);
  const uint32_t known = walk->after_call != 0 ? walk->known & kept : walk->known;
  std::vector<uint64_t> words;
  for (int i = 0; i < BZ_REGISTERS; ++i) {
    if ((known >> i & 1) != 0) words.push_back(walk->regs[i]);
  }
  return words;
}

}  // namespace

const bz_walk* StateAt(const SampledThread& thread, uint64_t sp) {
  const auto walk = std::ranges::find(*thread.steps, sp,
                                      [](const bz_walk& each) { return each.regs[BZ_REG_SP]; });
  return walk != thread.steps->end() ? &*walk : nullptr;
}

Traces::Traces(const SampledThread& thread, uint64_t start, uint64_t end)
    : registers(RegistersAt(thread, start)), all(registers) {
  const StackCopy& stack = *thread.stack;
  end = std::min(end, stack.base + stack.bytes.size());
  for (uint64_t at = std::max(start, stack.base); at < end; at += 8)
    all.push_back(LoadAt<uint64_t>(stack.bytes, at - stack.base));
  std::ranges::sort(all);
}

bool Traces::Holds(uint64_t word) const { return std::ranges::binary_search(all, word); }

}  // namespace brazier

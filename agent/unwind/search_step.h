// Steps over generated code that has neither frame information nor a frame pointer, but that only
// one file calls, and whose frames hold only what it has pushed. x86-64 only. C, for BPF and the
// host.
#pragma once

#include "agent/unwind/step.h"

enum { BZ_SEARCHED_SLOTS = 12 };

// A saved register may hold a function's address. A forked process may have yet to map the page.
BZ_INLINE bool bz_may_follow_indirect_call(struct bz_env* env, __u64 address) {
  __u16 code = 0;
  return !bz_read_memory(env, address - sizeof code, &code, sizeof code) ||
         (code & 0xf8ff) == 0xd0ff;  // call *%REGISTER
}

// Pushes a native frame, and returns to the nearest return address within the callers' code. The
// ABI aligns the stack at a call, so only every other word can be one.
BZ_INLINE void bz_step_by_search(struct bz_env* env, struct bz_walk* walk, __u64 callers,
                                 __u32 callers_size) {
  const __u64 sp = walk->regs[BZ_REG_SP];
  walk->stepper = BZ_STEPPER_NATIVE;
  if (!bz_push(env, walk, BZ_STEPPER_NATIVE, bz_code_address(walk), sp)) return;
  for (__u64 i = 0; i < BZ_SEARCHED_SLOTS; ++i) {
    const __u64 slot = (sp | 8) + 16 * i;
    __u64 word = 0;
    if (!bz_read_stack(env, walk, slot, &word)) return;
    if (word - callers >= callers_size || !bz_may_follow_indirect_call(env, word)) continue;
    bz_return_to(walk, word, slot + 8, walk->known & 1U << BZ_REG_FP);
    return;
  }
  walk->stop = BZ_STOP_NO_FRAME_INFO;
}

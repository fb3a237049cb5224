// Steps over generated code that has neither frame information nor a frame pointer, but that only
// one file calls, and that keeps no address of that file's code on the stack. x86-64 only. C, for
// BPF and the host.
#pragma once

#include "agent/unwind/step.h"

enum { BZ_SEARCHED_SLOTS = 12 };

// Pushes a native frame, and returns to the nearest address within the callers' code. The ABI
// aligns the stack at a call, so only every other word can be one.
BZ_INLINE void bz_step_by_search(struct bz_env* env, struct bz_walk* walk, __u64 callers,
                                 __u32 callers_size) {
  const __u64 sp = walk->regs[BZ_REG_SP];
  walk->stepper = BZ_STEPPER_NATIVE;
  if (!bz_push(env, walk, BZ_STEPPER_NATIVE, bz_code_address(walk), sp)) return;
  for (__u64 i = 0; i < BZ_SEARCHED_SLOTS; ++i) {
    const __u64 slot = (sp | 8) + 16 * i;
    __u64 word = 0;
    if (!bz_read_stack(env, walk, slot, &word)) return;
    if (word - callers >= callers_size) continue;
    bz_return_to(walk, word, slot + 8, walk->known & 1U << BZ_REG_FP);
    return;
  }
  walk->stop = BZ_STOP_NO_FRAME_INFO;
}

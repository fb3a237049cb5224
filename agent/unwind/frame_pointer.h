// Steps by the frame pointer, where there is no rule. C, for BPF and the host.
#pragma once

#include "agent/unwind/step.h"

// A frame that keeps a frame pointer is far smaller than this; stray values seldom are.
#define BZ_LARGEST_GUESSED_FRAME (1 << 20)

BZ_INLINE void bz_step_frame_pointer(struct bz_env* env, struct bz_walk* walk) {
  const __u64 record = walk->regs[BZ_REG_FP] + BZ_FRAME_RECORD;
  if (!bz_knows(walk, BZ_REG_FP) || record % 8 != 0 ||
      record - walk->regs[BZ_REG_SP] > BZ_LARGEST_GUESSED_FRAME) {
    walk->stop = BZ_STOP_NO_FRAME_INFO;
    return;
  }
  __u64 caller_fp = 0;
  __u64 ra = 0;
  if (!bz_read_stack(env, walk, record, &caller_fp)) return;
  if (!bz_read_stack(env, walk, record + 8, &ra)) return;
  // Only frame information can say that a function is the root.
  if (ra == 0) walk->stop = BZ_STOP_NO_FRAME_INFO;
  walk->regs[BZ_REG_FP] = caller_fp;
  bz_return_to(walk, ra, record + 16, 1U << BZ_REG_FP);
  // Then the stack pointer is only the least that it can be.
  if (!BZ_FRAME_RECORD_AT_TOP) walk->known &= ~(1U << BZ_REG_SP);
}

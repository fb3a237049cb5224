// Steps out of the machine code that PCRE generates for a regular expression, which has no frame
// information. C, for BPF and the host.
#pragma once

#include "agent/unwind/frame_pointer.h"

#ifdef BZ_X86_64
// Whether the instruction before an address is a call, in one of the forms that a compiler gives
// a call of a function, or of a pointer in a register or a global variable.
BZ_APART int bz_follows_call(struct bz_env* env, __u64 address) {
  __u8 code[6] = {};
  if (!env || !bz_read_memory(env, address - sizeof code, code, sizeof code)) return false;
  return (code[4] == 0xff && (code[5] & 0x38) == 0x10) || (code[0] == 0xff && code[1] == 0x15) ||
         code[1] == 0xe8;
}

// A pattern's code keeps its argument in the frame pointer's register. That is a jit_arguments,
// which is near the bottom of its caller's frame and has a place within the subject.
BZ_INLINE bool bz_is_pattern_argument(struct bz_env* env, struct bz_walk* walk, __u64 address) {
  __u64 words[4] = {};
  if (address % 8 != 0 || address - walk->regs[BZ_REG_SP] > BZ_LARGEST_GUESSED_FRAME) return false;
  for (int i = 0; i < 4; ++i) {
    if (!bz_read_stack(env, walk, address + 8 * i, &words[i])) return false;
  }
  return words[2] != 0 && words[2] <= words[1] && words[1] <= words[3] &&
         words[3] - words[2] < 1ULL << 32;
}

// False if this is no such code. It pushes five registers. Since PCRE2 10.40 the caller's frame
// pointer is the last of them, and before that the first. A brief match is often sampled on its way
// in, while the argument is still in rdi.
BZ_INLINE bool bz_leave_pattern(struct bz_env* env, struct bz_walk* walk) {
  enum { RDI = 5 };
  if (!bz_knows(walk, BZ_REG_FP)) return false;
  const bool has_entered = bz_is_pattern_argument(env, walk, walk->regs[BZ_REG_FP]);
  const __u64 argument = has_entered ? walk->regs[BZ_REG_FP] : walk->regs[RDI];
  if (!has_entered && (walk->after_call || !bz_is_pattern_argument(env, walk, argument)))
    return false;
  for (__u64 i = 0; i < 6; ++i) {
    const __u64 slot = argument - 48 + 8 * i;
    __u64 word = 0, first = 0, last = 0;
    if (slot < walk->regs[BZ_REG_SP]) continue;
    if (!bz_read_stack(env, walk, slot, &word)) return false;
    if (!bz_follows_call(env, word)) continue;
    if (has_entered && bz_read_stack(env, walk, slot - 8, &first) &&
        bz_read_stack(env, walk, slot - 40, &last))
      walk->regs[BZ_REG_FP] = last - slot >= 1024 && first - slot < 1024 ? first : last;
    bz_return_to(walk, word, slot + 8, 1U << BZ_REG_FP);
    return true;
  }
  return false;
}
#endif

// One step of a runtime's stepper, for anonymous memory that has none of its own code. A pattern
// gets a frame of the stepper's kind, with `first`.
BZ_INLINE void bz_step_pattern(struct bz_env* env, struct bz_walk* walk,
                               __attribute__((unused)) __u64 first) {
#ifdef BZ_X86_64
  const bool is_pattern = bz_leave_pattern(env, walk);
  walk->stop = BZ_WALKING;  // a guess may have led off the stack
  if (is_pattern) bz_push(env, walk, walk->stepper, first, 0);
#else
  const bool is_pattern = false;
#endif
  walk->stepper = BZ_STEPPER_NATIVE;
  // As the native stepper would have. On arm64, that gets out of a pattern's code too.
  if (!is_pattern &&
      bz_push(env, walk, BZ_STEPPER_NATIVE, bz_code_address(walk), walk->regs[BZ_REG_SP]))
    bz_step_frame_pointer(env, walk);
}

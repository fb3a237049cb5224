// Steps out of the machine code that PHP generates: opcache's, and PCRE2's for patterns. Neither
// has frame information. C, for BPF and the host.
#pragma once

#include "agent/runtimes/php/frames.h"
#include "agent/unwind/pattern_step.h"

BZ_INLINE bool bz_php_is_compiled(const struct bz_php_settings* settings, __u64 address) {
  return address - settings->jit_start < settings->jit_size;
}

// The hybrid VM jumps to compiled code, which so runs in the interpreter's own frame. Its stubs
// may have moved the stack pointer. Gives the interpreter's, or 0.
BZ_INLINE __u64 bz_php_interpreter_sp(struct bz_env* env, const struct bz_php_settings* settings,
                                      struct bz_walk* walk) {
  const struct bz_php_interpreter* interpreter = &settings->interpreter;
  __u64 word = 0;
  if (interpreter->has_record) {
    __u64 fp = walk->regs[BZ_REG_FP];
    if (!bz_knows(walk, BZ_REG_FP) || !bz_read_stack(env, walk, fp + 8, &word)) return 0;
    // A stub that was called may have a record of its own.
    if (bz_php_is_compiled(settings, bz_strip_signature(word)) &&
        !bz_read_stack(env, walk, fp, &fp))
      return 0;
    walk->regs[BZ_REG_FP] = fp;
    return fp - interpreter->record;
  }
#ifdef BZ_X86_64
  // A stub that was called has a few words. The one that leaves a trace saves 32 registers. A guess
  // that is too small meets only saved registers, and so no stale return address.
  for (__u64 i = 0; i < 8; ++i) {
    const __u64 sp = walk->regs[BZ_REG_SP] + 8 * (i < 5 ? i : i + 27);
    if (!bz_read_stack(env, walk, sp + interpreter->return_slot, &word)) return 0;
    if (!bz_php_is_compiled(settings, word) && bz_follows_call(env, word)) return sp;
  }
#endif
  return 0;
}

// Any other VM calls compiled code, whose frame is small unless it is leaving a trace.
BZ_INLINE bool bz_php_return_to_interpreter(struct bz_env* env,
                                            const struct bz_php_settings* settings,
                                            struct bz_walk* walk) {
  const struct bz_php_interpreter* interpreter = &settings->interpreter;
  for (__u64 i = 0; i < 56; ++i) {
    const __u64 slot = walk->regs[BZ_REG_SP] + 8 * i;
    __u64 word = 0;
    if (!bz_read_stack(env, walk, slot, &word)) return false;
    if (bz_strip_signature(word) - interpreter->start - 1 >= interpreter->size) continue;
#ifdef BZ_X86_64
    // Only the JIT of 8.4 and later changes the frame pointer. There the interpreter has a record.
    if (interpreter->has_record) walk->regs[BZ_REG_FP] = slot + 8 + interpreter->record;
    const __u32 known = interpreter->has_record ? ~0U : walk->known;
    bz_return_to(walk, word, slot + 8, known & 1U << BZ_REG_FP);
#else
    __u64 fp = 0;
    if (!interpreter->has_record || !bz_read_stack(env, walk, slot - 8, &fp)) return false;
    walk->regs[BZ_REG_FP] = fp;
    bz_return_to(walk, word, fp - interpreter->record, 1U << BZ_REG_FP);
#endif
    return true;
  }
  return false;
}

BZ_INLINE bool bz_php_leave_compiled(struct bz_env* env, const struct bz_php_settings* settings,
                                     struct bz_walk* walk) {
  if (!settings->interpreter.holds_opcodes)
    return bz_php_return_to_interpreter(env, settings, walk);
  const __u64 sp = bz_php_interpreter_sp(env, settings, walk);
  if (sp == 0) return false;
  bz_return_to(walk, settings->interpreter.start + settings->interpreter.body, sp, walk->known);
  walk->after_call = 0;
  return true;
}

// One step, for the code at an address in anonymous memory.
BZ_INLINE void bz_php_step_generated(struct bz_env* env, const struct bz_php_settings* settings,
                                     struct bz_walk* walk, __u64 address) {
  if (!bz_php_is_compiled(settings, address)) {
    bz_step_pattern(env, walk, BZ_PHP_PATTERN);
    return;
  }
  if (bz_push(env, walk, walk->stepper, BZ_PHP_COMPILED, 0) &&
      !bz_php_leave_compiled(env, settings, walk) && walk->stop == BZ_WALKING)
    walk->stop = BZ_STOP_NO_FRAME_INFO;
  walk->stepper = BZ_STEPPER_NATIVE;
}

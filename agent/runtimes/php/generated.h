// Steps out of the machine code that PHP generates: opcache's, and PCRE2's for patterns. Neither
// has frame information. C, for BPF and the host.
#pragma once

#include "agent/runtimes/php/frames.h"
#include "agent/unwind/frame_pointer.h"

BZ_INLINE bool bz_php_is_compiled(const struct bz_php_settings* settings, __u64 address) {
  return address - settings->jit_start < settings->jit_size;
}

#ifdef BZ_X86_64
// Whether the instruction before an address is a call, in one of the forms that a compiler gives
// a call of a function, or of a pointer in a register or a global variable.
BZ_APART int bz_php_follows_call(struct bz_env* env, __u64 address) {
  __u8 code[6] = {};
  if (!env || !bz_read_memory(env, address - sizeof code, code, sizeof code)) return false;
  return (code[4] == 0xff && (code[5] & 0x38) == 0x10) || (code[0] == 0xff && code[1] == 0x15) ||
         code[1] == 0xe8;
}
#endif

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
    if (!bz_php_is_compiled(settings, word) && bz_php_follows_call(env, word)) return sp;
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

#ifdef BZ_X86_64
// A pattern's code keeps its argument in the frame pointer's register. That is a jit_arguments,
// which is near the bottom of its caller's frame and has a place within the subject.
BZ_INLINE bool bz_php_is_pattern_argument(struct bz_env* env, struct bz_walk* walk, __u64 address) {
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
BZ_INLINE bool bz_php_leave_pattern(struct bz_env* env, struct bz_walk* walk) {
  enum { RDI = 5 };
  if (!bz_knows(walk, BZ_REG_FP)) return false;
  const bool has_entered = bz_php_is_pattern_argument(env, walk, walk->regs[BZ_REG_FP]);
  const __u64 argument = has_entered ? walk->regs[BZ_REG_FP] : walk->regs[RDI];
  if (!has_entered && (walk->after_call || !bz_php_is_pattern_argument(env, walk, argument)))
    return false;
  for (__u64 i = 0; i < 6; ++i) {
    const __u64 slot = argument - 48 + 8 * i;
    __u64 word = 0, first = 0, last = 0;
    if (slot < walk->regs[BZ_REG_SP]) continue;
    if (!bz_read_stack(env, walk, slot, &word)) return false;
    if (!bz_php_follows_call(env, word)) continue;
    if (has_entered && bz_read_stack(env, walk, slot - 8, &first) &&
        bz_read_stack(env, walk, slot - 40, &last))
      walk->regs[BZ_REG_FP] = last - slot >= 1024 && first - slot < 1024 ? first : last;
    bz_return_to(walk, word, slot + 8, 1U << BZ_REG_FP);
    return true;
  }
  return false;
}
#endif

// One step, for the code at an address in anonymous memory.
BZ_INLINE void bz_php_step_generated(struct bz_env* env, const struct bz_php_settings* settings,
                                     struct bz_walk* walk, __u64 address) {
  const __u8 kind = walk->stepper;
  walk->stepper = BZ_STEPPER_NATIVE;
  if (bz_php_is_compiled(settings, address)) {
    if (bz_push(env, walk, kind, BZ_PHP_COMPILED, 0) &&
        !bz_php_leave_compiled(env, settings, walk) && walk->stop == BZ_WALKING)
      walk->stop = BZ_STOP_NO_FRAME_INFO;
    return;
  }
#ifdef BZ_X86_64
  const bool is_pattern = bz_php_leave_pattern(env, walk);
  walk->stop = BZ_WALKING;  // a guess may have led off the stack
  if (is_pattern) {
    bz_push(env, walk, kind, BZ_PHP_PATTERN, 0);
    return;
  }
#endif
  // As the native stepper would have. On arm64, that gets out of a pattern's code too.
  if (bz_push(env, walk, BZ_STEPPER_NATIVE, address, walk->regs[BZ_REG_SP]))
    bz_step_frame_pointer(env, walk);
}

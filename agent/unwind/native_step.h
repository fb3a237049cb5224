// The stepper for machine code, by DWARF's call frame rules. C, for BPF and the host.
#pragma once

#include "agent/unwind/frame_pointer.h"
#include "agent/unwind/rule.h"
#include "agent/unwind/step.h"

// Finds the rule for the code at `address`. If there is none to give, it returns false, and has
// either stopped the walk or named the stepper that owns the address.
static inline bool bz_locate(struct bz_env* env, struct bz_walk* walk, __u64 address,
                             struct bz_rule* rule);

// What minicoro, llco and their kin put under a coroutine's first function.
#define BZ_DUMMY_RETURN 0xdeaddeaddeaddeadULL

// Mends the stack pointer that a step by frame pointer has left, if this frame has a record for the
// frame pointer to point at.
BZ_INLINE void bz_settle_sp(struct bz_walk* walk, const struct bz_rule* rule) {
  if (BZ_FRAME_RECORD_AT_TOP || bz_knows(walk, BZ_REG_SP)) return;
  const __u64 sp = walk->regs[BZ_REG_FP] - rule->fp_offset - rule->cfa_offset;
  if (rule->cfa_register == BZ_REG_SP && rule->fp_place == BZ_PLACE_AT_CFA &&
      rule->ra_offset == rule->fp_offset + 8 &&
      sp - walk->regs[BZ_REG_SP] <= BZ_LARGEST_GUESSED_FRAME) {
    walk->regs[BZ_REG_SP] = sp;
    walk->known |= 1U << BZ_REG_SP;
  }
}

// GNU Pth, libcoro and QEMU get onto a new stack by taking a signal there. Its frame stays after
// the handler has returned. A live handler cannot give its stack up, but by SS_AUTODISARM.
BZ_INLINE bool bz_is_spent_signal(struct bz_env* env, struct bz_walk* walk) {
  const __u64 sp = walk->regs[BZ_REG_SP];
  const __u64 auto_disarm = 1U << 31;
  __u64 base = 0;
  __u64 flags = 0;
  __u64 size = 0;
  return bz_read_stack(env, walk, sp + BZ_SIGNAL_STACK, &base) &&
         bz_read_stack(env, walk, sp + BZ_SIGNAL_STACK + 8, &flags) &&
         bz_read_stack(env, walk, sp + BZ_SIGNAL_STACK + 16, &size) && sp - base < size &&
         (flags & auto_disarm) == 0 && bz_left_signal_stack(env, base);
}

BZ_INLINE void bz_step_signal(struct bz_env* env, struct bz_walk* walk) {
  if (bz_is_spent_signal(env, walk)) walk->stop = BZ_STOP_ROOT;
  if (walk->stop != BZ_WALKING) return;
  const __u64 saved = walk->regs[BZ_REG_SP] + BZ_SIGNAL_CONTEXT;
  if (!bz_read_stack(env, walk, saved + 8 * BZ_SIGNAL_PC, &walk->pc)) return;
#pragma GCC unroll 32
  for (__u32 reg = 0; reg < BZ_REGISTERS; ++reg) {
    if (!bz_read_stack(env, walk, saved + 8 * bz_signal_word(reg), &walk->regs[reg])) return;
  }
  walk->known = ~0U;
  walk->after_call = 0;
}

// Gives the register's bit if the caller's value is now in it.
BZ_INLINE __u32 bz_restore(struct bz_env* env, struct bz_walk* walk, __u32 reg, __u8 place,
                           __s32 offset, __u64 cfa) {
  if (place == BZ_PLACE_SAME) return walk->known & 1U << reg;
  if (place == BZ_PLACE_LOST) return 0;
  if (place == BZ_PLACE_AT_FP && !bz_knows(walk, BZ_REG_FP)) return 0;
  __u64 address = cfa + offset;
  if (place == BZ_PLACE_AT_FP) address = walk->regs[BZ_REG_FP] + offset;
  if (place == BZ_PLACE_AT_SP) address = walk->regs[BZ_REG_SP] + offset;
  // GCC's rules still point at a slot that an epilogue has popped, and perf's stack copy starts
  // at the stack pointer. The register has the value by then.
  const bool popped = address < walk->regs[BZ_REG_SP];
  if (bz_read_stack(env, walk, address, &walk->regs[reg])) return 1U << reg;
  if (!popped) return 0;
  walk->stop = BZ_WALKING;
#ifdef BZ_ARM64
  return 0;  // it is Go, which keeps the caller's frame pointer there and has set its own
#else
  return walk->known & 1U << reg;
#endif
}

// After a realigned frame's epilogue has popped the frame pointer, GCC's rules still find registers
// through it. It has the caller's value by then, and so no longer points into this frame.
BZ_INLINE void bz_mend_epilogue(const struct bz_walk* walk, struct bz_rule* rule, __u64 cfa) {
  const __u64 sp = walk->regs[BZ_REG_SP];
  if (rule->fp_place != BZ_PLACE_AT_FP || rule->kind != BZ_RULE_OFFSET || walk->after_call ||
      walk->regs[BZ_REG_FP] - sp < cfa - sp) {
    return;
  }
  rule->fp_place = BZ_PLACE_SAME;
  rule->saved = BZ_ALL_LOST;
}

// Gives the bits of the registers that now hold the caller's values, but for the frame pointer.
// One that the ABI lets a function clobber is kept too: a caller whose frame hangs on it, as
// OpenSSL's does on rax, calls only code that leaves it alone.
BZ_INLINE __u32 bz_restore_saved(struct bz_env* env, struct bz_walk* walk,
                                 const struct bz_rule* rule, __u64 cfa) {
  __u32 known = rule->saved & BZ_OTHERS_LOST ? 0 : walk->known & ~(1U << BZ_REG_FP);
#ifndef BZ_X86_64
  known &= ~(1U << BZ_REG_LINK);
#endif
  if (rule->saved == 0) return known;
  if (rule->saved_below_fp && !bz_knows(walk, BZ_REG_FP)) return 0;
  const __u64 base = rule->saved_below_fp ? walk->regs[BZ_REG_FP] : cfa;
  // From the highest address down, as compilers push them, so that a window moves at most once.
#pragma GCC unroll 8
  for (int index = BZ_SAVED_REGISTERS - 1; index >= 0; --index) {
    const __u32 reg = bz_saved_register(index);
    const __u32 slot = bz_slot(rule, index);
    const __u8 place = slot == 0              ? BZ_PLACE_SAME
                       : slot == BZ_SLOT_LOST ? BZ_PLACE_LOST
                                              : BZ_PLACE_AT_CFA;
    known = (known & ~(1U << reg)) | bz_restore(env, walk, reg, place, -8 * (__s32)slot, base);
    if (walk->stop != BZ_WALKING) break;
  }
  return known;
}

// At `slot`, Go's asmcgocall keeps the goroutine's depth in a stack that a callback may have moved
// since, and the goroutine. Without a goroutine, it keeps the old stack pointer itself.
BZ_INLINE bool bz_goroutine_sp(struct bz_env* env, struct bz_walk* walk, __u64 slot, __u64* sp) {
  __u64 goroutine = 0;
  __u64 top = 0;
#ifdef BZ_X86_64
  const __u64 goroutine_slot = slot + 8;
#else
  const __u64 goroutine_slot = slot - 8;
#endif
  if (!bz_read_stack(env, walk, slot, sp)) return false;
  if (!bz_read_stack(env, walk, goroutine_slot, &goroutine)) return false;
  if (goroutine == 0) return true;
  if (!bz_read_stack(env, walk, goroutine + 8, &top)) return false;
  *sp = top - *sp;
  return true;
}

// Before Go 1.21, systemstack keeps the goroutine's stack pointer only in the goroutine. These are
// offsets in the runtime's `g`, whose saved context points back at it.
BZ_INLINE bool bz_current_goroutine_sp(struct bz_env* env, struct bz_walk* walk,
                                       const struct bz_rule* rule, __u64* sp) {
  enum { G_THREAD = 48, G_SAVED_SP = 56, G_SAVED_SELF = 72 };
  if (bz_thread_pointer(env) == 0) {
    walk->stop = BZ_STOP_COPY_CUT;
    return false;
  }
  const __u64 running = bz_read_word(env, bz_thread_pointer(env) + rule->cfa_offset);
  const __u64 goroutine =
      bz_read_word(env, bz_read_word(env, running + G_THREAD) + rule->cfa_extra);
  *sp = bz_read_word(env, goroutine + G_SAVED_SP);
  if (*sp != 0 && bz_read_word(env, goroutine + G_SAVED_SELF) == goroutine) return true;
  walk->stop = BZ_STOP_BAD_STACK;
  return false;
}

BZ_INLINE void bz_step_rule(struct bz_env* env, struct bz_walk* walk, struct bz_rule* rule) {
  const bool ra_on_stack = rule->ra_register == BZ_RA_ON_STACK;
  bz_settle_sp(walk, rule);
  if (!bz_knows(walk, rule->cfa_register) || (!ra_on_stack && !bz_knows(walk, rule->ra_register))) {
    walk->stop = BZ_STOP_UNSUPPORTED_RULE;
    return;
  }
  __u64 cfa = walk->regs[rule->cfa_register % BZ_REGISTERS] + rule->cfa_offset;
  if (rule->kind == BZ_RULE_INDIRECT) {
    if (!bz_read_stack(env, walk, cfa, &cfa)) return;
    cfa += rule->cfa_extra;
  } else if (rule->kind == BZ_RULE_INDEXED) {
    const __u32 index = (__u32)rule->cfa_extra % BZ_REGISTERS;
    if (!bz_knows(walk, index)) walk->stop = BZ_STOP_UNSUPPORTED_RULE;
    if (walk->stop || !bz_read_stack(env, walk, cfa + 8 * walk->regs[index], &cfa)) return;
    cfa += 8;
  } else if (rule->kind == BZ_RULE_ALIGNED) {
    cfa -= (cfa - rule->cfa_offset) & (rule->cfa_extra - 1);
    if (!bz_read_stack(env, walk, cfa, &cfa)) return;
    cfa += 8;
  } else if (rule->kind == BZ_RULE_PLT && (__s16)(walk->pc % 16) >= rule->cfa_extra) {
    cfa += 8;
  } else if (rule->kind == BZ_RULE_CGO) {
    if (!bz_goroutine_sp(env, walk, walk->regs[BZ_REG_SP] + rule->cfa_extra, &cfa)) return;
    cfa += rule->cfa_offset;
  } else if (rule->kind == BZ_RULE_GO_THREAD) {
    if (!bz_current_goroutine_sp(env, walk, rule, &cfa)) return;
    cfa += 8;
  }

  __u64 ra = walk->regs[rule->ra_register % BZ_REGISTERS];
  if (ra_on_stack && !bz_read_stack(env, walk, cfa + rule->ra_offset, &ra)) return;
  if (ra == 0 || ra == BZ_DUMMY_RETURN) {
    walk->stop = BZ_STOP_ROOT;
  } else if (ra == walk->pc && cfa == walk->regs[BZ_REG_SP]) {
    walk->stop = BZ_STOP_BAD_STACK;
  } else {
    bz_mend_epilogue(walk, rule, cfa);
    // The frame pointer goes last, since the others may be found through it.
    __u32 known = bz_restore_saved(env, walk, rule, cfa);
    if (walk->stop != BZ_WALKING) return;
    known |= bz_restore(env, walk, BZ_REG_FP, rule->fp_place, rule->fp_offset, cfa);
#ifdef BZ_ARM64
    // Go's signal handler pushed the link register, which a leaf function still needs.
    if (rule->kind == BZ_RULE_INJECTED) {
      known |= bz_restore(env, walk, BZ_REG_LINK, BZ_PLACE_AT_CFA, -16, cfa);
    }
#endif
    bz_return_to(walk, ra, cfa, known);
    walk->after_call = walk->by_rule = rule->kind != BZ_RULE_INJECTED;
  }
}

// A thread in a system call is past that instruction, and so in the next function if the call never
// returns, as rt_sigreturn does not. The instruction left the address in rcx, and the kernel keeps
// -ENOSYS in rax until it has a result.
BZ_INLINE void bz_back_to_system_call(struct bz_walk* walk) {
#ifdef BZ_X86_64
  if (!walk->after_call && walk->regs[0] == (__u64)-38 && walk->regs[2] == walk->pc) walk->pc -= 2;
#else
  (void)walk;
#endif
}

BZ_INLINE void bz_native_step(struct bz_env* env, struct bz_walk* walk) {
  bz_back_to_system_call(walk);
  const __u64 address = bz_code_address(walk);
  const __u64 sp = walk->regs[BZ_REG_SP];
  struct bz_rule rule;
  if (!bz_locate(env, walk, address, &rule)) {
    // These leave the frame's address beyond doubt, though not its caller's.
    const __u8 stop = walk->stop;
    if (stop == BZ_STOP_FILE_GONE || stop == BZ_STOP_BAD_FILE) {
      bz_push(env, walk, BZ_STEPPER_NATIVE, address, sp);
    }
    return;
  }
  // Whoever makes a coroutine's stack plants a return address under its first function, and
  // aligns it as a call would have.
  if (rule.no_call && walk->after_call && walk->by_rule) {
    walk->stop = sp % 16 == 0 ? BZ_STOP_ROOT : BZ_STOP_BAD_STACK;
    return;
  }
  // A handler returns to the trampoline's first instruction, which no call precedes.
  const bool signal = rule.kind == BZ_RULE_SIGNAL;
  if (!bz_push(env, walk, BZ_STEPPER_NATIVE, signal ? walk->pc : address, sp)) return;

  if (signal) {
    bz_step_signal(env, walk);
  } else if (rule.kind == BZ_RULE_NONE) {
    if (rule.fp_place == BZ_PLACE_LOST) walk->known &= ~(1U << BZ_REG_FP);
    bz_step_frame_pointer(env, walk);
  } else if (rule.kind == BZ_RULE_ROOT) {
    walk->stop = BZ_STOP_ROOT;
  } else if (rule.kind == BZ_RULE_UNSUPPORTED) {
    walk->stop = BZ_STOP_UNSUPPORTED_RULE;
  } else {
    bz_step_rule(env, walk, &rule);
  }
}

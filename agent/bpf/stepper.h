// The kernel's side of step.h, and the loop that makes a stepper into programs.
#pragma once

#include "agent/bpf/finish.h"
#include "agent/unwind/step.h"

// Global functions are verified once, not at each call. That keeps searches cheap to verify.
__noinline __u32 bz_arena_word(__u32 position) {
  const __u32* unit = bz_arena_unit(position);
  return unit ? unit[position % BZ_UNIT_WORDS] : 0;
}

__noinline int bz_move_window(__u32 context, __u64 base) {
  struct bz_env* env = bz_scratch(context);
  if (!env) return -1;
  const long error = bpf_probe_read_user(env->window, BZ_WINDOW, (const void*)base);
  env->window_base = error ? ~0ULL : base;
  return error;
}

static __always_inline bool bz_read_stack(struct bz_env* env, struct bz_walk* walk, __u64 address,
                                          __u64* value) {
  // The window is aligned, so it never reaches into a page that the address is not in.
  const __u64 base = address & ~(__u64)(BZ_WINDOW - 1);
  if (address % 8 != 0 || (base != env->window_base && bz_move_window(env->context, base) != 0)) {
    walk->stop = BZ_STOP_BAD_STACK;
    return false;
  }
  *value = env->window[address % BZ_WINDOW / 8];
  return true;
}

static __always_inline __u64 bz_thread_pointer(const struct bz_env* env) {
  return env->thread_pointer;
}

static __always_inline bool bz_left_signal_stack(const struct bz_env* env, __u64 base) {
  return env->signal_stack != base;
}

static __always_inline bool bz_push(struct bz_env* env, struct bz_walk* walk, __u8 kind,
                                    __u64 first, __u64 second) {
  __u64 at = env->sample.kernel_depth + 2 * (__u64)walk->depth;
  barrier_var(at);
  if (walk->depth >= walk->max_depth || at > sizeof env->words / 8 - 2) {
    walk->stop = BZ_STOP_TOO_DEEP;
    return false;
  }
  *(struct bz_frame*)&env->words[at] = (struct bz_frame){first, kind, second};
  ++walk->depth;
  return true;
}

// After a stepper has stopped the walk or named another, goes on with that one.
BZ_INLINE int bz_hand_over(void* ctx, __u32 context, struct bz_env* env) {
  struct bz_walk* walk = &env->walk;
  if (walk->stop == BZ_WALKING && walk->stepper == env->running) walk->stop = BZ_STOP_TOO_DEEP;
#ifdef BZ_ONE_KIND_OF_CALL
  // A stepper makes calls, so user space has to run the next one.
  if (walk->stop == BZ_WALKING) walk->stop = BZ_STOP_NEEDS_HOST;
  return bz_finish(context);
#endif
  // One tail call is always kept for sending. User space finishes what is left.
  if (walk->stop == BZ_WALKING && ++env->handovers < 30)
    bz_run(ctx, context, walk->stepper % BZ_STEPPERS);
  if (walk->stop == BZ_WALKING) walk->stop = BZ_STOP_NEEDS_HOST;
  bz_run(ctx, context, BZ_PROGRAM_FINISH);
  return bz_release(env, context);
}

// Makes `step(env, walk)` into a program for each context.
#define BZ_DEFINE_STEPPER(step)                                                                  \
  BZ_INLINE bool step_once(__u32 context) {                                                      \
    struct bz_env* env = bz_scratch(context);                                                    \
    if (!env) return true;                                                                       \
    step(env, &env->walk);                                                                       \
    return env->walk.stop != BZ_WALKING || env->walk.stepper != env->running;                    \
  }                                                                                              \
  BZ_DEFINE_LOOP(step_all, BZ_MAX_FRAMES + 1, step_once)                                         \
  BZ_INLINE int drive(void* ctx, __u32 context) {                                                \
    struct bz_env* env = bz_claimed(context);                                                    \
    if (!env) return bz_verdict(context);                                                        \
    env->running = env->walk.stepper;                                                            \
    step_all(env->context);                                                                      \
    return bz_hand_over(ctx, context, env);                                                      \
  }                                                                                              \
  SEC("perf_event") int step_perf_event(void* ctx) { return drive(ctx, BZ_CONTEXT_PERF_EVENT); } \
  SEC("tracepoint") int step_tracepoint(void* ctx) { return drive(ctx, BZ_CONTEXT_TRACEPOINT); } \
  SEC("kprobe") int step_probe(void* ctx) { return drive(ctx, BZ_CONTEXT_PROBE); }               \
  SEC("raw_tp") int step_scheduler(void* ctx) { return drive(ctx, BZ_CONTEXT_SCHEDULER); }       \
  SEC("kprobe") int step_heap(void* ctx) { return drive(ctx, BZ_CONTEXT_HEAP); }

// The maps that every kernel program shares. native.bpf.c creates them, and user space hands them
// by name to the others.
#pragma once

#include "agent/bpf/baseline.h"
#include "agent/bpf/shared.h"
#include "agent/unwind/rule.h"

// Reading the stack in pieces of this size costs less than a helper call for each word.
enum { BZ_WINDOW = 1024 };

// For burst.h.
struct bz_burst {
  __u64 began;
  __u64 last;  // the time of the last copy
  __u64 at;    // these two are what is left of the copy in hand
  __u64 end;
  __u64 hashes[BZ_MAX_COPY_BLOCKS];  // of the blocks that user space has
};

// The sample being built. It is the walk's environment in the kernel.
struct bz_env {
  struct bz_walk walk;
  struct bz_process process;  // zero when user space has not described this process
  struct bz_mapping mapping;  // the last one found
  __u64 stack_top;            // or 0 when unknown
  __u64 thread_pointer;
  // These two are here so that no stepper needs the kernel's types, which are slow to load.
  __u64 signal_stack;
  __u64 code_start;
  __u64 go_register;  // these two are for request.h
  __u64 inner_tid;
  __u64 window_base;
  __u64 owner;  // these two are for bz_claim
  __u64 claims;
  __u32 context;        // its key in `scratch`, and in other maps with an entry for each walk
  __u32 handovers;      // from one stepper to another
  __u64 running;        // the stepper whose program this is
  __u32 can_wait;       // the host's part of this walk is in no hurry
  struct bz_rule rule;  // the last one found
  __u64 window[BZ_WINDOW / 8];
  // Sent as one record.
  struct bz_sample sample;
  __u64 words[BZ_MAX_KERNEL_FRAMES + 2 * BZ_MAX_FRAMES + BZ_MAX_REQUEST_BYTES / 8];
  struct bz_burst burst;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, BZ_SCRATCH_SPACES);
  __uint(key_size, 4);
  __uint(value_size, sizeof(struct bz_env));
} scratch SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 20);  // user space sizes it
} records SEC(".maps");

// By recording.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, BZ_MAX_RECORDINGS);
  __type(key, __u32);
  __type(value, struct bz_drops);
} dropped SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, BZ_MAX_PROCESSES);
  __type(key, __u32);
  __type(value, struct bz_process);
} processes SEC(".maps");

// User space writes a new number here whenever it has changed what memo.h remembers.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} edition SEC(".maps");

// Cgroups whose paths user space has been sent.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 4096);
  __type(key, __u64);
  __type(value, __u8);
} announced SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, BZ_MAX_CHUNKS);
  __type(key, __u32);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(max_entries, BZ_CHUNK_UNITS);
        __uint(key_size, 4);
        __uint(value_size, BZ_UNIT_WORDS * 4);
      });
} arena SEC(".maps");

struct bz_programs {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, BZ_PROGRAM_FINISH + 1);
  __type(key, __u32);
  __type(value, __u32);
};
struct bz_programs perf_steppers SEC(".maps");
struct bz_programs trace_steppers SEC(".maps");
struct bz_programs probe_steppers SEC(".maps");
struct bz_programs sched_steppers SEC(".maps");
struct bz_programs heap_steppers SEC(".maps");

// Where a word of the arena is. What follows it is valid to the end of its unit.
BZ_INLINE const __u32* bz_arena_unit(__u32 position) {
  const __u32 chunk_index = position / BZ_CHUNK_WORDS;
  const __u32 unit_index = position % BZ_CHUNK_WORDS / BZ_UNIT_WORDS;
  void* chunk = bpf_map_lookup_elem(&arena, &chunk_index);
  return chunk ? bpf_map_lookup_elem(chunk, &unit_index) : NULL;
}

// As step.h declares it.
static __always_inline bool bz_read_memory(struct bz_env* env, __u64 address, void* out,
                                           __u32 size) {
  return bpf_probe_read_user(out, size, (const void*)address) == 0;
}

// By value, so that a caller's `context` stays a constant. A program that so much as mentions
// another context's table of steppers is refused.
BZ_INLINE struct bz_env* bz_scratch(__u32 context) {
  return bpf_map_lookup_elem(&scratch, &context);
}

// A perf event's program runs to its end, and has the first scratch space to itself. The others
// can be preempted, though not moved to another CPU, and so take whichever of the rest is free.
// A tail call passes nothing on, so a space is marked with its task and program type.
BZ_INLINE struct bz_env* bz_claimed(__u32 context) {
  if (context == BZ_CONTEXT_PERF_EVENT) return bz_scratch(0);
  const __u64 owner = bpf_get_current_task() | context;
#pragma unroll
  for (__u32 key = 1; key < BZ_SCRATCH_SPACES; ++key) {
    struct bz_env* env = bz_scratch(key);
    if (env && env->owner == owner) return env;
  }
  return NULL;
}

// Null if none is free, or if this interrupts a walk with the same mark.
BZ_INLINE struct bz_env* bz_claim(__u32 context) {
  if (context == BZ_CONTEXT_PERF_EVENT) return bz_scratch(0);
  if (bz_claimed(context)) return NULL;
  const __u64 owner = bpf_get_current_task() | context;
#pragma unroll
  for (__u32 key = 1; key < BZ_SCRATCH_SPACES; ++key) {
    struct bz_env* env = bz_scratch(key);
    if (!env) continue;
    // Whoever is alone in asking has it. This needs no atomic operation but adding.
    if (bz_increment(&env->claims) == 1) {
      env->owner = owner;
      env->context = key;
      return env;
    }
    __sync_fetch_and_add(&env->claims, -1);
  }
  return NULL;
}

// Returns only if there is no such program, or the kernel's limit of 33 tail calls is reached.
BZ_INLINE void bz_run(void* ctx, __u32 context, __u32 program) {
  if (context == BZ_CONTEXT_PERF_EVENT) bpf_tail_call(ctx, &perf_steppers, program);
  if (context == BZ_CONTEXT_TRACEPOINT) bpf_tail_call(ctx, &trace_steppers, program);
  if (context == BZ_CONTEXT_PROBE) bpf_tail_call(ctx, &probe_steppers, program);
  if (context == BZ_CONTEXT_SCHEDULER) bpf_tail_call(ctx, &sched_steppers, program);
  if (context == BZ_CONTEXT_HEAP) bpf_tail_call(ctx, &heap_steppers, program);
}

// The stepper that follows those of the process before `slot`, which have taken their heap frames.
BZ_INLINE __u8 bz_stepper_from(const struct bz_env* env, __u32 slot) {
  const __u8 stepper = slot < BZ_MAX_RUNTIMES ? env->process.steppers[slot % BZ_MAX_RUNTIMES] : 0;
  return stepper & BZ_ON_HEAP ? stepper : BZ_STEPPER_NATIVE;
}

// What a program returns. From a tracepoint, 0 would hide the event from other users of perf;
// from our own perf event, it skips perf's own output.
BZ_INLINE int bz_verdict(__u32 context) { return context != BZ_CONTEXT_PERF_EVENT; }

// Every way out of a program that has a scratch space goes through this.
BZ_INLINE int bz_release(struct bz_env* env, __u32 context) {
  if (context != BZ_CONTEXT_PERF_EVENT) {
    env->owner = 0;
    __sync_fetch_and_add(&env->claims, -1);
  }
  return bz_verdict(context);
}

// The kernel lets only GPL-compatible programs read memory.
char licence[] SEC("license") = "Dual BSD/GPL";

// Samples a thread that is off its CPU, from an iterator over tasks.
#pragma once

#include "agent/bpf/known_waits.h"

// An iterator may sleep, so it keeps out of the CPUs' scratch spaces. Only one runs at a time.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, 4);
  __uint(value_size, sizeof(struct bz_env));
} sweep_scratch SEC(".maps");

#ifndef BZ_BASELINE
#define SWEEP_SECTION "iter.s/task"
BZ_INLINE __u32 send_other_stack(const struct bz_env* env, struct task_struct* task) {
  return bz_send_stack(env, task);
}
#else
// No program can read another task's memory here, so user space is told what to read.
#define SWEEP_SECTION "iter/task"
BZ_INLINE __u32 send_other_stack(const struct bz_env* env, struct task_struct* task) {
  struct bz_stack_place* place = bpf_ringbuf_reserve(&records, sizeof *place, 0);
  if (!place) return 0;
  const __u64 base = bz_copy_base(env);
  const __u64 pages = bz_copy_pages(env, base);
  place->record = env->sample.record;
  place->record.type = BZ_RECORD_STACK_PLACE;
  place->walk = env->walk;
  place->base = base;
  place->pages = pages < BZ_MAX_COPY_PAGES ? pages : BZ_MAX_COPY_PAGES;
  place->thread_pointer = env->thread_pointer;
  place->switches = bz_switches(task);
  bpf_ringbuf_submit(place, BPF_RB_NO_WAKEUP);
  return pages < BZ_MAX_COPY_PAGES ? pages : BZ_MAX_COPY_PAGES;
}
#endif

BZ_INLINE bool is_on_cpu(struct task_struct* task) {
  return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

// Sends a copy of the stack, for a sample from begin_part. Gives the number of pages.
BZ_INLINE __u32 copy_other_thread(struct bz_env* env, struct task_struct* task) {
  struct bz_sample* sample = &env->sample;
  const long found = bpf_get_task_stack(task, env->words, 8 * BZ_MAX_KERNEL_FRAMES, 0);
  sample->kernel_depth = found > 0 ? found / 8 : 0;
  describe_awaited(env, address_of(task), registers_of(task), task);
  sample->wait.inner_tid = inner_id(task);
  env->walk.stop = BZ_STOP_NEEDS_HOST;
  if (!start_walk(env, task)) return 0;
  const __u32 pages = send_other_stack(env, task);
  sample->stop = pages ? BZ_STOP_NEEDS_HOST : BZ_STOP_COPY_DROPPED;
  return pages;
}

// A runtime's frames must be read before the thread comes back, so a stack is urgent.
BZ_INLINE bool send_other_thread(struct bz_env* env) {
  __u64 bytes = 8 * (__u64)env->sample.kernel_depth;
  barrier_var(bytes);
  return bytes <= 8 * BZ_MAX_KERNEL_FRAMES &&
         bz_send_sample(&env->sample, bytes, env->sample.stop == BZ_STOP_NEEDS_HOST);
}

// The iterator pauses when its reader has had its fill, which keeps the ring from filling.
BZ_INLINE void output_pages(struct bpf_iter__task* ctx, __u64 pages) {
  static struct bz_swept zeros[BZ_MAX_COPY_PAGES];
  __u64 bytes = pages * sizeof zeros[0];
  barrier_var(bytes);
  if (bytes <= sizeof zeros) bpf_seq_write(ctx->meta->seq, zeros, bytes);
}

BZ_INLINE void output_swept(struct bpf_iter__task* ctx, __u64 key, __u64 time, __u64 weight) {
  const struct bz_swept swept = {key, time, weight};
  bpf_seq_write(ctx->meta->seq, &swept, sizeof swept);
}

// Sends a sample to user space, with a copy of the stack if the walk is to be finished there.
#pragma once

#include "agent/bpf/burst.h"

// Every object would carry the reader, though only those that send samples call it.
#if (defined(BZ_SENDS_SAMPLES) || defined(BZ_ONE_KIND_OF_CALL)) && !defined(BZ_WITHOUT_REQUESTS)
#include "agent/bpf/request.h"
#else
BZ_INLINE __u32 bz_take_request(__u32 context, __u32 start) { return 0; }
#endif

// For a stack whose top is not known, such as a goroutine's.
enum { BZ_DEFAULT_COPY_PAGES = 16 };

// How much of the ring a sample's recording may fill.
BZ_INLINE __u64 bz_ring_share(const struct bz_sample* sample) {
  const __u64 size = bpf_ringbuf_query(&records, BPF_RB_RING_SIZE);
  return sample->yields ? size / 8 * 5 : size;
}

// Copies leave a quarter of that to samples, which matter more.
BZ_INLINE bool bz_has_room_for_copy(const struct bz_env* env) {
  return bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) <= bz_ring_share(&env->sample) / 4 * 3;
}

BZ_INLINE __u64 bz_switches(const struct task_struct* task) {
  return BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
}

// `pages` must be a constant. Page by page, since a large frame may hold pages never touched.
BZ_INLINE __u32 bz_send_pages(const struct bz_env* env, struct task_struct* other, __u64 base,
                              const __u32 pages) {
  struct bz_stack_copy* copy =
      bpf_ringbuf_reserve(&records, sizeof *copy + pages * BZ_COPY_PAGE, 0);
  if (!copy) return 0;
  copy->record = env->sample.record;
  copy->record.type = BZ_RECORD_STACK_COPY;
  copy->walk = env->walk;
  copy->base = base;
  copy->thread_pointer = env->thread_pointer;
  copy->switches = other ? bz_switches(other) : 0;
  for (__u64 i = 0; i < pages; ++i) {
    void* to = (char*)(copy + 1) + i * BZ_COPY_PAGE;
    const void* from = (const void*)(base + i * BZ_COPY_PAGE);
    copy->unreadable[i] = other ? bpf_copy_from_user_task(to, BZ_COPY_PAGE, from, other, 0)
                                : bpf_probe_read_user(to, BZ_COPY_PAGE, from);
  }
  bpf_ringbuf_submit(copy, BPF_RB_NO_WAKEUP);
  return pages;
}

BZ_INLINE __u64 bz_copy_base(const struct bz_env* env) {
  return (env->walk.regs[BZ_REG_SP] - BZ_RED_ZONE) & ~(__u64)(BZ_COPY_PAGE - 1);
}

BZ_INLINE __u64 bz_copy_pages(const struct bz_env* env, __u64 base) {
  return env->stack_top > base ? (env->stack_top - base) / BZ_COPY_PAGE + 1 : BZ_DEFAULT_COPY_PAGES;
}

// Gives the number of pages sent. Only a program that may sleep can name an `other` task than the
// current one.
BZ_INLINE __u32 bz_send_stack(const struct bz_env* env, struct task_struct* other) {
  if (!bz_has_room_for_copy(env)) return 0;
  const __u64 base = bz_copy_base(env);
  const __u64 pages = bz_copy_pages(env, base);
  if (pages <= 2) return bz_send_pages(env, other, base, 2);
  if (pages <= 4) return bz_send_pages(env, other, base, 4);
  if (pages <= 8) return bz_send_pages(env, other, base, 8);
  if (pages <= 16) return bz_send_pages(env, other, base, 16);
  if (pages <= 32) return bz_send_pages(env, other, base, 32);
  return bz_send_pages(env, other, base, BZ_MAX_COPY_PAGES);
}

BZ_INLINE bool bz_send_own_stack(struct bz_env* env) {
  if (!bz_continues_burst(env)) return bz_send_stack(env, NULL);
  const __u64 base = bz_copy_base(env);
  const __u64 pages = bz_copy_pages(env, base);
  const __u64 end = base + (pages < BZ_MAX_COPY_PAGES ? pages : BZ_MAX_COPY_PAGES) * BZ_COPY_PAGE;
  return bz_has_room_for_copy(env) && bz_send_changes(env, end);
}

// agent/pipeline/waking.h has the rules for waking. `bytes` is what follows the sample's header.
BZ_INLINE bool bz_send_sample(struct bz_sample* sample, __u64 bytes, bool urgent) {
  sample->urgent = urgent;
  const __u64 used = bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA);
  const __u64 share = bz_ring_share(sample);
  const bool wake = urgent || used > share / 8;
  if (used < share && bpf_ringbuf_output(&records, sample, sizeof *sample + bytes,
                                         wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0) {
    return true;
  }
  struct bz_drops* drops = bpf_map_lookup_elem(&dropped, &sample->record.recording);
  if (drops) __sync_fetch_and_add(&drops->ring_full, 1);
  return false;
}

BZ_INLINE int bz_finish(__u32 context) {
  struct bz_env* env = bz_claimed(context);
  if (!env) return bz_verdict(context);
  struct bz_sample* sample = &env->sample;
  sample->user_depth = env->walk.depth;
  sample->stop = env->walk.stop;
  const bool needs_host = sample->stop == BZ_STOP_NEEDS_HOST;
  if (needs_host && !bz_send_own_stack(env)) sample->stop = BZ_STOP_COPY_DROPPED;

  __u64 bytes = 8 * (sample->kernel_depth + 2 * (__u64)sample->user_depth);
  if (env->process.publisher.form != BZ_NO_REQUESTS) bytes += bz_take_request(env->context, bytes);
  barrier_var(bytes);
  const bool urgent = sample->urgent || (needs_host && !env->can_wait);
  if (bytes <= sizeof env->words) bz_send_sample(sample, bytes, urgent);
  return bz_release(env, context);
}

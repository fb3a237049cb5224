// Sends the stack copies of a burst. A program can make thousands of system calls before user
// space has given the kernel its tables, and whole copies would fill the ring in a millisecond.
// Their stacks hardly differ, so user space keeps the blocks that it was last sent from each
// scratch space, and only those that have changed are sent again.
#pragma once

#include "agent/bpf/maps.h"
#include "agent/unwind/hash.h"

// Copies that are further apart cost less whole, since they need no hashing.
enum { BZ_BURST_GAP_NANOSECONDS = 8000000 };

// Call it once for each copy.
BZ_INLINE bool bz_continues_burst(struct bz_env* env) {
  const __u64 now = env->sample.record.time;
  const bool continues = now - env->burst.last < BZ_BURST_GAP_NANOSECONDS;
  if (!continues) env->burst.began = now;
  env->burst.last = now;
  return continues;
}

BZ_INLINE __u32 bz_mirror_of(const struct bz_env* env) {
  return bpf_get_smp_processor_id() * BZ_SCRATCH_SPACES + env->context;
}

// True at the end of the copy, or if the ring is full.
BZ_INLINE bool bz_send_block(__u32 context) {
  struct bz_env* env = bz_scratch(context);
  if (!env || env->burst.at >= env->burst.end) return true;
  const __u64 at = env->burst.at;
  const bool unreadable = bpf_probe_read_user(env->window, BZ_COPY_BLOCK, (const void*)at) != 0;
  // Each burst hashes differently, so user space may forget a burst that is over.
  __u64 hash = env->burst.began + unreadable;
#pragma unroll
  for (__u32 i = 0; i < BZ_COPY_BLOCK / 8; ++i) hash = bz_mix(hash, env->window[i]);

  const __u32 index = at / BZ_COPY_BLOCK % BZ_MAX_COPY_BLOCKS;
  if (env->burst.hashes[index] != hash) {
    struct bz_stack_block* block = bpf_ringbuf_reserve(&records, sizeof *block, 0);
    if (!block) return true;
    block->type = BZ_RECORD_STACK_BLOCK;
    block->mirror = bz_mirror_of(env);
    block->index = index;
    block->unreadable = unreadable;
    bpf_probe_read_kernel(block->bytes, BZ_COPY_BLOCK, env->window);
    bpf_ringbuf_submit(block, BPF_RB_NO_WAKEUP);
    env->burst.hashes[index] = hash;
  }
  env->burst.at = at + BZ_COPY_BLOCK;
  return false;
}

BZ_DEFINE_LOOP(bz_send_blocks, BZ_MAX_COPY_BLOCKS, bz_send_block)

// Sends the current task's stack, from its stack pointer to `end`.
BZ_INLINE bool bz_send_changes(struct bz_env* env, __u64 end) {
  const __u64 first = (env->walk.regs[BZ_REG_SP] - BZ_RED_ZONE) & ~(__u64)(BZ_COPY_BLOCK - 1);
  env->burst.at = first;
  env->burst.end = end;
  bz_send_blocks(env->context);
  if (env->burst.at != end) return false;
  struct bz_mirrored_copy* copy = bpf_ringbuf_reserve(&records, sizeof *copy, 0);
  if (!copy) return false;
  copy->record = env->sample.record;
  copy->record.type = BZ_RECORD_MIRRORED_COPY;
  copy->walk = env->walk;
  copy->first = first;
  copy->thread_pointer = env->thread_pointer;
  copy->blocks = (end - first) / BZ_COPY_BLOCK;
  copy->mirror = bz_mirror_of(env);
  bpf_ringbuf_submit(copy, BPF_RB_NO_WAKEUP);
  return true;
}

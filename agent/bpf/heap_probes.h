// The probes on allocators. User space says what each means (blocks.h), and when they sample. They
// only read the process.
#pragma once

#include "agent/bpf/kills.h"

#ifdef BZ_X86_64
enum { RESULT_WORD = 10, FLAGS_WORD = 11 };
#elif defined(BZ_ARM64)
enum { RESULT_WORD = 0, FLAGS_WORD = 3 };
#else
enum { RESULT_WORD = 10, FLAGS_WORD = 13 };
#endif

#define BZ_HEAP_MAP(name, kind, entries, key_type, value_type)            \
  struct {                                                                \
    __uint(type, kind);                                                   \
    __uint(max_entries, entries);                                         \
    __uint(map_flags, kind == BPF_MAP_TYPE_HASH ? BPF_F_NO_PREALLOC : 0); \
    __type(key, key_type);                                                \
    __type(value, value_type);                                            \
  } name SEC(".maps")

BZ_HEAP_MAP(heap_paces, BPF_MAP_TYPE_ARRAY, BZ_MAX_HEAPS, __u32, struct bz_heap_pace);
BZ_HEAP_MAP(heap_counts, BPF_MAP_TYPE_ARRAY, BZ_MAX_HEAPS, __u32, struct bz_heap_counts);
BZ_HEAP_MAP(heap_blocks, BPF_MAP_TYPE_HASH, BZ_MAX_BLOCKS, __u64, struct bz_live_block);
BZ_HEAP_MAP(heap_objects, BPF_MAP_TYPE_HASH, BZ_MAX_OBJECTS, __u64, struct bz_live_block);

// A function that has started. Each thread has one for allocators and one for mappings, so the
// innermost counts. Threads that share a place lose samples.
enum { CALL_PLACES = 2048 };
struct heap_call {
  __u64 stack;  // the pointer, which tells the thread and the call
  __u64 size;
  __u64 other;  // where the result goes, or a mapping's caller
  __u64 fresh;  // the bytes of a mapping that are of this capture
  __u64 time;   // these two are of the last hit
  __u64 action;
};
BZ_HEAP_MAP(heap_calls, BPF_MAP_TYPE_ARRAY, CALL_PLACES, __u32, struct heap_call);

BZ_INLINE __u64 operand(const __u64* regs, __u32 place) {
  __u64 value = 0;
  if (place != 0) bpf_probe_read_kernel(&value, sizeof value, regs + place - 1);
  return value;
}

BZ_INLINE __u64 heap_key(__u64 heap, __u64 low) {
  return heap << BZ_HEAP_SHIFT | low % (1ULL << BZ_HEAP_SHIFT);
}

__noinline int send_release(__u64 id) {
  struct bz_sample sample = {.block = {id}, .stop = BZ_STOP_ROOT, .about = BZ_ABOUT_RELEASE};
  if (bz_select(bpf_get_current_task(), &sample.record, BZ_RECORD_SAMPLE)) {
    announce_cgroups(sample.cgroups, bpf_get_current_task());
    bz_send_sample(&sample, 0, false);
  }
  return 0;
}

// Gives the weight of the block that was there.
BZ_INLINE __u64 release(__u32 heap, __u64 address) {
  const __u64 key = heap_key(heap, address);
  const struct bz_live_block* block = bpf_map_lookup_elem(&heap_blocks, &key);
  if (!block) return 0;
  const __u64 id = block->id, weight = block->weight;
  bpf_map_delete_elem(&heap_blocks, &key);
  send_release(id);
  return weight;
}

// The bytes that a block stands for, or 0. Even the smallest has one chance in 16.
BZ_INLINE __u64 weigh_block(__u64 size, __u64 every) {
  const __u64 share = size + every / 16;
  if (share >= every) return size;
  return bpf_get_prandom_u32() % every < share ? size * every / share : 0;
}

// A collector that has copied an object leaves its new address in the old header, with the two
// lowest bits set. It raises the age in the header unless the copy is old.
enum { TAG_BITS = 3, FORWARDED = 3, UNLOCKED = 1, AGE_SHIFT = 3, AGES = 16, SETTLED_AGE = 2 };

static long follow_object(void* map, __u64* key, struct bz_live_block* object,
                          struct bz_heap_probe* probe) {
  const __u32 heap = probe->heap;
  struct bz_heap_counts* counts = bpf_map_lookup_elem(&heap_counts, &heap);
  if (!counts || *key >> BZ_HEAP_SHIFT != heap || object->state == BZ_BLOCK_LOST) return 0;
  bool lives = true;
  if (probe->action == BZ_HAS_COMPACTED) {
    lives = object->state == BZ_BLOCK_OLD || object->age >= SETTLED_AGE;
    object->state = BZ_BLOCK_LOST;
  } else {
    if (object->state < BZ_BLOCK_YOUNG) counts->judged += object->weight;
    const __u64 header = user_word(object->address);
    if (object->state == BZ_BLOCK_NEW_AND_LARGE) {
      object->state = BZ_BLOCK_OLD;
    } else if ((header & TAG_BITS) == FORWARDED) {
      object->address = header & ~7ULL;
      const __u64 copy = user_word(object->address);
      const __u32 age = (copy >> AGE_SHIFT) % AGES;
      const bool young = (copy & TAG_BITS) != UNLOCKED || age > object->age;
      if (object->state != BZ_BLOCK_OLD) object->state = young ? BZ_BLOCK_YOUNG : BZ_BLOCK_OLD;
      object->age = (copy & TAG_BITS) == UNLOCKED ? age : object->age + 1;
    } else {
      lives = object->state == BZ_BLOCK_OLD;
    }
  }
  if (lives) return 0;
  send_release(object->id);
  bpf_map_delete_elem(map, key);
  return 0;
}

BZ_INLINE void begin_call(const __u64* regs, struct bz_heap_probe probe, struct heap_call* call) {
  enum { MAP_ANONYMOUS = 0x20 };
  const __u64 stack = regs[bz_pt_regs_word(BZ_REG_SP)];
  const __u64 size = operand(regs, probe.size), block = operand(regs, probe.block);
  const __u64 count = probe.count != 0 ? operand(regs, probe.count) : 1;
  const __u64 held = probe.action != BZ_ALLOCATES_TO && block ? release(probe.heap, block) : 0;
  if (probe.action != BZ_MAPS) {
    call->stack = stack;
    call->size = size * count;
    call->other = probe.action == BZ_ALLOCATES_TO ? block : 0;
    return;
  }
#ifdef BZ_X86_64
  const __u64 caller = user_word(stack);
#else
  const __u64 caller = bz_strip_signature(regs[bz_pt_regs_word(BZ_REG_LINK)]);
#endif
  const __s64 fresh = probe.block != 0                   ? held + size - count
                      : regs[FLAGS_WORD] & MAP_ANONYMOUS ? size
                                                         : 0;
  *call = (struct heap_call){fresh > 0 ? stack : 0, size, caller, fresh, call->time, call->action};
}

// Fills in the address and size of what has just been allocated, if anything has.
BZ_INLINE void end_call(const __u64* regs, struct bz_heap_probe probe, struct heap_call* call,
                        struct bz_live_block* block) {
  const __u64 result = probe.block != 0 ? operand(regs, probe.block) : regs[RESULT_WORD];
  if (call->stack != regs[bz_pt_regs_word(BZ_REG_SP)]) return;
  call->stack = 0;
  block->size = call->size;
  if (probe.action == BZ_MAPPED) {
    *block = (struct bz_live_block){.address = (__s64)result > 0 ? result : 0,
                                    .size = call->size,
                                    .weight = call->fresh,
                                    .origin = call->other,
                                    .state = BZ_BLOCK_MAPPING};
    return;
  }
  block->address = call->other == 0 ? result : (int)result == 0 ? user_word(call->other) : 0;
}

BZ_INLINE void take_pooled(__u64 pool, struct bz_live_block* block) {
  const __u64 next = user_word(pool + BZ_POOL_FREE);
  if (pool % BZ_POOL_ALIGNMENT != 0 || next - pool >= 4 * BZ_POOL_ALIGNMENT) return;
  block->address = next;
  block->size = ((__u8)user_word(pool + BZ_POOL_CLASS) + 1ULL) * BZ_POOL_UNIT;
}

BZ_INLINE void count_hit(struct bz_heap_counts* counts, struct heap_call* call, __u64 action,
                         __u64 now) {
  enum { DEAREST = 25000 };  // a longer time has the program's own work in it
  const __u64 last = call->action, gap = now - call->time;
  if (last < BZ_ANNOUNCES || last == BZ_WALKS) {
    __u64* least = &counts->least_gaps[last < BZ_WALKS ? last : BZ_WALKS];
    if (*least == 0 || gap < *least) *least = gap < DEAREST ? gap : DEAREST;
    __sync_fetch_and_add(&counts->least_cost, *least);
    __sync_fetch_and_add(&counts->most_cost, gap < 4 * *least ? gap : 4 * *least);
  }
  if (action == BZ_MAPPED) ++counts->maps;
  call->time = now;
  call->action = action;
}

// A child inherits the probes' traps, though they run no program for it.
SEC("raw_tp/sched_process_fork") int count_fork(struct bpf_raw_tracepoint_args* ctx) {
  const struct task_struct* parent = (const void*)ctx->args[0];
  const struct task_struct* child = (const void*)ctx->args[1];
  if (BPF_CORE_READ(child, mm) == BPF_CORE_READ(parent, mm)) return 0;
  const __u32 pid = visible_id((__u64)BPF_CORE_READ(parent, group_leader));
  for (__u32 i = 0; i < BZ_MAX_HEAPS && pid != 0; ++i) {
    const __u32 heap = i;
    const struct bz_heap_pace* pace = bpf_map_lookup_elem(&heap_paces, &heap);
    struct bz_heap_counts* counts = bpf_map_lookup_elem(&heap_counts, &heap);
    if (pace && counts && pace->pid == pid) ++counts->forks;
  }
  return 0;
}

SEC("kprobe") int on_heap(__u64* regs) {
  const union {
    __u64 cookie;
    struct bz_heap_probe probe;
  } given = {bpf_get_attach_cookie(regs)};
  struct bz_heap_probe probe = given.probe;
  const __u32 heap = probe.heap, action = probe.action;
  const bool maps = action >= BZ_MAPS && action <= BZ_MAPPED;
  const __u32 place = ((__u32)bpf_get_current_pid_tgid() * 2 + maps) % CALL_PLACES;
  const struct bz_heap_pace* pace = bpf_map_lookup_elem(&heap_paces, &heap);
  struct bz_heap_counts* counts = bpf_map_lookup_elem(&heap_counts, &heap);
  struct heap_call* call = bpf_map_lookup_elem(&heap_calls, &place);
  if (!pace || !counts || !call) return 0;
  const __u64 now = bpf_ktime_get_ns();
  count_hit(counts, call, action, now);
  __u8* site_hits = &counts->site_hits[probe.site % BZ_SITES];
  if (*site_hits < 255) ++*site_hits;

  if (action == BZ_FREES || action == BZ_UNMAPS)
    return release(heap, operand(regs, probe.block)), 0;
  if (action == BZ_ALLOCATES || action == BZ_ALLOCATES_TO || action == BZ_MAPS)
    return begin_call(regs, probe, call), 0;
  if (action == BZ_HAS_COPIED || action == BZ_HAS_COMPACTED)
    return bpf_for_each_map_elem(&heap_objects, follow_object, &probe, 0), 0;

  struct bz_live_block block = {};
  __u64 scale = 1;
  if (action == BZ_ANNOUNCES) {
    block.address = operand(regs, probe.block);
    block.size = operand(regs, probe.size);
    block.origin = operand(regs, probe.count);
    block.weight = weigh_block(block.size, pace->object_bytes);
    const bool large = pace->least_fixed != 0 && block.size > pace->least_fixed;
    block.state = large ? BZ_BLOCK_NEW_AND_LARGE : BZ_BLOCK_NEW;
    __sync_fetch_and_add(&counts->announced, block.weight);
  } else {
    action == BZ_TAKES_POOLED ? take_pooled(operand(regs, probe.block), &block)
                              : end_call(regs, probe, call, &block);
    if (block.address == 0) return 0;
    release(heap, block.address);  // it was freed unseen
    if (!maps && now < pace->until) {
      __sync_fetch_and_add(&counts->allocs, 1);
      block.weight = weigh_block(block.size, pace->block_bytes);
      scale = pace->scale;
    }
  }
  struct bz_record record;
  if (block.weight == 0 || !bz_select(bpf_get_current_task(), &record, BZ_RECORD_SAMPLE)) return 0;
  block.id = now;
  if (pace->follows) {
    const __u64 key = heap_key(heap, action == BZ_ANNOUNCES ? now : block.address);
    if (action == BZ_ANNOUNCES ? bpf_map_update_elem(&heap_objects, &key, &block, BPF_ANY)
                               : bpf_map_update_elem(&heap_blocks, &key, &block, BPF_ANY)) {
      __sync_fetch_and_add(&counts->unrecorded, 1);
      return 0;
    }
  }
  if (action != BZ_ANNOUNCES) call->action = BZ_WALKS;
  struct bz_env* env = begin_own_sample(BZ_CONTEXT_HEAP, &record);
  if (!env) return 0;
  env->sample.about = BZ_ABOUT_BLOCK;
  env->sample.block = (struct bz_block){now, action == BZ_ANNOUNCES ? block.origin : 0};
  return end_own_sample(regs, BZ_CONTEXT_HEAP, env, block.weight * scale, false);
}

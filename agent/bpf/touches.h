// Samples the first touches of pages, for the event `resident`. It runs at every fault, so nearly
// all must cost only a few loads. A page is chosen by its address, so that whoever touches a
// sampled page anew is seen to.
#pragma once

#include "agent/bpf/kills.h"

// What each sample stands for: a share of its process, and so many pages at least.
#define LEAST_STEP (settings.continuous ? 128ULL : 16ULL)
#define SHARE_BITS (settings.continuous ? 5 : 10)
// The continuous profile leaves smaller processes alone, such as most of a build's.
#define LEAST_BYTES (settings.continuous ? 16 << 20 : 0)
// A process that only frees and touches again gets a stack this often, after a burst. Growth beyond
// its peak always has stacks.
#define INTERVAL (settings.continuous ? 4000000000LL : 250000LL)
#define BURST (settings.continuous ? 96 : 4096)

struct growth {
  __u64 owner;
  __s64 pages;
  __s64 peak;
  __s64 busy_until;
} growths[4096];

// The pages that have stacks in user space.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 8192);
  __type(key, __u64);
  __type(value, __u8);
} watched SEC(".maps");

#ifndef BZ_BASELINE
// It leaves no size on a page of a file, which belongs to the page cache.
static long describe_area(struct task_struct* task, struct vm_area_struct* area, void* found) {
  struct bz_touch* touch = found;
  const struct file* file = BPF_CORE_READ(area, vm_file);
  const __u64 flags = BPF_CORE_READ(area, vm_flags);
  if (!file) {
    touch->area = bz_mix(0, (__u64)BPF_CORE_READ(area, anon_vma));
    touch->area_start = BPF_CORE_READ(area, vm_start);
    touch->area_end = BPF_CORE_READ(area, vm_end);
    touch->moved_by = touch->area_start - BPF_CORE_READ(area, vm_pgoff) * settings.page_size;
    return 0;
  }
  const struct super_block___typed* system = (const void*)BPF_CORE_READ(file, f_inode, i_sb);
  touch->shared = (flags & VM_SHARED) && BPF_CORE_READ(system, s_magic) == TMPFS_MAGIC;
  if (!touch->shared && (flags & (VM_WRITE | VM_SHARED)) != VM_WRITE) touch->size = 0;
  return 0;
}
#endif

BZ_INLINE __u64 step_of(__u64 pages) {
  const __u64 share = pages >> SHARE_BITS;
  return share > LEAST_STEP ? share : LEAST_STEP;
}

BZ_INLINE bool may_take_stack(struct growth* growth, __s64 now) {
  const __s64 earliest = now - BURST * INTERVAL;
  if (growth->busy_until < earliest) growth->busy_until = earliest;
  if (growth->busy_until > now) return false;
  growth->busy_until += INTERVAL;
  return true;
}

// The thread that asked for the collection is blocked until it ends, and its stack is in this
// memory.
BZ_INLINE void stand_in_for_collector(struct bz_env* env) {
  const struct bz_stand_in* in =
      env->process.stand_in ? (const void*)bz_arena_unit(env->process.stand_in) : NULL;
  const __u64 name = *(const __u64*)env->sample.comm;
  if (!in || (name != *(const __u64*)in->threads[0] && name != *(const __u64*)in->threads[1]))
    return;
  const __u64 thread = user_word(user_word(in->operation) + in->caller);
  const __u64 sp = user_word(thread + in->sp), base = user_word(thread + in->stack_base);
  if (sp == 0 || base - sp >= user_word(thread + in->stack_size)) return;
  struct bz_walk* walk = &env->walk;
  walk->regs[BZ_REG_SP] = sp;
  walk->regs[BZ_REG_FP] = user_word(thread + in->fp);
  walk->pc = bz_strip_signature(user_word(thread + in->pc) ?: user_word(sp - 8));
  walk->known = 1U << BZ_REG_SP | 1U << BZ_REG_FP;
  walk->after_call = walk->by_rule = true;
  env->stack_top = base;
  env->sample.touch.stands_in = true;
}

// A huge page shows as a leap in the process's count, once its fault is over.
BZ_INLINE int take_touch(void* ctx, __u32 context, __u64 address) {
  struct task_struct* task = bz_current_task();
  struct mm_struct* mm = BZ_MEMBER(task, mm);
  if (!mm) return 0;
  const __u32 process = BZ_MEMBER(task, tgid);
  const __s64 pages = BZ_RESIDENT_PAGES(BZ_MEMBER, mm, MM_ANONPAGES) +
                      BZ_RESIDENT_PAGES(BZ_MEMBER, mm, MM_SHMEMPAGES);
  __u64 slot = process % 4096;
  barrier_var(slot);
  if (slot >= 4096 || pages < 0) return 0;
  struct growth* growth = &growths[slot];
  const __u64 owner = bz_mix(process, BZ_MEMBER(task, self_exec_id));
  if (growth->owner != owner) {
    if (pages * settings.page_size < LEAST_BYTES) return 0;
    *growth = (struct growth){owner, pages, pages, -BURST * INTERVAL};
  }
  const __u64 leap = pages - growth->pages;
  const __u64 huge = settings.huge_pages;
  const __u64 size = huge != 0 && leap >= huge - huge / 4 && leap <= huge + huge / 4 ? huge : 1;
  if (leap != 0) growth->pages = pages;
  if (pages > growth->peak) {
    growth->busy_until -= 2 * INTERVAL * (__u64)(pages - growth->peak) / step_of(pages);
    growth->peak = pages;
  }

  // Multiples of the golden ratio are spread evenly, for any stride.
  const bool usual = size == 1 && settings.page_size == 4096;  // which spares a division
  const __u64 page = usual ? address / 4096 : address / (size * settings.page_size);
  const __u64 lot = (page + owner) * 0x9e3779b97f4a7c15ULL;
  if (size == 1 && lot > ~0ULL / LEAST_STEP) return 0;
  const __u64 odds = step_of(pages) / size ?: 1;
  const bool was_watched = bpf_map_lookup_elem(&watched, &lot) != NULL;
  bool takes = (lot >> 32) * (__u32)odds < 1ULL << 32;
  struct bz_record record;
  if (!(takes || was_watched) || !bz_select(bpf_get_current_task(), &record, BZ_RECORD_SAMPLE)) {
    return 0;
  }
  struct bz_touch touch = {.address = page * size * settings.page_size,
                           .size = size * settings.page_size,
                           .resident = pages * settings.page_size};
#ifndef BZ_BASELINE
  if (takes) bpf_find_vma(task, address, describe_area, &touch, 0);
#endif
  takes = takes && touch.size != 0 && may_take_stack(growth, record.time);
  struct bz_env* env = takes || was_watched ? begin_own_sample(context, &record) : NULL;
  if (!env) return 0;
  struct bz_sample* sample = &env->sample;
  sample->touch = touch;
  sample->about = BZ_ABOUT_TOUCH;
  if (takes) {
    const __u8 yes = 1;
    bpf_map_update_elem(&watched, &lot, &yes, BPF_ANY);
    const bool known = begin_sample(ctx, env, odds * touch.size, false) && find_process(env, task);
    if (known) stand_in_for_collector(env);
    return end_sample(ctx, context, env, known);
  }
  bpf_map_delete_elem(&watched, &lot);
  sample->weight = sample->kernel_depth = sample->user_depth = 0;
  sample->stop = BZ_STOP_ROOT;
  describe_task(sample, task);
  bz_send_sample(sample, 0, false);
  return bz_release(env, context);
}

SEC("perf_event") int on_perf_event(struct perf_event_context* ctx) {
  return take_touch(ctx, BZ_CONTEXT_PERF_EVENT, ctx->address);
}

// This costs a fraction of perf's event, but comes before the fault. So one that follows a huge
// page is taken to bring another, which user space checks.
SEC("raw_tp/page_fault_user") int before_fault(struct bpf_raw_tracepoint_args* ctx) {
  const __u64 address = ctx->args[0];
  return (__s64)address > 0 ? take_touch(ctx, BZ_CONTEXT_SCHEDULER, address) : 0;
}

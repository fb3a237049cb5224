// Walks machine code in the kernel, from the tables that user space keeps in the arena.
#define BZ_SENDS_SAMPLES 1
#include "agent/bpf/finish.h"
#include "agent/bpf/kernel_name.h"
#include "agent/bpf/stepper.h"
#include "agent/unwind/native_step.h"

#ifndef BZ_NO_KERNEL_TABLES

#include "agent/bpf/mappings.h"
#include "agent/bpf/sealed.h"
#include "agent/unwind/search_step.h"

// From a line of code to a rule. At low rates everything is cold, and a hit here touches one cache
// line where the searches touch about ten.
enum { LINE = 128, STRETCH_BITS = 10, CACHE_BITS = 13 };
struct cached_rule {
  struct bz_rule rule;
  __u16 start;  // of the part of the line that has this rule
  __u16 end;
  __u64 seal;
};
_Static_assert(sizeof(struct cached_rule) == 32, "two to a cache line");
struct cached_rule rule_cache[1 << CACHE_BITS];

BZ_INLINE struct cached_rule* slot_of(const struct bz_env* env, __u64 address) {
  return &rule_cache[bz_slot_in_stretch(env->process.generation, address / LINE, STRETCH_BITS,
                                        CACHE_BITS)];
}

BZ_INLINE __u64 key_of(const struct bz_env* env, __u64 address) {
  return bz_mix(bz_mix(0, env->process.generation), address / LINE);
}

__noinline int step_by_search(__u32 context) {
#ifdef BZ_X86_64
  struct bz_env* env = bz_scratch(context);
  if (env) bz_step_by_search(env, &env->walk, env->mapping.base, env->mapping.directory);
#endif
  return 0;
}

// Leaves the address's rule in `env->rule` and the cache, or stops the walk, or names another
// stepper, or steps without a rule.
__noinline int load_rule(__u32 context, __u64 address) {
  struct bz_env* env = bz_scratch(context);
  if (!env) return 0;
  const struct bz_mapping* mapping = &env->mapping;
  if ((address < mapping->start || address >= mapping->end) && !find_mapping(context, address)) {
    env->walk.stop = BZ_STOP_NEEDS_HOST;
    return 0;
  }
  if (mapping->stepper != BZ_STEPPER_NATIVE && mapping->base != 0) return step_by_search(context);
  if (mapping->stop != BZ_WALKING || mapping->stepper != BZ_STEPPER_NATIVE) {
    env->walk.stop = mapping->stop;
    env->walk.stepper = mapping->stepper;
    return 0;
  }
  const __u64 line = address / LINE * LINE;
  __u64 start = mapping->start > line ? mapping->start : line;
  __u64 end = mapping->end < line + LINE ? mapping->end : line + LINE;
  struct cached_rule entry = {{.kind = BZ_RULE_NONE}};
  if (mapping->directory != 0) {
    const __u64 offset = address - mapping->base;
    const __u32 table = bz_arena_word(mapping->directory + (offset >> BZ_REGION_BITS));
    if (table == 0) {
      env->walk.stop = BZ_STOP_NEEDS_HOST;
      return 0;
    }
    const __u64 region = address - offset % (1 << BZ_REGION_BITS);
    const struct bz_row_span row = bz_find_rule(table, address - region, &entry.rule);
    if (region + row.start > start) start = region + row.start;
    if (region + row.end < end) end = region + row.end;
  }
  entry.start = start - line;
  entry.end = end - line;
  env->rule = entry.rule;
  BZ_REMEMBER(&entry, slot_of(env, address), key_of(env, address));
  return 1;
}

static __always_inline bool bz_locate(struct bz_env* env, struct bz_walk* walk, __u64 address,
                                      struct bz_rule* rule) {
  struct cached_rule entry;
  if (BZ_RECALL(&entry, slot_of(env, address), key_of(env, address)) &&
      address % LINE >= entry.start && address % LINE < entry.end) {
    env->rule = entry.rule;
  } else if (!load_rule(env->context, address)) {
    return false;
  }
  *rule = env->rule;
  return true;
}

#else

static __always_inline bool bz_locate(struct bz_env* env, struct bz_walk* walk, __u64 address,
                                      struct bz_rule* rule) {
  walk->stop = BZ_STOP_NEEDS_HOST;
  return false;
}

#endif

#ifdef BZ_BASELINE
BZ_DEFINE_STEPPER(bz_native_step)
#else
// Linux 6.18 verifies bpf_loop's body several times over, which delayed a capture by half a second.
// A global function is verified once.
__noinline int step_native(__u32 context) {
  struct bz_env* env = bz_scratch(context);
  if (env) bz_native_step(env, &env->walk);
  return 0;
}
BZ_INLINE void step_apart(struct bz_env* env, struct bz_walk* walk) { step_native(env->context); }
BZ_DEFINE_STEPPER(step_apart)
#endif

SEC("perf_event") int finish_perf_event(void* ctx) { return bz_finish(BZ_CONTEXT_PERF_EVENT); }
SEC("tracepoint") int finish_tracepoint(void* ctx) { return bz_finish(BZ_CONTEXT_TRACEPOINT); }
SEC("kprobe") int finish_probe(void* ctx) { return bz_finish(BZ_CONTEXT_PROBE); }
SEC("raw_tp") int finish_scheduler(void* ctx) { return bz_finish(BZ_CONTEXT_SCHEDULER); }
SEC("kprobe") int finish_heap(void* ctx) { return bz_finish(BZ_CONTEXT_HEAP); }

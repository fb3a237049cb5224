// Takes an Erlang process's frames in the kernel.
#include "agent/bpf/novelty.h"
#include "agent/bpf/runtime.h"
#include "agent/bpf/sealed.h"
#include "agent/runtimes/beam/step.h"

BZ_DEFINE_RUNTIME(bz_beam, vm)

// The names of an older process's code can wait for the host's next round.
#define YOUNG_NANOSECONDS 10000000000ULL

// One table has what is found for a page of code, a call of C and a thread. The keys of the first
// two have the epoch, so an entry lapses before its code can be freed.
enum { STRETCH_BITS = 12, TABLE_BITS = 13, CODE_BITS = 10 };
enum subject { MODULE, CALL, THREAD };
struct cached {
  union {
    struct bz_beam_module module;
    struct bz_beam_scheduler scheduler;
    __u64 kept;
  };
  __u64 seal;
};
struct cached cache[1 << TABLE_BITS];

BZ_INLINE __u64 key_of(const struct bz_beam* beam, enum subject subject, __u64 address) {
  return bz_mix(bz_mix(beam->key, subject == THREAD ? 0 : beam->epoch), address * 4 + subject);
}

BZ_INLINE struct cached* slot_of(const struct bz_beam* beam, __u64 key) {
  return &cache[bz_slot_in_stretch(beam->key, key, STRETCH_BITS, TABLE_BITS)];
}

BZ_INLINE bool holds(const struct bz_beam_module* module, __u64 address) {
  return address - module->start < module->size;
}

BZ_ALWAYS_APART(int, recall_module, bz_beam, beam, (__u64 address), (address)) {
  if (!env || !beam) return false;
  if (beam->is_young) bz_wake_if_new(env, address / 64);
  if (holds(&beam->module, address)) return true;
  const __u64 key = key_of(beam, MODULE, address >> CODE_BITS);
  struct cached* slot = slot_of(beam, key);
  struct cached entry;
  if (BZ_RECALL(&entry, slot, key) && holds(&entry.module, address)) {
    beam->module = entry.module;
    return true;
  }
  if (!bz_beam_find_module(env, beam, address)) return false;
  bz_wake_if_new(env, address >> CODE_BITS ^ (__u64)beam->module.stamp << 32);
  entry.module = beam->module;
  if (entry.module.stamp != 0) BZ_REMEMBER(&entry, slot, key);
  return true;
}

BZ_ALWAYS_APART(int, recall_kept, bz_beam, beam, (__u64 pc), (pc)) {
  if (!env || !beam) return BZ_BEAM_LOST;
  const __u64 key = key_of(beam, CALL, pc);
  struct cached* slot = slot_of(beam, key);
  struct cached entry;
  if (BZ_RECALL(&entry, slot, key)) return entry.kept;
  entry.kept = bz_beam_find_kept(env, beam, pc);
  if (entry.kept != BZ_BEAM_LOST) BZ_REMEMBER(&entry, slot, key);
  return entry.kept;
}

static __always_inline bool bz_beam_module_at(struct bz_env* env, struct bz_beam* beam,
                                              __u64 address) {
  return recall_module(env, beam, address);
}

static __always_inline __u32 bz_beam_kept_at(struct bz_env* env, struct bz_beam* beam, __u64 pc) {
  return recall_kept(env, beam, pc);
}

BZ_INLINE bool begin(struct bz_env* env, struct bz_beam* beam) {
  if (beam->vm.ranges == 0) return false;
  const struct bz_identity* process = &env->sample.identity;
  beam->key = bz_mix(bz_mix(process->start_time, process->exec_id), env->sample.record.pid);
  beam->is_young = env->sample.record.time - process->start_time < YOUNG_NANOSECONDS;
  beam->module.size = 0;
  beam->scanning = false;
  if (!bz_read_memory(env, beam->vm.epoch, &beam->epoch, sizeof beam->epoch)) return false;

  const __u64 key = key_of(beam, THREAD, env->thread_pointer);
  struct cached* slot = slot_of(beam, key);
  struct cached entry;
  if (BZ_RECALL(&entry, slot, key)) {
    beam->scheduler = entry.scheduler;
  } else {
    bz_beam_find_scheduler(env, beam, env->thread_pointer);
    entry.scheduler = beam->scheduler;
    BZ_REMEMBER(&entry, slot, key);
  }
  return true;
}

// Whether the native stepper could hand compiled code back to this one. The host would be too late
// for a stack that is not the thread's own.
BZ_INLINE bool gets_another_turn(const struct bz_env* env) {
#ifdef BZ_ONE_KIND_OF_CALL
  return false;
#else
  return env->process.mapping_count != 0;
#endif
}

BZ_ALWAYS_APART(int, advance, bz_beam, beam, (__u32 on_heap), (on_heap)) {
  if (!env || !beam) return 0;
  if (beam->scanning) {
    bz_beam_scan(env, beam, &env->walk);
  } else if (!on_heap) {
    bz_beam_enter(env, beam, &env->walk);
  } else if (beam->scheduler.is_dirty) {
    bz_beam_enter_dirty(env, beam, &env->walk);
  } else if (!gets_another_turn(env) && (bz_beam_is_fragment(&beam->vm, env->walk.pc) ||
                                         bz_beam_module_at(env, beam, env->walk.pc))) {
    env->running = env->walk.stepper %= BZ_STEPPERS;
    return 0;
  }
  if (on_heap && !beam->scanning) bz_leave_heap(env->context);
  return 0;
}

BZ_INLINE void step(struct bz_env* env, struct bz_beam* beam, struct bz_walk* walk) {
  advance(env, beam, walk->stepper & BZ_ON_HEAP);
}

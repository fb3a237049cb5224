// Takes a thread's Ruby frames from the heap. The native stepper steps over YJIT's.
#include "agent/bpf/novelty.h"
#include "agent/bpf/runtime.h"
#include "agent/bpf/sealed.h"
#include "agent/runtimes/ruby/step.h"

BZ_DEFINE_RUNTIME(bz_rb, ruby)

// The stamps of old objects, each below the upper half of its key. A key has the count of full
// collections, so an entry lapses before its objects can be freed or moved.
enum { STRETCH_BITS = 12, STAMP_BITS = 14 };
__u64 stamps[1 << STAMP_BITS];

BZ_INLINE __u64 key_of(const struct bz_rb* rb, __u64 entry) {
  return bz_mix(bz_mix(rb->generation, entry), rb->control.code);
}

BZ_INLINE __u64* slot_of(const struct bz_env* env, __u64 key) {
  return &stamps[bz_slot_in_stretch(env->sample.record.pid, key, STRETCH_BITS, STAMP_BITS)];
}

static __always_inline __u32 bz_rb_recall(struct bz_env* env, struct bz_rb* rb, __u64 entry) {
  const __u64 key = key_of(rb, entry);
  const __u64 word = *(volatile __u64*)slot_of(env, key);
  return rb->generation != 0 && (word ^ key) >> 32 == 0 ? word : 0;
}

static __always_inline void bz_rb_remember(struct bz_env* env, struct bz_rb* rb, __u64 entry,
                                           __u32 stamp) {
  const __u64 key = key_of(rb, entry);
  if (rb->may_remember) *slot_of(env, key) = key >> 32 << 32 | stamp;
}

// Sets `rb->generation` and `rb->may_remember`. True if the context in hand, which is at `address`,
// is collecting garbage.
BZ_ALWAYS_APART(int, read_collector, bz_rb, rb, (__u64 address), (address)) {
  enum { THREAD_RACTOR = 24, THREAD_VM = 32, VM_RACTORS = 24 };
  enum { MINOR = 0, FULL = 1, ALL = 7 };     // among the counts
  enum { MARKING = 1, DURING_GC = 1 << 5 };  // the first is also set while it compacts
  if (!env || !rb) return false;
  rb->generation = rb->may_remember = 0;
  if (rb->ruby.collector.in_vm == 0) return false;
  const __u64 vm = bz_read_word(env, rb->context.thread + THREAD_VM);
  const __u64 collector = bz_read_word(env, vm + rb->ruby.collector.in_vm);
  __u64 words[8] = {};
  bz_read_memory(env, collector + rb->ruby.collector.count - 8 * ALL, words, sizeof words);
  // The counts go first. What is in use while a collection is still marking may not outlive it.
  const __u64 flags = bz_read_word(env, collector + rb->ruby.collector.flags);
  if (rb->ruby.collector.count != 0 && words[ALL] != 0 &&
      words[MINOR] + words[FULL] == words[ALL]) {
    const struct bz_identity* process = &env->sample.identity;
    rb->generation = bz_mix(bz_mix(process->start_time, env->sample.record.pid),
                            process->exec_id << 32 | (__u32)words[FULL]) |
                     1;
    rb->may_remember = (flags & (MARKING | DURING_GC)) == 0;
  }
  // The thread that collects is the one that last took the lock, unless there are several Ractors.
  if (!(flags & DURING_GC) || (__u32)bz_read_word(env, vm + VM_RACTORS) != 1) return false;
  // Its place varies a little with the C library's locks, and no member nearby is a context.
  const __u64 ractor = bz_read_word(env, rb->context.thread + THREAD_RACTOR);
  bz_read_memory(env, ractor + rb->ruby.ractor_running, words, sizeof words);
  for (int i = 0; i < 8; ++i) {
    if (words[i] == address) return true;
  }
  return false;
}

BZ_INLINE bool begin(struct bz_env* env, struct bz_rb* rb) {
  const __u64 context = bz_rb_find_context(env, rb, env->thread_pointer);
  if (context == 0) return false;
  __builtin_memset(rb->introduced, 0, sizeof rb->introduced);
  bz_push_extra(env, BZ_HEAP_ENTRY, rb->context.tag, read_collector(env, rb, context));
  return true;
}

// Whether the code in hand is new to this stack. A recursion through blocks soon fills one.
BZ_INLINE bool introduce(struct bz_rb* rb) {
  const __u64 code = bz_mix(bz_mix(0, rb->address), rb->second & ~(__u64)BZ_RB_OF_CALL);
  __u64* last = rb->introduced;
  if (code == last[0] || code == last[1] || code == last[2] || code == last[3]) return false;
  for (int i = 3; i > 0; --i) last[i] = last[i - 1];
  last[0] = code;
  return true;
}

// Pushes one frame and moves to its caller. False if it is torn.
BZ_APART int take_frame(struct bz_env* env, struct bz_rb* rb) {
  if (!env || !rb || !bz_rb_read_frame(env, rb)) return false;
  if (rb->address == 0) return true;
  if (rb->recalled == 0) bz_wake_if_new(env, rb->address + (rb->second >> 32));
  bz_push_heap(env, BZ_HEAP_CODE, rb->address, rb->second);
  if (rb->within != 0 && introduce(rb))
    bz_push_extra(env, (enum bz_heap_tag)BZ_RB_WITHIN, rb->within, 0);
  return true;
}

BZ_INLINE void step(struct bz_env* env, struct bz_rb* rb, struct bz_walk* walk) {
  enum bz_heap_tag end = BZ_HEAP_TORN;
  if (rb->frame >= rb->end) {
    end = BZ_HEAP_END;
  } else if (!bz_has_room_on_heap(walk) ||
             rb->frame - rb->context.frame >= (__u64)BZ_MAX_FRAMES * rb->ruby.frame_bytes) {
    end = BZ_HEAP_CUT;
  } else if (take_frame(env, rb)) {
    return;
  }
  bz_end_heap_frames(env, end, rb->ruby.version, 0);
}

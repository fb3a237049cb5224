// Takes a thread's Ruby frames from the heap. The native stepper steps over YJIT's.
#include "agent/bpf/novelty.h"
#include "agent/bpf/runtime.h"
#include "agent/runtimes/ruby/step.h"

BZ_DEFINE_RUNTIME(bz_rb, ruby)

BZ_INLINE bool begin(struct bz_env* env, struct bz_rb* rb) {
  const __u64 context = bz_rb_find_context(env, rb, env->thread_pointer);
  if (context == 0) return false;
  bz_push_extra(env, BZ_HEAP_ENTRY, rb->context.tag, bz_rb_is_collecting(env, rb, context));
  return true;
}

// Pushes one frame and moves to its caller. False if it is torn.
BZ_APART int take_frame(struct bz_env* env, struct bz_rb* rb) {
  if (!env || !rb || !bz_rb_read_frame(env, rb)) return false;
  if (rb->address == 0) return true;
  bz_wake_if_new(env, rb->address + (rb->second >> 32));
  bz_push_heap(env, BZ_HEAP_CODE, rb->address, rb->second);
  if (rb->within != 0) bz_push_extra(env, (enum bz_heap_tag)BZ_RB_WITHIN, rb->within, 0);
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

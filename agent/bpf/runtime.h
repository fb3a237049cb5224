// How a runtime's stepper becomes programs, and how it pushes frames from the heap.
#pragma once

#include "agent/bpf/stepper.h"
#include "agent/unwind/heap_frames.h"

// The running stepper's place among its process's, or BZ_MAX_RUNTIMES.
__noinline __u32 bz_runtime_slot(__u32 context) {
  const struct bz_env* env = bz_scratch(context);
  for (__u32 slot = 0; env && slot < BZ_MAX_RUNTIMES; ++slot) {
    if ((env->process.steppers[slot] ^ env->running) % BZ_STEPPERS == 0) return slot;
  }
  return BZ_MAX_RUNTIMES;
}

// Where the running stepper's settings are in the arena, or 0.
BZ_INLINE __u32 bz_settings_position(const struct bz_env* env) {
  const __u32 slot = bz_runtime_slot(env->context);
  return slot < BZ_MAX_RUNTIMES ? env->process.runtime_settings + slot * BZ_UNIT_WORDS : 0;
}

// Hands over to the next runtime with frames on the heap, or else to the walk of the stack.
__noinline int bz_leave_heap(__u32 context) {
  struct bz_env* env = bz_scratch(context);
  if (env) env->walk.stepper = bz_stepper_from(env, bz_runtime_slot(context) + 1);
  return 0;
}

// Declares a stepper whose state is a `struct tag`, which lasts from one sample to the next. The
// file goes on to define:
//
//   begin(env, state)       called once in a sample, when `state->member` has been filled with the
//                           process's RuntimeLayout::settings. False leaves the frames to the host
//   step(env, state, walk)  as in step.h. While `walk->stepper` has BZ_ON_HEAP, it takes a frame
//                           from the heap, or calls bz_end_heap_frames
#define BZ_DEFINE_RUNTIME(tag, member)                                                           \
  struct bz_runtime_state {                                                                      \
    struct tag own;                                                                              \
    __u64 sample; /* the time of the last that began */                                          \
  };                                                                                             \
  struct {                                                                                       \
    __uint(max_entries, BZ_SCRATCH_SPACES);                                                      \
    __uint(key_size, 4);                                                                         \
    __uint(value_size, sizeof(struct bz_runtime_state));                                         \
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);                                                     \
  } runtime_state SEC(".maps");                                                                  \
  static __always_inline void* bz_stepper_state(__u32 context) {                                 \
    return bpf_map_lookup_elem(&runtime_state, &context);                                        \
  }                                                                                              \
  BZ_INLINE bool begin(struct bz_env* env, struct tag* state);                                   \
  BZ_INLINE void step(struct bz_env* env, struct tag* state, struct bz_walk* walk);              \
  __noinline int bz_begin_runtime(__u32 context) {                                               \
    struct bz_env* env = bz_scratch(context);                                                    \
    struct bz_runtime_state* state = bz_stepper_state(context);                                  \
    if (!env || !state) return false;                                                            \
    const __u32 position = bz_settings_position(env);                                            \
    const void* unit = position != 0 ? bz_arena_unit(position) : NULL;                           \
    if (!unit) return false;                                                                     \
    bpf_probe_read_kernel(&state->own.member, sizeof state->own.member, unit);                   \
    if (!begin(env, &state->own)) return false;                                                  \
    state->sample = env->sample.record.time;                                                     \
    return true;                                                                                 \
  }                                                                                              \
  BZ_INLINE void bz_step_runtime(struct bz_env* env, struct bz_walk* walk) {                     \
    struct bz_runtime_state* state = bz_stepper_state(env->context);                             \
    if (state && (state->sample == env->sample.record.time || bz_begin_runtime(env->context))) { \
      step(env, &state->own, walk);                                                              \
    } else if (walk->stepper & BZ_ON_HEAP) {                                                     \
      bz_leave_heap(env->context);                                                               \
    } else {                                                                                     \
      walk->stop = BZ_STOP_NEEDS_HOST;                                                           \
    }                                                                                            \
  }                                                                                              \
  BZ_DEFINE_STEPPER(bz_step_runtime)

BZ_INLINE void bz_push_heap(struct bz_env* env, enum bz_heap_tag tag, __u64 address, __u64 second) {
  bz_push(env, &env->walk, env->walk.stepper, bz_tagged(tag, address), second);
}

// The innermost native frames matter more than the outermost from the heap.
BZ_INLINE bool bz_has_room_on_heap(const struct bz_walk* walk) {
  return walk->depth + 3 <= walk->max_depth - walk->max_depth / 8;
}

BZ_INLINE void bz_end_heap_frames(struct bz_env* env, enum bz_heap_tag end, __u64 own,
                                  __u64 may_have_more) {
  bz_push_heap(env, end, own, may_have_more);
  bz_leave_heap(env->context);
}

// Texts take none of the depth that the user has asked for, while there is other room.
BZ_INLINE void bz_push_extra(struct bz_env* env, enum bz_heap_tag tag, __u64 first, __u64 second) {
  if (env->walk.max_depth < BZ_MAX_FRAMES) ++env->walk.max_depth;
  bz_push_heap(env, tag, first, second);
}

__noinline int bz_push_piece(__u32 context, __u64 address, __u64 size) {
  struct bz_env* env = bz_scratch(context);
  __u64 words[2] = {};
  if (size > BZ_HEAP_PIECE_BYTES) size = BZ_HEAP_PIECE_BYTES;
  barrier_var(size);
  if (!env || !bz_read_memory(env, address, words, size & 15)) return false;
  bz_push_extra(env, BZ_HEAP_PIECE, words[1], words[0]);
  return true;
}

// Sends `length` characters of `width` bytes with the frame that was last pushed. With a width of
// 0 they are bytes, which should be UTF-8.
__noinline int bz_push_text(__u32 context, __u64 address, __u64 length, __u64 width, __u64 own) {
  struct bz_env* env = bz_scratch(context);
  const __u64 size = width != 0 ? length * width : length;
  if (!env || env->walk.depth >= BZ_MAX_FRAMES / 2 ||
      size > BZ_HEAP_MAX_PIECES * BZ_HEAP_PIECE_BYTES)
    return false;
  bz_push_extra(env, BZ_HEAP_TEXT, width << 16 | size, own);
  for (__u64 i = 0; i < BZ_HEAP_MAX_PIECES && i * BZ_HEAP_PIECE_BYTES < size; ++i) {
    const __u64 done = i * BZ_HEAP_PIECE_BYTES;
    if (!bz_push_piece(context, address + done, size - done)) return false;
  }
  return true;
}

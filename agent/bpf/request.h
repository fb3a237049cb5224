// Adds to a sample of the current task what that publishes of its request.
#pragma once

#include "agent/bpf/maps.h"
#include "agent/bpf/request_reader.h"

// The walk is over, so its window is free.
BZ_INLINE struct bz_request_reader* bz_request_reader_of(struct bz_env* env) {
  _Static_assert(sizeof(struct bz_request_reader) <= BZ_WINDOW, "it fits");
  return (void*)env->window;
}

BZ_INLINE __u8* bz_request_copy(struct bz_env* env) {
  const __u64 last = sizeof env->words - BZ_MAX_REQUEST_BYTES;
  return (__u8*)env->words + bz_at_most(bz_request_reader_of(env)->start, last);
}

BZ_INLINE bool bz_take_label(__u32 context) {
  struct bz_env* env = bz_scratch(context);
  return !env || bz_copy_label(env, bz_request_reader_of(env), bz_request_copy(env));
}

BZ_DEFINE_LOOP(bz_take_labels, BZ_MAX_LABEL_TURNS, bz_take_label)

// Puts it `start` bytes into `env->words`, and gives its size.
__noinline __u32 bz_take_request(__u32 context, __u32 start) {
  struct bz_env* env = bz_scratch(context);
  if (!env) return 0;
  struct bz_request_reader* reader = bz_request_reader_of(env);
  const struct bz_publisher* publisher = &env->process.publisher;
  const struct bz_request_thread thread = {env->thread_pointer, env->go_register, env->inner_tid};
  reader->start = start;
  if (bz_begin_request(env, reader, publisher, &thread, bz_request_copy(env)))
    bz_take_labels(context);
  return bz_end_request(reader, publisher, bz_request_copy(env));
}

// Copies what a thread publishes of the request that it works on. C, for BPF and the host.
//
// The thread must be standing still. It alone changes what is read here, so the copy is then whole.
// Any other content only makes a copy that is empty or meaningless, in bounded time.
#pragma once

#include "agent/bpf/shared.h"
#include "agent/unwind/thread_local.h"

// A copy starts with its enum bz_request_form, and a byte that is 1 if something was left out.
// OpenTelemetry's record follows as it is. Go's labels follow as texts, a key and then its value.
enum { BZ_REQUEST_FORM_AT, BZ_REQUEST_CUT_AT, BZ_REQUEST_START };

// The record of OTEP 4947, without its attributes.
enum { BZ_RECORD_VALID_AT = 24, BZ_RECORD_SIZE_AT = 26, BZ_RECORD_BYTES = 28 };

// A text is its size in two bytes, and then its bytes. With BZ_TEXT_ABSENT in the size, its address
// follows in their place: a constant that a program has never looked at may not be paged in.
enum { BZ_TEXT_ABSENT = 0x8000, BZ_MAX_TEXT = 257 };  // a byte more than an attribute holds

// The layouts of g, m and hmap in Go's runtime, in bytes or else in words.
enum {
  BZ_GO_M_AT = 48,
  BZ_GO_CURRENT_FROM_ID = 120,  // from m.procid to m.curg
  BZ_GO_REGISTER = 28,          // holds g, on arm64
  BZ_BUCKET_SLOTS = 8,
  BZ_BUCKET_KEY_WORD = 1,
  BZ_BUCKET_VALUE_WORD = 17,
  BZ_BUCKET_OVERFLOW_WORD = 33,
  BZ_BUCKET_BYTES = 272,
  BZ_LEAST_LIVE_HASH = 5,
};

enum { BZ_MAX_LABELS = 24, BZ_MAX_LABEL_TURNS = 8 * BZ_BUCKET_SLOTS };

struct bz_request_reader {
  __u64 words[4 * BZ_MAX_LABELS];  // a slice's labels, or one bucket of a map
  __u64 next_bucket;
  __u32 buckets_left;
  __u32 index;
  __u32 count;
  __u32 size;  // of the copy so far
  __u32 start;
  __u8 is_map;
  __u8 whole;
};

BZ_INLINE __u64 bz_at_most(__u64 size, __u64 most) {
#ifdef __bpf__
  barrier_var(size);  // or the verifier may lose the bound
#endif
  return size < most ? size : most;
}

BZ_INLINE void bz_copy_record(struct bz_env* env, struct bz_request_reader* reader, __u64 address,
                              __u8* copy) {
  __u8* record = copy + BZ_REQUEST_START;
  if (!bz_read_memory(env, address, record, BZ_RECORD_BYTES) || record[BZ_RECORD_VALID_AT] != 1)
    return;
  const __u64 size = record[BZ_RECORD_SIZE_AT] | record[BZ_RECORD_SIZE_AT + 1] << 8;
  const __u64 head = (__u64)BZ_REQUEST_START + BZ_RECORD_BYTES;
  const __u64 room = BZ_MAX_REQUEST_BYTES - head;
  // A key's last value counts, so a part of the attributes would mislead.
  reader->whole = size == 0 || (size <= room &&
                                bz_read_memory(env, address + BZ_RECORD_BYTES,
                                               record + BZ_RECORD_BYTES, bz_at_most(size, room)));
  reader->size = head + (reader->whole ? size : 0);
}

// False if there is no room.
BZ_INLINE bool bz_copy_text(struct bz_env* env, struct bz_request_reader* reader, __u64 address,
                            __u64 length, __u8* copy) {
  const __u64 last = BZ_MAX_REQUEST_BYTES - 2 - BZ_MAX_TEXT;
  if (reader->size > last) return false;
  __u8* text = copy + bz_at_most(reader->size, last);
  const __u64 size = bz_at_most(length, BZ_MAX_TEXT);
  const bool absent = !bz_read_memory(env, address, text + 2, size) && length != 0;
  if (absent) __builtin_memcpy(text + 2, &address, sizeof address);
  text[0] = size;
  text[1] = (size | (absent ? BZ_TEXT_ABSENT : 0)) >> 8;
  reader->size += 2 + (absent ? sizeof address : size);
  return true;
}

// False at the end of the labels.
BZ_INLINE bool bz_load_bucket(struct bz_env* env, struct bz_request_reader* reader) {
  __u64 bucket = reader->is_map ? reader->words[BZ_BUCKET_OVERFLOW_WORD] : 0;
  if (bucket == 0 && reader->buckets_left > 0) {
    --reader->buckets_left;
    bucket = reader->next_bucket;
    reader->next_bucket += BZ_BUCKET_BYTES;
  }
  reader->index = 0;
  return bucket != 0 && bz_read_memory(env, bucket, reader->words, BZ_BUCKET_BYTES);
}

// Takes one label, or passes an empty slot. True at the end. Call it BZ_MAX_LABEL_TURNS times at
// most.
BZ_INLINE bool bz_copy_label(struct bz_env* env, struct bz_request_reader* reader, __u8* copy) {
  if (reader->index >= reader->count && !bz_load_bucket(env, reader)) return true;
  const __u64 index = bz_at_most(reader->index++, BZ_MAX_LABELS - 1);
  const __u64* key = &reader->words[4 * index];
  const __u64* value = key + 2;
  if (reader->is_map) {
    if ((__u8)(reader->words[0] >> index % BZ_BUCKET_SLOTS * 8) < BZ_LEAST_LIVE_HASH) return false;
    key = &reader->words[BZ_BUCKET_KEY_WORD + 2 * index];
    value = &reader->words[BZ_BUCKET_VALUE_WORD + 2 * index];
  }
  if (bz_copy_text(env, reader, key[0], key[1], copy) &&
      bz_copy_text(env, reader, value[0], value[1], copy))
    return false;
  reader->whole = false;
  return true;
}

// Starts on a goroutine's labels. True if bz_copy_label has work to do.
BZ_INLINE bool bz_begin_labels(struct bz_env* env, struct bz_request_reader* reader,
                               const struct bz_publisher* publisher, __u64 goroutine) {
  __u64 labels = goroutine != 0 ? bz_read_word(env, goroutine + publisher->labels_at) : 0;
  reader->is_map = publisher->form == BZ_REQUEST_GO_MAP;
  if (labels != 0 && reader->is_map) labels = bz_read_word(env, labels);
  __u64* words = reader->words;
  if (labels == 0 || !bz_read_memory(env, labels, words, reader->is_map ? 32 : 16)) return false;
  const __u64 count = words[!reader->is_map];
  if (count == 0) return false;
  reader->size = BZ_REQUEST_START;
  reader->whole = count <= BZ_MAX_LABELS;
  if (reader->is_map) {
    const __u8 bucket_bits = words[1] >> 8;
    reader->whole &= words[3] == 0;  // or else it is growing, and some are in the old buckets
    reader->next_bucket = words[2];
    reader->buckets_left = 1U << bucket_bits % 32;
    reader->index = reader->count = BZ_BUCKET_SLOTS;
    words[BZ_BUCKET_OVERFLOW_WORD] = 0;
    return true;
  }
  const __u64 taken = bz_at_most(count, BZ_MAX_LABELS);
  reader->index = reader->buckets_left = 0;
  reader->count = taken;
  return bz_read_memory(env, words[0], words, 32 * taken);
}

// A thread as it was sampled. The last two are for Go on arm64.
struct bz_request_thread {
  __u64 thread_pointer;
  __u64 go_register;
  __u64 inner_tid;  // in its own PID namespace
};

// The goroutine that a thread runs, also while that is in C, in a system call or in a signal's
// handler. 0 if there is none.
BZ_INLINE __u64 bz_find_goroutine(struct bz_env* env, const struct bz_publisher* publisher,
                                  const struct bz_request_thread* thread) {
  __u64 g = publisher->offset != 0 && thread->thread_pointer != 0
                ? bz_read_word(env, thread->thread_pointer + publisher->offset)
                : 0;
#ifdef BZ_ARM64
  // Only a program with C in it keeps g in thread-local storage. The register may hold anything in
  // C, and a thread that C has started even has its parent's g there.
  if (g == 0) g = thread->go_register;
#endif
  const __u64 m = g != 0 ? bz_read_word(env, g + BZ_GO_M_AT) : 0;
  if (m == 0) return 0;
#ifdef BZ_ARM64
  if (bz_read_word(env, m + publisher->thread_id_at) != thread->inner_tid) return 0;
#endif
  return bz_read_word(env, m + publisher->thread_id_at + BZ_GO_CURRENT_FROM_ID);
}

// `copy` has room for BZ_MAX_REQUEST_BYTES. True if bz_copy_label has work to do.
BZ_INLINE bool bz_begin_request(struct bz_env* env, struct bz_request_reader* reader,
                                const struct bz_publisher* publisher,
                                const struct bz_request_thread* thread, __u8* copy) {
  reader->size = 0;
  if (publisher->form != BZ_REQUEST_RECORD)
    return bz_begin_labels(env, reader, publisher, bz_find_goroutine(env, publisher, thread));
  const struct bz_thread_local variable = {publisher->offset, publisher->module, publisher->musl};
  const __u64 place = bz_thread_local_address(env, thread->thread_pointer, &variable);
  const __u64 record = place != 0 ? bz_read_word(env, place) : 0;
  if (record != 0) bz_copy_record(env, reader, record, copy);
  return false;
}

// Gives the size of the copy, which is 0 if the thread publishes nothing.
BZ_INLINE __u32 bz_end_request(const struct bz_request_reader* reader,
                               const struct bz_publisher* publisher, __u8* copy) {
  if (reader->size == 0) return 0;
  copy[BZ_REQUEST_FORM_AT] = publisher->form;
  copy[BZ_REQUEST_CUT_AT] = !reader->whole;
  return reader->size;
}

// C, for BPF and the host.
#pragma once

#include "agent/unwind/step.h"

// Adds the first and last 63 bytes of a text in the process to `hash`. 0 only if it cannot be read.
BZ_INLINE __u64 bz_hash_text(struct bz_env* env, __u64 hash, __u64 data, __u64 size) {
  const __u32 part = size < 63 ? size & 63 : 63;
  __u64 words[8] = {};
  if (!bz_read_memory(env, data, words, part)) return 0;
  for (int i = 0; i < 8; ++i) hash = bz_mix(hash, words[i]);
  if (size == part) return hash | 1;
  if (!bz_read_memory(env, data + size - 63, words, 63)) return 0;
  for (int i = 0; i < 8; ++i) hash = bz_mix(hash, words[i]);
  return hash | 1;
}

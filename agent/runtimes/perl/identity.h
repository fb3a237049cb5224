// Finds the texts that name a frame, its stamp and its line. C, for BPF and the host.
#pragma once

#include "agent/runtimes/perl/step.h"
#include "agent/unwind/hash_text.h"

// The length of a C string, up to BZ_PL_MEASURED - 1. 0 if it cannot be read.
static inline __u64 bz_pl_measure(struct bz_env* env, struct bz_pl* pl, __u64 text);

// A cache of `pl->identity`. To read one takes fifteen reads, each of a cold page.
static inline bool bz_pl_recall(struct bz_env* env, struct bz_pl* pl, __u64 key);
static inline void bz_pl_remember(struct bz_env* env, struct bz_pl* pl, __u64 key);

enum { BZ_PL_GLOB_NAME = 32, BZ_PL_HASH_LAST_BUCKET = 24, BZ_PL_HASH_BYTES = 32 };

// Takes a HEK as this text. False if it cannot be read.
BZ_INLINE bool bz_pl_take_key(struct bz_env* env, __u64 key, struct bz_pl_text* text) {
  *text = (struct bz_pl_text){key + 8, bz_read_word(env, key) >> 32};
  return text->length != 0;
}

// The HEK of a package's name; 0 if it has none.
BZ_ALWAYS_APART(__u64, bz_pl_package_name, bz_pl, pl, (__u64 package), (package)) {
  struct bz_pl_value hash = {};
  if (!env || !pl || !bz_read_memory(env, package, &hash, sizeof hash) ||
      !(hash.flags & BZ_PL_HAS_NAME))
    return 0;
  __u64 more = hash.body + BZ_PL_HASH_BYTES;
  if (pl->settings.name_follows_buckets)
    more = hash.data + 8 * (bz_read_word(env, hash.body + BZ_PL_HASH_LAST_BUCKET) + 1);
  __u64 words[4] = {};  // of xpvhv_aux, which end in the count of names
  bz_read_memory(env, more, words, sizeof words);
  return words[3] >> 32 != 0 ? bz_read_word(env, words[0]) : words[0];
}

// A statement's `file` as a C string. A glob's name starts with "_<".
BZ_ALWAYS_APART(__u64, bz_pl_file_of, bz_pl, pl, (__u64 file), (file)) {
  if (!env || !pl || pl->settings.has_threads) return file;
  const __u64 key = bz_read_word(env, bz_read_word(env, file) + BZ_PL_GLOB_NAME);
  return key != 0 ? key + 8 + 2 : 0;
}

BZ_ALWAYS_APART(__u64, bz_pl_hash, bz_pl, pl, (__u64 text, __u64 length), (text, length)) {
  if (!env || !pl) return 0;
  return length != 0 ? bz_hash_text(env, length, text, length) : 1;
}

// Whether a statement's `file` is that of the code in hand.
BZ_ALWAYS_APART(int, bz_pl_is_in_file, bz_pl, pl, (__u64 file), (file)) {
  if (!env || !pl) return false;
  const __u64 text = bz_pl_file_of(env, pl, file);
  return text == pl->texts[BZ_PL_FILE_TEXT].address ||
         bz_pl_hash(env, pl, text, bz_pl_measure(env, pl, text)) == pl->file_hash;
}

BZ_INLINE bool bz_pl_read_sub(struct bz_env* env, struct bz_pl* pl, __u64 address) {
  struct bz_pl_value value = {};
  return bz_read_memory(env, address, &value, sizeof value) &&
         ((__u8)value.flags == BZ_PL_CODE || (__u8)value.flags == BZ_PL_FORMAT) &&
         bz_read_memory(env, value.body + BZ_PL_SUB_OFFSET, &pl->sub, sizeof pl->sub);
}

BZ_INLINE bool bz_pl_name_sub(struct bz_env* env, struct bz_pl* pl) {
  __u64 name = pl->sub.glob, package = pl->sub.flags & BZ_PL_LEXICAL ? 0 : pl->sub.package;
  if (!(pl->sub.flags & BZ_PL_NAMED)) {
    const __u64 glob = bz_read_word(env, pl->sub.glob);
    name = bz_read_word(env, glob + BZ_PL_GLOB_NAME);
    package = bz_read_word(env, glob + pl->settings.glob_package);
  }
  bz_pl_take_key(env, bz_pl_package_name(env, pl, package), &pl->texts[BZ_PL_PACKAGE_TEXT]);
  return bz_pl_take_key(env, name, &pl->texts[BZ_PL_NAME_TEXT]);
}

// Finds the texts and the first line of what is at a frame's address, and gives its stamp. For a
// sub, `pl->sub` has been read.
BZ_ALWAYS_APART(__u64, bz_pl_describe, bz_pl, pl, (__u64 kind, __u64 address), (kind, address)) {
  if (!env || !pl) return 0;
  __builtin_memset(pl->texts, 0, sizeof pl->texts);
  __u64 file = address;
  pl->opening.line = 0;
  if (kind == BZ_PL_SUB) {
    if (!bz_pl_name_sub(env, pl)) return 0;
    file = pl->sub.file;
    bz_read_memory(env, pl->sub.start, &pl->opening, sizeof pl->opening);
  } else if (kind < BZ_PL_STRING) {
    if (!bz_read_memory(env, address, &pl->opening, sizeof pl->opening)) return 0;
    file = bz_pl_file_of(env, pl, pl->opening.file);
  }
  const __u64 length = bz_pl_measure(env, pl, file);
  pl->texts[BZ_PL_FILE_TEXT] = (struct bz_pl_text){file, length};
  pl->file_hash = bz_pl_hash(env, pl, file, length);
  // A sub's first op is a statement, but for a method's of the class feature, which comes next.
  if (kind == BZ_PL_SUB && !bz_pl_is_in_file(env, pl, pl->opening.file) &&
      (!bz_read_memory(env, pl->opening.next, &pl->opening, sizeof pl->opening) ||
       !bz_pl_is_in_file(env, pl, pl->opening.file)))
    pl->opening.line = 0;
  pl->first_line = pl->opening.line;

  __u64 hash = bz_mix(bz_mix(kind, pl->first_line << 8), pl->file_hash);
  for (int i = BZ_PL_PACKAGE_TEXT; i < BZ_PL_TEXTS; ++i) {
    const __u64 part = bz_pl_hash(env, pl, pl->texts[i].address, pl->texts[i].length);
    if (part == 0) return 0;
    hash = bz_mix(hash, part);
  }
  return hash >> BZ_PL_STAMP_SHIFT | 1;
}

// Reads all of the frame's identity. `pl->place` is its statement, or zeros.
BZ_ALWAYS_APART(int, bz_pl_read_identity, bz_pl, pl, (__u64 compiled_file), (compiled_file)) {
  if (!env || !pl) return false;
  const __u64 kind = pl->frame.kind;
  __u64 address = pl->frame.code;
  if (kind >= BZ_PL_STRING)
    address = pl->place.file != 0 ? bz_pl_file_of(env, pl, pl->place.file) : compiled_file;
  const __u64 stamp = bz_pl_describe(env, pl, kind, address);
  // `#line` may have moved it to another file.
  const bool has_line = stamp != 0 && pl->place.file != 0 && pl->place.line <= BZ_PL_LINE &&
                        (kind != BZ_PL_SUB || pl->place.line >= pl->first_line) &&
                        bz_pl_is_in_file(env, pl, pl->place.file);
  pl->identity =
      (struct bz_pl_identity){address, stamp << BZ_PL_STAMP_SHIFT | kind << BZ_PL_KIND_SHIFT |
                                           (has_line ? pl->place.line : 0)};
  return has_line;
}

enum bz_pl_outcome { BZ_PL_NO_FRAME, BZ_PL_RECALLED, BZ_PL_READ };

// Sets `pl->identity` for `pl->frame`. If that was read, `pl->texts` are its own.
//
// A statement lies in the code of one sub, and is never mistaken for a later one. So with the sub's
// address, it is the key of both. But a thread that is entering or leaving a sub is briefly at
// another's statement, and closures soon take one another's addresses, so there the code counts
// too.
BZ_ALWAYS_APART(int, bz_pl_identify, bz_pl, pl, (__u64 process), (process)) {
  if (!env || !pl) return BZ_PL_NO_FRAME;
  const struct bz_pl_frame* frame = &pl->frame;
  struct bz_pl_statement* place = &pl->place;
  const __u64 compiled_file = pl->compiled_file;
  pl->compiled_file = 0;
  if (!bz_read_memory(env, frame->statement, place, sizeof *place) ||
      (place->function == 0 && frame->has_compiled_since))
    __builtin_memset(place, 0, sizeof *place);

  bool lasts = place->function != 0;
  __u64 key = bz_mix(bz_mix(process + frame->kind, frame->code), frame->statement);
  key = bz_mix(bz_mix(key, place->file), (__u64)place->sequence << 32 | place->line);
  const bool is_sub = frame->kind == BZ_PL_SUB;
  if (lasts && !(is_sub && frame->is_innermost) && bz_pl_recall(env, pl, key))
    return BZ_PL_RECALLED;
  if (is_sub) {
    if (!bz_pl_read_sub(env, pl, frame->code)) {
      pl->identity = (struct bz_pl_identity){0, BZ_PL_SUB << BZ_PL_KIND_SHIFT};
      return frame->is_innermost ? BZ_PL_NO_FRAME : BZ_PL_RECALLED;
    }
    const __u32 flags = pl->sub.flags;
    if (flags & BZ_PL_RUNS_ONCE) pl->compiled_file = pl->sub.file;
    // Closures of one code may each have been given a name.
    if (flags & BZ_PL_RUNS_ONCE || (flags & (BZ_PL_CLONED | BZ_PL_ANONYMOUS)) == BZ_PL_CLONED)
      lasts = false;
    if (frame->is_innermost || flags & BZ_PL_ANONYMOUS) {
      key = bz_mix(bz_mix(key, pl->sub.start), (__u64)pl->sub.sequence << 32 | flags);
      if (lasts && bz_pl_recall(env, pl, key)) return BZ_PL_RECALLED;
    }
  }
  if (bz_pl_read_identity(env, pl, compiled_file) && lasts) bz_pl_remember(env, pl, key);
  return BZ_PL_READ;
}

// What the kernel's walk of CPython's frames and user space agree on. C, for BPF and the host.
#pragma once

#include "agent/unwind/hash_text.h"
#include "agent/unwind/heap_frames.h"

// Offsets in bytes, and one size. scripts/python-offsets.py says which member each one is.
struct bz_py_offsets {
  __u16 runtime_interpreters;
  __u16 interpreter_next;
  __u16 interpreter_threads;
  __u16 thread_next;
  __u16 thread_interpreter;
  __u16 thread_id;
  __u16 thread_frame;  // in 3.11 and 3.12, to a C frame: one for each call of the interpreter
  __u16 thread_base;
  __u16 cframe_frame;
  __u16 cframe_previous;
  __u16 frame_previous;
  __u16 frame_code;
  __u16 frame_place;  // an index before 3.11, and a pointer into the bytecode since
  __u16 frame_entry;  // `is_entry` in 3.11, and `owner` since
  __u16 frame_copy;   // free-threaded, from 3.14: its bytecode's index in `code_copies`
  __u16 code_name;
  __u16 code_file;
  __u16 code_first_line;
  __u16 code_lines;
  __u16 code_bytecode;
  __u16 code_copies;
  __u16 object_type;
  __u16 type_name;
  __u16 bytes_size;
  __u16 bytes_data;
  __u16 text_length;
  __u16 text_state;
  __u16 text_header;  // the size of an ASCII string's
};

struct bz_py_settings {
  __u64 runtime;  // the address of _PyRuntime
  struct bz_py_offsets at;
  __u8 minor;        // of the version
  __u8 kind_shift;   // where a string's state has its width, and then its compact and ASCII bits
  __u8 frame_bytes;  // of each structure, up to the last member that the kernel needs
  __u8 code_bytes;
  __u8 unused[4];
};

// A frame's address is its code object's. `second` is that one's stamp, and below it the offset in
// its bytecode. New code comes with its name, its file and its first line. The end has the
// settings' hash.
enum { BZ_PY_NO_PLACE = 1 << 30 };  // in the bytecode, for a frame whose line is not known

// Shows user space which settings a walk used, since those of an executable are a guess.
BZ_INLINE __u64 bz_py_hash_settings(const struct bz_py_settings* python) {
  __u64 hash = 0;
  for (__u32 at = 0; at < sizeof *python; at += 8) {
    __u64 word = 0;
    __builtin_memcpy(&word, __builtin_assume_aligned((const char*)python + at, 8), 8);
    hash = bz_mix(hash, word);
  }
  return bz_untagged(hash);
}

// The start of a structure. Whole words are read, and masks keep an offset within it.
struct bz_py_bytes {
  __u64 words[32];
};

BZ_INLINE __u64 bz_py_member(const struct bz_py_bytes* bytes, __u16 offset) {
  return bytes->words[offset / 8 % 32] >> offset % 8 * 8;
}

struct bz_py_text {
  __u64 data;  // its characters, or for one that is not compact, a pointer to them
  __u64 length;
  __u8 width;
  bool compact;
};

BZ_INLINE bool bz_py_find_text(struct bz_env* env, const struct bz_py_settings* python,
                               __u64 object, struct bz_py_text* text) {
  __u64 words[4] = {};
  if (!bz_read_memory(env, object + python->at.text_length, words, 24)) return false;
  const __u64 state =
      words[(python->at.text_state - python->at.text_length) / 8U % 4] >> python->kind_shift;
  text->length = words[0];
  text->width = state & 7;
  text->compact = state & 8;
  text->data = object + python->at.text_header;
  // All but compact ASCII have room for a UTF-8 copy, and before 3.12 for the length of a wide one.
  if ((state & 0x18) != 0x18) text->data += python->minor < 12 ? 24 : 16;
  return true;
}

// A hash of a string's length and its first and last 63 bytes, or 0 if it cannot be read.
BZ_INLINE __u64 bz_py_hash_text(struct bz_env* env, const struct bz_py_settings* python,
                                __u64 object) {
  struct bz_py_text text;
  if (!bz_py_find_text(env, python, object, &text)) return 0;
  if (!text.compact) return text.length | 1;
  return bz_hash_text(env, text.length, text.data, text.length * text.width);
}

// Tells a code object from a later one at its address. Python's allocator hands the same addresses
// out again, so the names' text counts too. The kernel cannot read a page that is not mapped yet,
// and then has 0 for their hashes. The lowest bit says that it had them.
BZ_INLINE __u32 bz_py_stamp(const struct bz_py_settings* python, const struct bz_py_bytes* code,
                            __u64 name_hash, __u64 file_hash) {
  __u64 hash = (__u32)bz_py_member(code, python->at.code_first_line);
  hash = bz_mix(hash, bz_py_member(code, python->at.code_name));
  hash = bz_mix(hash, bz_py_member(code, python->at.code_lines));
  if (name_hash == 0 || file_hash == 0) return hash & ~1U;
  return bz_mix(bz_mix(hash, name_hash), file_hash) | 1;
}

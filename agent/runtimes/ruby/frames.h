// What the kernel's walk of Ruby's frames and user space agree on. C, for BPF and the host.
#pragma once

#include "agent/unwind/heap_frames.h"
#include "agent/unwind/thread_local.h"

// Offsets of the objspace and within it. Each is 0 if it is not known.
struct bz_rb_collector {
  __u32 in_vm;
  __u32 flags;
  __u32 count;  // of collections
};

// Offsets are in bytes. None is an address, so they hold for any process of one executable.
struct bz_rb_settings {
  // The words among which a thread has ruby_current_ec. A stripped build does not say which it is.
  struct bz_thread_local locals;
  struct bz_rb_collector collector;
  __u16 local_words;
  __u16 thread_context;  // rb_thread_t.ec
  __u16 ractor_running;  // the least that rb_ractor_t.threads.running_ec can be
  __u8 version;          // 34 for 3.4
  __u8 frame_bytes;      // of rb_control_frame_t
  __u8 unused[4];
};

enum { BZ_RB_MAX_LOCALS = 64 };  // the most that `local_words` may be

// The frames come after a BZ_HEAP_ENTRY with an address that must be on the thread's stack, if they
// are that stack's. Its `second` is 1 while the thread collects garbage. The end has the version.
//
// A frame's address is its instruction sequence's, or with BZ_RB_METHOD its method entry's.
// `second` has a stamp in its upper half, which is 0 if something could not be read, and then
// these.
enum {
  BZ_RB_PLACE = (1 << 24) - 1,  // the lowest bits of its program counter, in words
  BZ_RB_HAS_PLACE = 1 << 24,
  BZ_RB_ENTERED = 1 << 25,        // it is the outermost frame of a call of the interpreter
  BZ_RB_OF_CALL = (1 << 26) - 1,  // those three, which say nothing of the code
  BZ_RB_METHOD = 1 << 26,
  BZ_RB_DEFINED = 1 << 27,  // a block that is the body of a method, by define_method
  BZ_RB_BY_TEXT = 1 << 28,  // no method owns the code, so its stamp has its label and path
};

// The tag of what follows a frame that runs within a method: that one's entry. It may be left out
// if a frame further in has the same code and stamp.
enum { BZ_RB_WITHIN = BZ_HEAP_TORN + 1 };

// ---- Ruby's own constants, which are the same from 3.1 to 4.0

// In an object's first word.
enum {
  BZ_RB_TYPE = 0x1f,
  BZ_RB_CLASS = 2,
  BZ_RB_MODULE = 3,
  BZ_RB_STRING = 5,
  BZ_RB_ARRAY = 7,
  BZ_RB_MOVED = 0x1e,  // by compaction
  BZ_RB_INTERNAL_TYPE = 0xf01f,
  BZ_RB_SPECIAL_VARIABLES = 0x201a,
  BZ_RB_METHOD_ENTRY = 0x601a,
  BZ_RB_SEQUENCE = 0x701a,
  BZ_RB_EMBEDDING = 1 << 13,  // set in an array that is embedded, and in a string that is not
  BZ_RB_STATIC = 1 << 30,     // STR_NOFREE: a string's bytes are a constant of C
};

enum { BZ_RB_IN_RUBY = 0, BZ_RB_BY_BLOCK = 4 };  // rb_method_type_t

// No slot is smaller.
struct bz_rb_object {
  __u64 words[5];
};

// The start of rb_iseq_constant_body.
struct bz_rb_body {
  __u32 type;
  __u32 size;  // in words
  __u64 bytecode;
  __u64 parameters[6];
  __u64 path;  // a string, or an array of that and the real path
  __u64 base_label;
  __u64 label;
  __u64 first_line;  // in 3.1 an Integer, and since then an int
};

// What the kernel's walk of Perl's frames and user space agree on. C, for BPF and the host.
//
// The structures are those of cop.h, sv.h, hv.h and gv.h, which are alike from 5.32 to 5.44.
#pragma once

#include "agent/unwind/heap_frames.h"
#include "agent/unwind/thread_local.h"

struct bz_pl_settings {
  // In a build with several interpreters, this is PL_curinterp, and the next two are offsets in an
  // interpreter. Otherwise it is 0, and they are addresses.
  __u64 first_interpreter;
  __u64 statement;                 // PL_curcop
  __u64 stack;                     // PL_curstackinfo
  struct bz_thread_local current;  // a thread's interpreter, if `has_current`
  __u8 has_current;
  __u8 has_threads;           // a statement's file is then a C string, and not a glob
  __u8 name_follows_buckets;  // of a package, before 5.36
  __u8 glob_package;          // the offset of GvSTASH, which is later with long doubles
  __u8 unused[4];
};

// PERL_SI. Perl starts another for a sort, a signal, a tied variable and the like.
struct bz_pl_stack {
  __u64 values;
  __u64 contexts;
  __u64 previous;
  __u64 next;
  __s32 top;
  __s32 capacity;
  __s32 top_call;  // the innermost context of a sub, a format or an eval; -1 if there is none
  __s32 type;
};

enum { BZ_PL_MAIN_STACK = 1, BZ_PL_SORT_STACK = 3 };

// PERL_CONTEXT
struct bz_pl_context {
  __u8 type;  // with flags
  __u8 unused[15];
  __u64 statement;  // that began it
  __u64 unused_too[3];
  __u64 return_op;
  __s32 previous_call;
  __u32 padding;
  __u64 pad;
  __u64 sub;
  __u64 rest[3];
};

enum {
  BZ_PL_CONTEXT_TYPE = 0xf,
  BZ_PL_SUB_CONTEXT = 9,
  BZ_PL_FORMAT_CONTEXT = 10,
  BZ_PL_EVAL_CONTEXT = 11,
  BZ_PL_MULTICALL = 0x10,  // a sub's flags
  BZ_PL_IN_PATTERN = 0xc0,
  BZ_PL_OF_STRING = 0x20,  // an eval's
  BZ_PL_OF_BLOCK = 0x40,
  BZ_PL_OF_TRY = 0x80,
};

// COP
struct bz_pl_statement {
  __u64 next;
  __u64 sibling_or_parent;
  __u64 function;  // 0 in the one that stands for the compiler's place
  __u64 unused;
  __u32 op;
  __u32 line;
  __u64 package;
  __u64 file;
  __u32 hints;
  __u32 sequence;  // rises as code is compiled, so it tells this from a later one at its address
};

// SV
struct bz_pl_value {
  __u64 body;
  __u32 references;
  __u32 flags;  // the low byte is its type
  __u64 data;
};

enum { BZ_PL_ARRAY = 11, BZ_PL_CODE = 13, BZ_PL_FORMAT = 14, BZ_PL_HAS_NAME = 1 << 25 };

// XPVCV, from this offset.
enum { BZ_PL_SUB_OFFSET = 32 };
struct bz_pl_sub {
  __u64 package;
  __u64 start;
  __u64 root;
  __u64 glob;  // or its name, if BZ_PL_NAMED
  __u64 file;
  __u64 unused[2];
  __u32 sequence;
  __u32 flags;
};

enum {
  BZ_PL_CLONED = 0x40,
  BZ_PL_ANONYMOUS = 0x80,
  BZ_PL_RUNS_ONCE = 0x100,  // BEGIN and its like
  BZ_PL_NAMED = 0x8000,
  BZ_PL_LEXICAL = 0x10000,
};

// What a frame runs. Its address is that of a sub, of the statement that opens a block, or of the
// name of a file.
enum bz_pl_kind {
  BZ_PL_NOTHING,
  BZ_PL_SUB,
  BZ_PL_EVAL_BLOCK,
  BZ_PL_SORT_BLOCK,
  BZ_PL_PATTERN_BLOCK,
  BZ_PL_STRING,  // of an eval
  BZ_PL_FILE,    // that is required
  BZ_PL_PROGRAM,
};

// Whether the interpreter's loop is called for a frame, and by what.
enum bz_pl_entry {
  BZ_PL_NO_ENTRY,
  BZ_PL_CALLED,    // once, by call_sv or its like
  BZ_PL_REPEATED,  // any number of times while the frame lasts, as by sort or List::Util
  BZ_PL_RUN,       // by perl_run
};

// A frame's `second` has these, from the lowest bit: its line or 0, its entry, its kind and its
// stamp. That is a hash of all that its name is made of, or 0 if that could not be read.
enum { BZ_PL_ENTRY_SHIFT = 20, BZ_PL_KIND_SHIFT = 22, BZ_PL_STAMP_SHIFT = 25 };
enum { BZ_PL_LINE = (1 << BZ_PL_ENTRY_SHIFT) - 1 };

// Code that is new comes with these texts and its first line, above a bit for each text that is
// empty. The chain's end has the settings' hash, and the thread pointer if they lack `current`.
enum { BZ_PL_FILE_TEXT, BZ_PL_PACKAGE_TEXT, BZ_PL_NAME_TEXT, BZ_PL_TEXTS };

// Shows user space which settings a walk used, since those of an executable are a guess.
BZ_INLINE __u64 bz_pl_hash_settings(const struct bz_pl_settings* settings) {
  const __u64 flags =
      settings->has_threads | settings->name_follows_buckets << 8 | settings->glob_package << 16;
  return bz_untagged(
      bz_mix(bz_mix(bz_mix(0, settings->first_interpreter), settings->stack), flags));
}

// Follows a thread's chain of contexts. C, for BPF and the host.
#pragma once

#include "agent/runtimes/perl/frames.h"

enum { BZ_PL_WINDOW = 8, BZ_PL_MEASURED = 256 };

struct bz_pl_frame {
  __u64 code;       // a sub, or the statement that opens a block
  __u64 statement;  // that it is at; 0 if that is not known
  __u8 kind;
  __u8 entry;
  __u8 is_innermost;
  __u8 has_compiled_since;  // the compiler's place is no longer what it was in this frame
  __u8 unused[4];
};

struct bz_pl_text {
  __u64 address;
  __u64 length;
};

// As a frame is pushed, without its entry.
struct bz_pl_identity {
  __u64 address;
  __u64 second;
};

struct bz_pl {
  struct bz_pl_settings settings;
  __u64 process;  // begins each key of the cache

  struct bz_pl_stack stack;  // its `top_call` is the next context to read
  struct bz_pl_frame frame;
  __u64 statement;  // that the next frame is at
  __u32 turns;
  __u8 is_done;
  __u8 has_frames;
  __u8 has_compiled;
  __u8 has_sort_block;  // the stack in hand has one that is yet to be read
  // Contexts are neighbours, so a read takes several. `window_end` is after the last, or 0.
  __s64 window_end;
  struct bz_pl_context window[BZ_PL_WINDOW];

  // These are for identity.h.
  struct bz_pl_identity identity;
  struct bz_pl_statement place;
  struct bz_pl_statement opening;
  struct bz_pl_sub sub;
  struct bz_pl_text texts[BZ_PL_TEXTS];
  __u64 file_hash;
  __u64 first_line;
  __u64 compiled_file;  // that of the last frame, if it is a BEGIN block
  char measured[BZ_PL_MEASURED];
};

// Leaves the context with this index in the window. False if it cannot be read.
BZ_ALWAYS_APART(int, bz_pl_load, bz_pl, pl, (__u64 index), (index)) {
  if (!env || !pl) return false;
  const __u64 first = index & ~(__u64)(BZ_PL_WINDOW - 1);
  if ((__u64)pl->window_end > index && (__u64)pl->window_end <= first + BZ_PL_WINDOW) return true;
  const bool read = bz_read_memory(env, pl->stack.contexts + first * sizeof *pl->window, pl->window,
                                   (index % BZ_PL_WINDOW + 1) * sizeof *pl->window);
  pl->window_end = read ? (__s64)index + 1 : 0;
  return read;
}

BZ_INLINE const struct bz_pl_context* bz_pl_context_at(const struct bz_pl* pl, __s32 index) {
  return &pl->window[(__u32)index % BZ_PL_WINDOW];
}

BZ_INLINE bool bz_pl_take_stack(struct bz_env* env, struct bz_pl* pl, __u64 address) {
  struct bz_pl_stack* stack = &pl->stack;
  pl->window_end = 0;
  if (!bz_read_memory(env, address, stack, sizeof *stack)) return false;
  pl->has_sort_block = stack->type == BZ_PL_SORT_STACK && stack->top >= 0;
  return stack->top_call >= -1 && stack->top_call <= stack->top;
}

BZ_INLINE bool bz_pl_is_call(__u8 type) {
  const __u8 plain = type & BZ_PL_CONTEXT_TYPE;
  return plain == BZ_PL_SUB_CONTEXT || plain == BZ_PL_FORMAT_CONTEXT ||
         (plain == BZ_PL_EVAL_CONTEXT && !(type & BZ_PL_OF_TRY));
}

// The interpreter that a thread runs, or 0. Until its `current` is known, only the first thread's
// is.
BZ_INLINE __u64 bz_pl_interpreter(struct bz_env* env, const struct bz_pl_settings* settings,
                                  __u64 thread_pointer, bool is_first_thread) {
  if (settings->has_current && thread_pointer != 0)
    return bz_read_word(env, bz_thread_local_address(env, thread_pointer, &settings->current));
  return is_first_thread || !settings->has_threads ? bz_read_word(env, settings->first_interpreter)
                                                   : 0;
}

// `interpreter` is 0 in a build that has only one. False if its frames cannot be read.
BZ_INLINE bool bz_pl_begin(struct bz_env* env, struct bz_pl* pl, __u64 interpreter) {
  pl->turns = pl->is_done = pl->has_frames = pl->has_compiled = 0;
  pl->compiled_file = 0;
  __u64 words[3] = {};
  if (interpreter == 0) {
    words[0] = bz_read_word(env, pl->settings.statement);
    words[2] = bz_read_word(env, pl->settings.stack);
  } else if (!bz_read_memory(env, interpreter + pl->settings.statement, words, sizeof words)) {
    return false;
  }
  pl->statement = words[0];
  if (!bz_pl_take_stack(env, pl, words[2])) return false;
  const __s32 top = pl->stack.top;
  if (top == pl->stack.top_call) return true;
  // A call leaves the chain a few instructions before its caller's statement is restored.
  if (!bz_pl_load(env, pl, (__u32)top)) return false;
  const struct bz_pl_context* context = bz_pl_context_at(pl, top);
  if (bz_pl_is_call(context->type) && context->statement != pl->statement) pl->statement = 0;
  return true;
}

BZ_INLINE void bz_pl_classify(struct bz_pl_frame* frame, const struct bz_pl_context* context) {
  const __u8 type = context->type;
  frame->code = context->statement;
  frame->entry = context->return_op == 0 ? BZ_PL_CALLED : BZ_PL_NO_ENTRY;
  if ((type & BZ_PL_CONTEXT_TYPE) == BZ_PL_EVAL_CONTEXT) {
    frame->kind = type & BZ_PL_OF_STRING ? BZ_PL_STRING : BZ_PL_FILE;
    // A block that returns to no op is the guard that C code puts round a call.
    if (type & BZ_PL_OF_BLOCK) frame->kind = frame->entry ? BZ_PL_NOTHING : BZ_PL_EVAL_BLOCK;
    return;
  }
  if (type & BZ_PL_MULTICALL) frame->entry = BZ_PL_REPEATED;
  if (type & BZ_PL_IN_PATTERN) {
    frame->kind = BZ_PL_PATTERN_BLOCK;
  } else if (context->sub != 0) {  // it is 0 on the way in and out
    frame->kind = BZ_PL_SUB;
    frame->code = context->sub;
  }
}

// A sub or a file that has yet to run a statement is still at its caller's. So is a sub that has
// called itself, once it has come to the same place.
BZ_INLINE void bz_pl_doubt_innermost(struct bz_env* env, struct bz_pl* pl) {
  struct bz_pl_frame* frame = &pl->frame;
  const __s32 caller = pl->stack.top_call;
  if (frame->statement != pl->statement) return;
  if (frame->kind == BZ_PL_STRING || frame->kind == BZ_PL_FILE) frame->kind = BZ_PL_NOTHING;
  if (frame->kind == BZ_PL_SUB && (caller < 0 || !bz_pl_load(env, pl, (__u32)caller) ||
                                   bz_pl_context_at(pl, caller)->sub != frame->code))
    frame->statement = 0;
}

BZ_INLINE bool bz_pl_take_context(struct bz_env* env, struct bz_pl* pl) {
  const __s32 index = pl->stack.top_call;
  if (!bz_pl_load(env, pl, (__u32)index)) return false;
  const struct bz_pl_context* context = bz_pl_context_at(pl, index);
  if (!bz_pl_is_call(context->type) || context->previous_call >= index) return false;
  bz_pl_classify(&pl->frame, context);
  pl->statement = context->statement;
  pl->stack.top_call = context->previous_call;
  if (index == 0) pl->has_sort_block = false;  // it sorts by a sub
  if (pl->frame.is_innermost) bz_pl_doubt_innermost(env, pl);
  return true;
}

// Reads the next frame outwards into `pl->frame`, which may be of no kind. False if it is torn.
BZ_ALWAYS_APART(int, bz_pl_advance, bz_pl, pl, (__u64 turn), (turn)) {
  if (!env || !pl) return false;
  struct bz_pl_frame* frame = &pl->frame;
  *frame = (struct bz_pl_frame){.statement = pl->statement,
                                .is_innermost = !pl->has_frames,
                                .has_compiled_since = pl->has_compiled};
  pl->turns = turn + 1;
  if (pl->stack.top_call >= 0) {
    if (!bz_pl_take_context(env, pl)) return false;
  } else if (pl->has_sort_block) {
    if (!bz_pl_load(env, pl, 0)) return false;
    pl->has_sort_block = false;
    frame->kind = BZ_PL_SORT_BLOCK;
    frame->entry = BZ_PL_REPEATED;
    frame->code = pl->statement = pl->window[0].statement;
  } else if (pl->stack.previous != 0) {
    return bz_pl_take_stack(env, pl, pl->stack.previous);
  } else {
    frame->kind = BZ_PL_PROGRAM;
    frame->entry = BZ_PL_RUN;
    pl->is_done = true;
  }
  pl->has_frames |= frame->kind != BZ_PL_NOTHING;
  pl->has_compiled |= frame->kind == BZ_PL_STRING || frame->kind == BZ_PL_FILE;
  return true;
}

// Finds the execution context of a thread's fiber, and follows its control frames. C, for BPF and
// the host.
#pragma once

#include "agent/runtimes/ruby/identity.h"

enum {
  BZ_RB_MAX_NESTING = 32,  // of blocks in a method
  BZ_RB_WINDOW = 1024,
};

// The flags of an environment.
enum {
  BZ_RB_MAGIC = 0x7fff0001,
  BZ_RB_METHOD_FRAME = 0x11110001,
  BZ_RB_BLOCK_FRAME = 0x22220001,
  BZ_RB_CLASS_FRAME = 0x33330001,
  BZ_RB_TOP_FRAME = 0x44440001,
  BZ_RB_C_FRAME = 0x55550001,
  BZ_RB_C_BLOCK_FRAME = 0x66660001,
  BZ_RB_EVAL_FRAME = 0x77770001,
  BZ_RB_RESCUE_FRAME = 0x78880001,
  BZ_RB_DUMMY_FRAME = 0x79990001,
  BZ_RB_FLAG_LOCAL = 0x2,
  BZ_RB_FLAG_FINISH = 0x20,
  BZ_RB_FLAG_BMETHOD = 0x40,
};

// The start of rb_execution_context_t.
struct bz_rb_context {
  __u64 stack;
  __u64 stack_words;  // control frames grow down from its end
  __u64 frame;
  __u64 tag;  // the innermost place to which an exception would jump; it is on the native stack
  __u64 unused[2];
  __u64 thread;
};

struct bz_rb_control_frame {
  __u64 pc;
  __u64 sp;
  __u64 code;
  __u64 self;
  __u64 environment;
  __u64 rest[3];  // the last, at `frame_bytes`, is where compiled code returns to
};

// The words up to the one that an environment pointer points at.
struct bz_rb_environment {
  __u64 holder;  // a method entry, or something else
  __u64 outer;
  __u64 flags;
};

struct bz_rb_window {
  __u64 start;
  __u64 size;
  __u64 words[BZ_RB_WINDOW / 8 + 8];
};

struct bz_rb {
  struct bz_rb_settings ruby;
  struct bz_rb_context context;
  __u64 frame;  // the next to read
  __u64 end;
  struct bz_rb_control_frame control;
  struct bz_rb_environment environment;
  struct bz_rb_reading read;
  __u64 evaluated;  // some environment so far was of eval
  // The last frame, as it is pushed. `address` is 0 for one that is not shown.
  __u64 address;
  __u64 second;
  __u64 within;
  __u64 recalled;  // its stamp
  // For bz_rb_recall and bz_rb_remember.
  __u64 generation;
  __u64 may_remember;
  __u64 introduced[4];  // the last code that was pushed with its BZ_RB_WITHIN, latest first
  struct bz_rb_window frames;
  struct bz_rb_window values;
};

// Whether a context is there that its thread is running. If so, starts at its innermost frame.
BZ_ALWAYS_APART(int, bz_rb_try_context, bz_rb, rb, (__u64 address), (address)) {
  if (!env || !rb || !bz_read_memory(env, address, &rb->context, sizeof rb->context)) return false;
  const struct bz_rb_context* context = &rb->context;
  const __u64 bytes = 8 * context->stack_words;
  const __u64 used = context->stack + bytes - context->frame;
  if (context->stack_words >> 32 || used > bytes || used % rb->ruby.frame_bytes != 0 ||
      bz_read_word(env, context->thread + rb->ruby.thread_context) != address) {
    return false;
  }
  rb->frames.size = rb->values.size = 0;
  rb->frame = context->frame;
  rb->end = context->stack + bytes;
  return true;
}

// The address of the thread's context, or 0 if it runs no Ruby.
BZ_ALWAYS_APART(__u64, bz_rb_find_context, bz_rb, rb, (__u64 thread_pointer), (thread_pointer)) {
  if (!env || !rb) return 0;
  const __u64 locals = bz_thread_local_address(env, thread_pointer, &rb->ruby.locals);
  for (__u64 i = 0; i < BZ_RB_MAX_LOCALS && i < rb->ruby.local_words; ++i) {
    const __u64 word = bz_read_word(env, locals + 8 * i);
    if (word != 0 && bz_rb_try_context(env, rb, word)) return word;
  }
  return 0;
}

// The kernel remembers stamps, since at a low rate each object that it reads is in a cold page.
// These are for the control frame in hand, within the method at `entry`. 0 is for none.
static inline __u32 bz_rb_recall(struct bz_env* env, struct bz_rb* rb, __u64 entry);
static inline void bz_rb_remember(struct bz_env* env, struct bz_rb* rb, __u64 entry, __u32 stamp);

// Frames and most environments lie close together on Ruby's own stack, so they are read in bulk.
BZ_INLINE bool bz_rb_read_control_frame(struct bz_env* env, struct bz_rb* rb) {
  struct bz_rb_window* window = &rb->frames;
  if (rb->frame - window->start > window->size - rb->ruby.frame_bytes || window->size == 0) {
    __u64 size = rb->end - rb->frame;
    if (size > BZ_RB_WINDOW) size = BZ_RB_WINDOW;
    window->start = rb->frame;
    window->size = bz_read_memory(env, rb->frame, window->words, size) ? size : 0;
    if (window->size == 0) return false;
  }
  __builtin_memcpy(&rb->control, &window->words[(rb->frame - window->start) % BZ_RB_WINDOW / 8],
                   sizeof rb->control);
  return true;
}

BZ_ALWAYS_APART(int, bz_rb_read_environment, bz_rb, rb, (__u64 pointer), (pointer)) {
  if (!env || !rb) return false;
  struct bz_rb_window* window = &rb->values;
  const __u64 address = pointer - 16, height = pointer + 8 - rb->context.stack;
  if (height < sizeof rb->environment || pointer % 8 != 0 || pointer >= rb->end ||
      pointer < rb->context.stack) {
    return bz_read_memory(env, address, &rb->environment, sizeof rb->environment);
  }
  if (address - window->start > window->size - sizeof rb->environment || window->size == 0) {
    const __u64 size = height < BZ_RB_WINDOW ? height : (__u64)BZ_RB_WINDOW;
    window->start = pointer + 8 - size;
    window->size = bz_read_memory(env, window->start, window->words, size) ? size : 0;
    if (window->size == 0) return false;
  }
  __builtin_memcpy(&rb->environment, &window->words[(address - window->start) % BZ_RB_WINDOW / 8],
                   sizeof rb->environment);
  return true;
}

enum bz_rb_search { BZ_RB_FOUND, BZ_RB_FURTHER, BZ_RB_UNREADABLE };

// Looks for the method in the environment in hand, and else moves to the one that encloses it.
BZ_ALWAYS_APART(int, bz_rb_search_once, bz_rb, rb, (__u64 holder), (holder)) {
  if (!env || !rb) return BZ_RB_UNREADABLE;
  struct bz_rb_environment* environment = &rb->environment;
  struct bz_rb_object* object = &rb->read.object;
  rb->evaluated |= (environment->flags & BZ_RB_MAGIC) == BZ_RB_EVAL_FRAME;
  // Once a method has used $~ or $_, those take its entry's place, and point at it.
  for (int i = 0; i < 2 && holder > 8; ++i) {
    rb->recalled = bz_rb_recall(env, rb, holder);
    rb->read.method.entry = rb->recalled != 0 ? holder : 0;
    if (rb->recalled != 0) return BZ_RB_FOUND;
    holder = bz_rb_read_object(env, object, holder);
    if (holder == 0) return BZ_RB_UNREADABLE;
    const __u64 type = object->words[0] & BZ_RB_INTERNAL_TYPE;
    if (type == BZ_RB_METHOD_ENTRY)
      return bz_rb_take_method(env, &rb->read, holder) ? BZ_RB_FOUND : BZ_RB_UNREADABLE;
    holder = type == BZ_RB_SPECIAL_VARIABLES ? object->words[1] : 0;
  }
  if (environment->flags & BZ_RB_FLAG_LOCAL) return BZ_RB_FOUND;
  return bz_rb_read_environment(env, rb, environment->outer & ~3ULL) ? BZ_RB_FURTHER
                                                                     : BZ_RB_UNREADABLE;
}

// Says which code the control frame in hand runs, given its environment's flags.
BZ_ALWAYS_APART(int, bz_rb_identify, bz_rb, rb, (__u64 flags), (flags)) {
  if (!env || !rb) return 0;
  const __u64 magic = flags & BZ_RB_MAGIC;
  const struct bz_rb_method* method = &rb->read.method;
  rb->read.method.entry = rb->evaluated = rb->recalled = 0;
  if (magic == BZ_RB_C_FRAME) rb->control.code = 0;
  rb->address = magic == BZ_RB_C_FRAME ? rb->environment.holder : rb->control.code;
  int search = BZ_RB_FURTHER;
  for (int i = 0; i < BZ_RB_MAX_NESTING && search == BZ_RB_FURTHER; ++i)
    search = bz_rb_search_once(env, rb, rb->environment.holder);
  if (search != BZ_RB_FOUND) return 0;

  const bool is_method = magic == BZ_RB_C_FRAME || magic == BZ_RB_METHOD_FRAME;
  const bool is_old = bz_rb_is_old(&rb->read.object, rb->ruby.version);
  __u32 stamp = rb->recalled;
  if (is_method && method->entry != 0 &&
      (stamp != 0 || magic == BZ_RB_C_FRAME ||
       (method->type == BZ_RB_IN_RUBY && method->code == rb->control.code))) {
    if (stamp == 0) stamp = bz_rb_stamp(method->hash);
    if (rb->recalled == 0 && is_old) bz_rb_remember(env, rb, method->entry, stamp);
    rb->address = method->entry;
    rb->second |= (__u64)stamp << 32 | BZ_RB_METHOD;
    return 0;
  }
  if (stamp == 0) {
    const __u64 code = bz_rb_read_object(env, &rb->read.object, rb->control.code);
    const __u64 body = bz_rb_body_of(&rb->read.object);
    if (code == 0 || body == 0) return 0;
    const bool by_text = method->entry == 0 || rb->evaluated || is_method;
    stamp = bz_rb_stamp_code(env, &rb->read, body, by_text, rb->ruby.version);
    if (!by_text && is_old && bz_rb_is_old(&rb->read.object, rb->ruby.version))
      bz_rb_remember(env, rb, method->entry, stamp);
    rb->address = code;
    if (by_text) rb->second |= BZ_RB_BY_TEXT;
  }
  rb->within = method->entry;
  rb->second |= (__u64)stamp << 32 | (flags & BZ_RB_FLAG_BMETHOD ? BZ_RB_DEFINED : 0);
  return 0;
}

// Reads one frame and moves to its caller. False if it is torn.
BZ_INLINE bool bz_rb_read_frame(struct bz_env* env, struct bz_rb* rb) {
  const struct bz_rb_control_frame* control = &rb->control;
  const bool innermost = rb->frame == rb->context.frame;
  const bool wide = rb->ruby.frame_bytes == sizeof *control;
  if (!bz_rb_read_control_frame(env, rb)) return false;
  rb->frame += rb->ruby.frame_bytes;
  rb->address = rb->second = rb->within = 0;
  // The innermost may be only half written.
  if (!bz_rb_read_environment(env, rb, control->environment)) return innermost;
  const __u64 flags = rb->environment.flags;
  switch (flags & BZ_RB_MAGIC) {
    case BZ_RB_TOP_FRAME:
      if (control->pc == 0) return true;  // around an extension's Init function
      break;
    case BZ_RB_METHOD_FRAME:
    case BZ_RB_BLOCK_FRAME:
    case BZ_RB_CLASS_FRAME:
    case BZ_RB_EVAL_FRAME:
    case BZ_RB_RESCUE_FRAME:
      break;
    case BZ_RB_C_FRAME:
      bz_rb_identify(env, rb, flags);
      return true;
    case BZ_RB_C_BLOCK_FRAME:
    case BZ_RB_DUMMY_FRAME:
      return true;
    default:
      return innermost;
  }
  // Compiled code stores its program counter only before it calls.
  if (!innermost || (wide ? control->rest[2] : control->rest[1]) == 0)
    rb->second = BZ_RB_HAS_PLACE | (control->pc / 8 & BZ_RB_PLACE);
  if (flags & BZ_RB_FLAG_FINISH) rb->second |= BZ_RB_ENTERED;
  bz_rb_identify(env, rb, flags);
  return true;
}

// Follows the frames on a coroutine's own stack. C, for BPF and the host.
//
// The interpreter keeps its frame's base and its place in the bytecode in registers, and a sample
// may find them halfway through a call or a return. So a base counts only if its function has that
// place in it, and the same goes for each caller and its return address.
#pragma once

#include "agent/runtimes/luajit/frames.h"

enum { BZ_LUA_WINDOW = 256, BZ_LUA_NESTING = 4 };

// A call of the interpreter that has called out, and been entered again on the same coroutine.
struct bz_lua_outer_call {
  __u64 c_frame;
  __u64 base;  // 0 if the inner call had no frames
};

struct bz_lua {
  struct bz_lua_settings settings;
  __u64 trace_frame;  // the host's: how far above a trace's stack pointer the interpreter's is

  // The call of the interpreter that is being walked.
  struct bz_lua_thread thread;
  __u64 c_frame;
  __u64 outer_c_frame;  // the same coroutine's next
  __u64 base;           // of the next frame, or 0 between calls
  __u64 pc;             // past that frame's instruction, or 0
  __u64 outer_base;     // once the last frame is known
  __u64 c_function;     // what the interpreter has called, if a register says
  __u64 saved_pc;       // a copy of `pc` from some call out, or 0 if there has been none
  __u8 after_call;
  __u8 lacks_link;  // the base is a new frame's, whose link is still in `pc`
  __u8 in_trace;    // or in its exit
  __u8 is_late;     // the thread has run since the sample
  __u8 is_innermost;
  __u32 outer_calls;
  struct bz_lua_outer_call outer[BZ_LUA_NESTING];

  // What was last read.
  __u64 value;  // of `closure`
  __u64 stamp;
  __u64 reported;  // the kernel's: the last stamp that user space is known to have had
  __u64 chunk_address;
  __u64 call_address;
  __u64 window_base;
  __u32 call;
  struct bz_lua_closure closure;
  struct bz_lua_prototype prototype;
  struct bz_lua_string chunk;
  __u64 window[BZ_LUA_WINDOW / 8];
};

BZ_INLINE void bz_lua_begin(struct bz_lua* lua) {
  lua->base = lua->outer_c_frame = 0;
  lua->value = lua->chunk_address = lua->call_address = lua->window_base = 0;
  lua->outer_calls = 0;
  lua->is_innermost = true;
  for (int i = 0; i < BZ_LUA_NESTING; ++i) lua->outer[i].c_frame = 0;
}

BZ_INLINE bool bz_lua_is_on_stack(const struct bz_lua* lua, __u64 address) {
  return address - lua->thread.stack <= lua->thread.stack_end - lua->thread.stack;
}

// Zero, which is neither a function nor a link, if it is not on the coroutine's stack.
BZ_ALWAYS_APART(__u64, bz_lua_slot, bz_lua, lua, (__u64 address), (address)) {
  enum { SPARE_BYTES = 64 };
  if (!env || !lua || address % 8 != 0 || address < lua->thread.stack ||
      address > lua->thread.stack_end + SPARE_BYTES)
    return 0;
  const __u64 start = address & ~(__u64)(BZ_LUA_WINDOW - 1);
  if (start != lua->window_base)
    lua->window_base = bz_read_memory(env, start, lua->window, BZ_LUA_WINDOW) ? start : 0;
  return lua->window_base != 0 ? lua->window[address % BZ_LUA_WINDOW / 8] : 0;
}

// Reads the closure of the frame with this base and, if it is in Lua, its prototype and stamp.
BZ_ALWAYS_APART(int, bz_lua_take_function, bz_lua, lua, (__u64 base), (base)) {
  if (!env || !lua) return false;
  const __u64 value = bz_lua_slot(env, lua, base - 16);
  const __u64 address = bz_lua_object(value, BZ_LUA_CLOSURE);
  if (address == 0) return false;
  if (value == lua->value) return true;
  lua->value = 0;
  if (!bz_read_memory(env, address, &lua->closure, sizeof lua->closure) ||
      lua->closure.type != BZ_LUA_CLOSURE)
    return false;
  if (lua->closure.id == 0) {
    struct bz_lua_prototype* prototype = &lua->prototype;
    if (!bz_read_memory(env, lua->closure.code - sizeof *prototype, prototype, sizeof *prototype) ||
        prototype->type != BZ_LUA_PROTOTYPE)
      return false;
    if (prototype->chunk != lua->chunk_address) {
      lua->chunk_address = 0;
      if (!bz_read_memory(env, prototype->chunk, &lua->chunk, sizeof lua->chunk)) return false;
      lua->chunk_address = prototype->chunk;
    }
    lua->stamp = bz_lua_stamp(prototype, &lua->chunk);
  }
  lua->value = value;
  return true;
}

// Whether the function that was last taken is in Lua, and has this address in its bytecode.
BZ_INLINE bool bz_lua_holds(const struct bz_lua* lua, __u64 pc) {
  return lua->closure.id == 0 && pc - lua->closure.code <= 4ULL * lua->prototype.instructions;
}

// The base of the frame that a return address belongs to, or 0 if no call precedes it.
BZ_ALWAYS_APART(__u64, bz_lua_caller, bz_lua, lua, (__u64 base, __u64 pc), (base, pc)) {
  enum { CALLM = 65, CALL = 66, ITERC = 69, ITERN = 70 };
  if (!env || !lua || pc % 4 != 0 || pc == 0) return 0;
  if (pc != lua->call_address) {
    if (!bz_read_memory(env, pc - 4, &lua->call, sizeof lua->call)) lua->call = 0;
    lua->call_address = pc;
  }
  const __u8 opcode = lua->call;
  if (opcode != CALLM && opcode != CALL && opcode != ITERC && opcode != ITERN) return 0;
  return base - bz_lua_call_distance(lua->call);
}

// Moves from `lua->base` to its caller. If that is in C, the base becomes 0. False if it is torn.
BZ_ALWAYS_APART(int, bz_lua_follow, bz_lua, lua, (__u64 link), (link)) {
  if (!env || !lua) return false;
  const __u64 base = lua->base;
  if (link % 4 == 0) {
    lua->pc = link;
    lua->base = bz_lua_caller(env, lua, base, link);
    return lua->base != 0;
  }
  const __u64 distance = link & ~7ULL;
  if (distance == 0 || distance > base - lua->thread.stack) return false;
  bool is_from_c = link % 4 == BZ_LUA_FROM_C;
  if (link % 8 == BZ_LUA_CONTINUATION) {
    const __u64 next = bz_lua_slot(env, lua, base - 32);
    lua->pc = next > BZ_LUA_CALLBACK ? bz_lua_slot(env, lua, base - 24) : 0;
    is_from_c = next == BZ_LUA_CALLBACK;
  } else if (link % 8 != BZ_LUA_VARARG) {
    lua->pc = 0;
  }
  lua->base = is_from_c ? 0 : base - distance;
  if (is_from_c) lua->outer_base = base - distance;
  return true;
}

BZ_INLINE bool bz_lua_start_at(struct bz_lua* lua, __u64 base, __u64 pc) {
  lua->base = base;
  lua->pc = pc;
  return true;
}

// Starts the chain at this base, if `lua->pc` proves it.
BZ_ALWAYS_APART(int, bz_lua_prove_base, bz_lua, lua, (__u64 base), (base)) {
  if (!env || !lua) return false;
  const __u64 pc = lua->pc;
  const __u64 link = bz_lua_slot(env, lua, base - 8);
  if (pc == 0 || !bz_lua_is_on_stack(lua, base)) return false;
  if (!lua->lacks_link && bz_lua_take_function(env, lua, base)) {
    if (bz_lua_holds(lua, pc)) return bz_lua_start_at(lua, base, pc);
    // All functions in C share one instruction. A built-in that calls out has taken its link.
    const bool is_called = pc == lua->closure.code + 4 &&
                           (!lua->is_late || lua->closure.c_function == lua->c_function);
    if (lua->closure.id != 0 && (is_called || (lua->after_call && pc == link)))
      return bz_lua_start_at(lua, base, 0);
  }
  // In a call or a return, the base is the callee's while the place is the caller's. A result may
  // be in the function's slot by then.
  const __u64 caller = bz_lua_caller(env, lua, base, pc);
  return bz_lua_take_function(env, lua, caller) && bz_lua_holds(lua, pc) &&
         bz_lua_start_at(lua, caller, pc);
}

// Starts it at a base that is surely the interpreter's, while `lua->pc` is no place in bytecode.
BZ_ALWAYS_APART(int, bz_lua_trust_base, bz_lua, lua, (__u64 base, __u64 only_c), (base, only_c)) {
  enum { LONGEST_LINK = 1 << 20 };
  if (!env || !lua) return false;
  const __u64 pc = lua->pc;
  const __u64 link = bz_lua_slot(env, lua, base - 8);
  if (pc != 0 && pc < LONGEST_LINK && !lua->after_call) {
    if (lua->lacks_link) return bz_lua_start_at(lua, base, 0) && bz_lua_follow(env, lua, pc);
    // It is coming in from C, unless that is coroutine.resume's count of its results.
    if (pc % 4 == BZ_LUA_FROM_C && pc != link && lua->saved_pc == 0)
      return bz_lua_start_at(lua, 0, 0);
    // It is returning by this link, whose flags it takes apart.
    if ((pc ^ link) < 8) return bz_lua_start_at(lua, base, 0) && bz_lua_follow(env, lua, link);
  }
  if (!bz_lua_take_function(env, lua, base)) return false;
  if (lua->closure.id == 0) return !only_c && pc < LONGEST_LINK && bz_lua_start_at(lua, base, 0);
  // On the way in from C, the base is still that of the function that has called.
  const bool is_entering = lua->saved_pc == 0 && lua->outer_c_frame != 0 && !lua->after_call &&
                           !lua->in_trace && base == lua->thread.base;
  return bz_lua_start_at(lua, is_entering ? 0 : base, 0);
}

// Pushes the frame at `lua->base`, and moves to its caller. False if it is torn.
BZ_INLINE bool bz_lua_push_frame(struct bz_env* env, struct bz_lua* lua, struct bz_walk* walk) {
  const __u64 link = bz_lua_slot(env, lua, lua->base - 8);
  // The VM pads the stack with frames that have the coroutine for a function.
  if (!bz_lua_take_function(env, lua, lua->base)) {
    return bz_lua_object(bz_lua_slot(env, lua, lua->base - 16), BZ_LUA_THREAD) != 0 &&
           bz_lua_follow(env, lua, link);
  }
  if (lua->pc != 0 && !bz_lua_holds(lua, lua->pc)) return false;
  if (link % 8 == BZ_LUA_VARARG) return bz_lua_follow(env, lua, link);
  struct bz_frame frame = bz_lua_c_frame(bz_lua_object(lua->value, BZ_LUA_CLOSURE), &lua->closure);
  if (lua->closure.id == 0) {
    const __u64 place = lua->pc != 0 ? (lua->pc - lua->closure.code) / 4 : 0;
    frame.first = bz_tagged(BZ_LUA_FUNCTION, lua->closure.code - sizeof lua->prototype);
    frame.second = lua->stamp << BZ_LUA_PLACE_BITS | place % (1 << BZ_LUA_PLACE_BITS);
  }
  bz_push(env, walk, walk->stepper, frame.first, frame.second);
  return bz_lua_follow(env, lua, link);
}

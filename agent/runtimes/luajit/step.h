// The stepper for LuaJIT's interpreter and traces. C, for BPF and the host.
//
// Each call of the interpreter has one native frame, in which its traces run too. That frame names
// the coroutine, whose stack has the Lua frames. They take its place, one a step.
#pragma once

#include "agent/unwind/pattern_step.h"

#ifdef BZ_X86_64
#include "agent/runtimes/luajit/x86_64.h"
#else
#include "agent/runtimes/luajit/arm64.h"
#endif

BZ_INLINE __u64 bz_lua_register(const struct bz_walk* walk, __u32 reg) {
  return bz_knows(walk, reg) ? walk->regs[reg % BZ_REGISTERS] : 0;
}

BZ_INLINE bool bz_lua_interprets(const struct bz_lua* lua, __u64 address) {
  return address - lua->settings.start < lua->settings.size;
}

BZ_INLINE void bz_lua_push(struct bz_env* env, struct bz_walk* walk, enum bz_lua_tag tag,
                           __u64 address, __u64 second) {
  bz_push(env, walk, walk->stepper, bz_tagged(tag, address), second);
}

// The interpreter's own frame stays, in place of those that cannot be read.
BZ_INLINE void bz_lua_give_up(struct bz_env* env, const struct bz_lua* lua, struct bz_walk* walk) {
  bz_lua_push(env, walk, BZ_LUA_MISSING, 0, 0);
  if (!lua->in_trace) bz_push(env, walk, BZ_STEPPER_NATIVE, bz_code_address(walk), lua->c_frame);
}

// The next step is this stepper's only if the interpreter has called itself.
BZ_INLINE void bz_lua_go_on(const struct bz_lua* lua, struct bz_walk* walk) {
  if (!bz_lua_interprets(lua, bz_code_address(walk))) walk->stepper = BZ_STEPPER_NATIVE;
}

BZ_INLINE void bz_lua_leave(struct bz_env* env, struct bz_lua* lua, struct bz_walk* walk) {
  lua->base = 0;
  if (lua->outer_c_frame != 0) {
    struct bz_lua_outer_call* outer = &lua->outer[lua->outer_calls++ % BZ_LUA_NESTING];
    outer->c_frame = lua->outer_c_frame;
    outer->base = lua->outer_base;
  }
  if (walk->stop != BZ_WALKING) return;
  bz_lua_return(env, walk, lua->c_frame, lua->in_trace);
  bz_lua_go_on(lua, walk);
}

// Reads the coroutine that the native frame names. False if there is none.
BZ_INLINE bool bz_lua_take_thread(struct bz_env* env, struct bz_lua* lua, struct bz_walk* walk) {
  __u64 thread = 0;
  if (!bz_read_stack(env, walk, lua->c_frame + BZ_LUA_SAVED_THREAD, &thread) ||
      !bz_read_stack(env, walk, lua->c_frame + BZ_LUA_SAVED_PC, &lua->saved_pc))
    return false;
  if (lua->saved_pc == thread) lua->saved_pc = 0;
  return bz_read_memory(env, thread, &lua->thread, sizeof lua->thread) &&
         lua->thread.type == BZ_LUA_THREAD;
}

// Whether the coroutine is still in this call, or has only just yielded. It sets `outer_base` to
// where an inner call has left off.
BZ_INLINE bool bz_lua_is_in_call(struct bz_lua* lua) {
  for (int i = 0; i < BZ_LUA_NESTING; ++i) {
    if (lua->outer[i].c_frame != lua->c_frame) continue;
    lua->outer_base = lua->outer[i].base;
    return true;
  }
  return (lua->thread.c_frame & ~3ULL) == lua->c_frame ||
         (lua->after_call && lua->thread.status == BZ_LUA_YIELDED);
}

// Finds this call's innermost frame. `base` and `spare` are registers, or 0.
BZ_ALWAYS_APART(int, bz_lua_find_base, bz_lua, lua, (__u64 base, __u64 spare), (base, spare)) {
  if (!env || !lua) return false;
  const __u64 saved = lua->thread.base;
  if (lua->outer_base != 0) base = lua->outer_base;
  if (lua->in_trace) {
    if (lua->outer_base == 0)
      base = bz_read_word(env, lua->thread.global + lua->settings.running + 8);
    return bz_lua_trust_base(env, lua, base != 0 ? base : saved, false);
  }
  if (bz_lua_prove_base(env, lua, base)) return true;
  if (lua->outer_base == 0 &&
      (bz_lua_prove_base(env, lua, spare) || bz_lua_prove_base(env, lua, saved)))
    return true;
  if (lua->is_late) return false;
  // A callee may have moved the stack, which leaves the register behind.
  const bool is_on_stack = bz_lua_is_on_stack(lua, base);
  return bz_lua_trust_base(env, lua, is_on_stack ? base : saved, !is_on_stack);
}

// Pushes what the VM is doing, and finds the first frame.
BZ_INLINE void bz_lua_start_chain(struct bz_env* env, struct bz_lua* lua, struct bz_walk* walk,
                                  enum bz_lua_part part) {
  const bool has_base = BZ_LUA_KEEPS_BASE || !lua->after_call;
  bool found = bz_lua_find_base(env, lua, has_base ? bz_lua_register(walk, BZ_LUA_BASE) : 0,
                                bz_lua_register(walk, BZ_LUA_SPARE_BASE));
  // The register may be lost or in other use. The copy may be old, so it serves only a marked
  // stack.
  if (!found && lua->is_late && lua->after_call && !lua->in_trace) {
    lua->pc = lua->saved_pc;
    found = bz_lua_find_base(env, lua, 0, 0);
  }
  __s32 state = BZ_LUA_INTERPRETING;
  if (lua->is_innermost && !lua->is_late && (lua->after_call || !found))
    bz_read_memory(env, lua->thread.global + BZ_LUA_VM_STATE, &state, sizeof state);
  if (lua->in_trace && part == BZ_LUA_INTERPRETER && state > BZ_LUA_COLLECTING)
    state = BZ_LUA_EXITING;
  lua->is_innermost = false;
  bz_lua_push(env, walk, BZ_LUA_VM, lua->thread.global, state);
  if (part == BZ_LUA_TRACES) {
    const __u64 address = bz_code_address(walk);
    bz_lua_push(env, walk, BZ_LUA_IN_TRACE, address, bz_lua_hash_code(env, address));
  }
  if (found) return;
  lua->base = 0;
  if (lua->after_call || lua->in_trace || state != BZ_LUA_IN_C) {
    bz_lua_give_up(env, lua, walk);
    return;
  }
  // On its way back to C, it has no frames left. It works out the caller's base in that register.
  const __u64 outer = (__s64)lua->pc < 0 ? -lua->pc : lua->pc;
  if (bz_lua_is_on_stack(lua, outer)) lua->outer_base = outer;
}

// Finds the native frame, unless this step is over without one.
BZ_INLINE bool bz_lua_find_c_frame(struct bz_env* env, struct bz_lua* lua, struct bz_walk* walk,
                                   enum bz_lua_part part) {
  enum { LARGEST_TRACE_FRAME = 4096 };
  const struct bz_lua_settings* settings = &lua->settings;
  const __u64 offset = bz_code_address(walk) - settings->start;
  const __u64 sp = walk->regs[BZ_REG_SP];
  lua->in_trace = part == BZ_LUA_TRACES || offset - settings->exit < settings->exit_size;
  lua->pc = lua->in_trace ? 0 : bz_lua_register(walk, BZ_LUA_PC);
  if (lua->in_trace || !bz_knows(walk, BZ_REG_SP)) {
    lua->c_frame = bz_lua_frame_under_trace(env, lua, walk);
    if (lua->c_frame - sp < LARGEST_TRACE_FRAME && bz_lua_take_thread(env, lua, walk)) return true;
    if (walk->stop == BZ_WALKING)
      walk->stop = lua->is_late ? BZ_STOP_FRAMES_ON_HEAP : BZ_STOP_BAD_STACK;
    return false;
  }
  lua->c_frame = offset - settings->entry < settings->entry_size ? sp + 16 : sp;
  if (!walk->after_call && lua->c_frame == sp) {
    const __u64 code = bz_read_word(env, walk->pc);
    if (bz_lua_is_fetching(code)) lua->pc += 4;
    lua->lacks_link = bz_lua_is_linking(code);
    lua->c_frame = bz_lua_interrupted_frame(env, lua, walk, code);
    if (lua->c_frame == 0) return false;
  }
  if (!bz_lua_take_thread(env, lua, walk)) lua->thread.type = 0;
  return walk->stop == BZ_WALKING;
}

BZ_INLINE void bz_lua_enter(struct bz_env* env, struct bz_lua* lua, struct bz_walk* walk,
                            enum bz_lua_part part) {
  if (part == BZ_LUA_OTHER_CODE) {
    bz_step_pattern(env, walk, bz_tagged(BZ_LUA_PATTERN, 0));
    return;
  }
  lua->after_call = walk->after_call;
  lua->c_function = bz_lua_register(walk, BZ_LUA_C_CALLEE);
  lua->outer_base = 0;
  lua->lacks_link = false;
  if (!bz_lua_find_c_frame(env, lua, walk, part)) {
    bz_lua_go_on(lua, walk);
    return;
  }
  __u64 results = 0, outer = 0;
  if (!bz_read_stack(env, walk, lua->c_frame + BZ_LUA_SAVED_RESULTS, &results) ||
      !bz_read_stack(env, walk, lua->c_frame + BZ_LUA_SAVED_C_FRAME, &outer))
    return;
  const bool has_thread = lua->thread.type == BZ_LUA_THREAD;
  const bool is_in_call = has_thread && (bz_lua_is_in_call(lua) || lua->is_late);
  lua->outer_c_frame = is_in_call ? outer & ~3ULL : 0;
  // A frame without results only protects a call of C.
  const bool only_protects = (__s32)results < 0;
  if (is_in_call && !only_protects) {
    bz_lua_start_chain(env, lua, walk, part);
  } else if (!only_protects && (lua->after_call || lua->in_trace || lua->is_late)) {
    bz_lua_give_up(env, lua, walk);
  } else {
    bz_push(env, walk, BZ_STEPPER_NATIVE, bz_code_address(walk), lua->c_frame);
  }
  if (lua->base == 0) bz_lua_leave(env, lua, walk);
}

// The steps after bz_lua_enter, while `lua->base` is set.
BZ_INLINE void bz_lua_step_frame(struct bz_env* env, struct bz_lua* lua, struct bz_walk* walk) {
  if (!bz_lua_push_frame(env, lua, walk)) {
    bz_lua_give_up(env, lua, walk);
    lua->base = lua->outer_c_frame = 0;
  }
  if (lua->base == 0) bz_lua_leave(env, lua, walk);
}

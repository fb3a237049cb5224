// Walks LuaJIT's frames in the kernel.
#include "agent/bpf/novelty.h"
#include "agent/bpf/runtime.h"
#include "agent/runtimes/luajit/step.h"

BZ_DEFINE_RUNTIME(bz_lua, settings)

BZ_INLINE bool begin(struct bz_env* env, struct bz_lua* lua) {
  bz_lua_begin(lua);
  lua->stamp = lua->reported = 0;
  return true;
}

// The native stepper has just found the mapping, unless the interpreter has called itself.
BZ_ALWAYS_APART(int, enter, bz_lua, lua, (__u64 address), (address)) {
  enum { TRACE_BITS = 10 };  // about a trace's size
  if (!env || !lua) return 0;
  const __u8 part = bz_lua_interprets(lua, address) ? BZ_LUA_INTERPRETER : env->mapping.part;
  if (part == BZ_LUA_TRACES) bz_wake_if_new(env, address >> TRACE_BITS);
  bz_lua_enter(env, lua, &env->walk, part);
  return 0;
}

BZ_ALWAYS_APART(int, step_frame, bz_lua, lua, (__u64 reported), (reported)) {
  if (!env || !lua) return 0;
  bz_lua_step_frame(env, lua, &env->walk);
  if (lua->stamp != reported) bz_wake_if_new(env, lua->stamp);
  lua->reported = lua->stamp;
  return 0;
}

BZ_INLINE void step(struct bz_env* env, struct bz_lua* lua, struct bz_walk* walk) {
  if (lua->base == 0) {
    enter(env, lua, bz_code_address(walk));
  } else {
    step_frame(env, lua, lua->reported);
  }
}

// The interpreter's registers and native frame on arm64, as vm_arm64.dasc has them. C, for BPF and
// the host. x86_64.h says what each of these is for.
#pragma once

#include "agent/runtimes/luajit/chain.h"

enum {
  BZ_LUA_BASE = 19,
  BZ_LUA_SPARE_BASE = 19,
  BZ_LUA_PC = 21,
  BZ_LUA_C_CALLEE = BZ_REGISTERS,  // none
  BZ_LUA_KEEPS_BASE = 1,
  BZ_LUA_SAVED_C_FRAME = 0,
  BZ_LUA_SAVED_PC = 8,
  BZ_LUA_SAVED_THREAD = 16,
  BZ_LUA_SAVED_RESULTS = 40,
  BZ_LUA_FRAME_RECORD = 192,
  BZ_LUA_FRAME_BYTES = 208,
};

BZ_INLINE void bz_lua_return(struct bz_env* env, struct bz_walk* walk, __u64 c_frame,
                             bool from_trace) {
  (void)from_trace;
  const __u64 record = c_frame + BZ_LUA_FRAME_RECORD;
  __u64 address = 0;
  if (bz_read_stack(env, walk, record, &walk->regs[BZ_REG_FP]) &&
      bz_read_stack(env, walk, record + 8, &address))
    bz_return_to(walk, address, c_frame + BZ_LUA_FRAME_BYTES, 1U << BZ_REG_FP);
}

BZ_INLINE bool bz_lua_is_fetching(__u64 code) {
  return (__u32)code == 0xb84046b0;  // ldr w16, [x21], #4
}

BZ_INLINE bool bz_lua_is_linking(__u64 code) {
  return (__u32)code == 0xf81f8275;  // stur x21, [x19, #-8]
}

BZ_INLINE __u64 bz_lua_interrupted_frame(struct bz_env* env, const struct bz_lua* lua,
                                         struct bz_walk* walk, __u64 code) {
  const __u32 opens = 0xd10343ff, saves_record = 0xa90c7bfd, closes = 0x910343ff;
  const __u32 returns = 0xd65f03c0;
  const __u32 instruction = code;
  const __u64 sp = walk->regs[BZ_REG_SP];
  const __u64 link = walk->regs[BZ_REG_LINK];
  const bool is_partial = instruction == saves_record || instruction == closes;
  // The helpers follow the exit handler. Under a trace, the frame pointer is further up than usual.
  const bool helps_trace = walk->pc - lua->settings.start >= lua->settings.exit &&
                           walk->regs[BZ_REG_FP] != sp + BZ_LUA_FRAME_RECORD &&
                           instruction != 0x910303fd;  // sets it
  if (!is_partial && !helps_trace && instruction != opens && instruction != returns) return sp;
  if (bz_push(env, walk, BZ_STEPPER_NATIVE, walk->pc, sp))
    bz_return_to(walk, link, is_partial ? sp + BZ_LUA_FRAME_BYTES : sp, walk->known);
  return 0;
}

// Traces leave the frame pointer alone.
BZ_INLINE __u64 bz_lua_frame_under_trace(struct bz_env* env, const struct bz_lua* lua,
                                         const struct bz_walk* walk) {
  (void)env, (void)lua;
  return bz_knows(walk, BZ_REG_FP) ? walk->regs[BZ_REG_FP] - BZ_LUA_FRAME_RECORD : 0;
}

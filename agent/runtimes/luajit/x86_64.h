// The interpreter's registers and native frame on x86-64, as vm_x64.dasc has them. C, for BPF and
// the host.
#pragma once

#include "agent/runtimes/luajit/chain.h"

enum {
  BZ_LUA_BASE = 1,           // rdx, which a callee need not keep
  BZ_LUA_SPARE_BASE = 6,     // rbp has it during the calls that cannot throw
  BZ_LUA_PC = 3,             // rbx
  BZ_LUA_DISPATCH = 14,      // in traces too
  BZ_LUA_C_CALLEE = 15,      //
  BZ_LUA_KEEPS_BASE = 0,     // whether BZ_LUA_BASE lasts through a call
  BZ_LUA_SAVED_RESULTS = 8,  // these are offsets in the frame
  BZ_LUA_SAVED_THREAD = 16,
  BZ_LUA_SAVED_PC = 24,
  BZ_LUA_SAVED_C_FRAME = 32,
  BZ_LUA_RETURN_SLOT = 72,
};

// Returns from the interpreter's frame. A register that is not in it yet, or any more, is live.
BZ_INLINE void bz_lua_return(struct bz_env* env, struct bz_walk* walk, __u64 c_frame,
                             bool from_trace) {
  const __u64 sp = walk->regs[BZ_REG_SP];
  __u32 known = from_trace ? 0 : walk->known & (1U << 12 | 1U << 13);
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const __u32 reg = 0x63fe >> 4 * i & 0xf;  // r14, r15, rbx and rbp
    const __u64 slot = c_frame + 40 + 8 * i;
    if (slot >= sp && !bz_read_stack(env, walk, slot, &walk->regs[reg])) return;
    known |= (slot >= sp ? ~0U : walk->known) & 1U << reg;
  }
  __u64 address = 0;
  if (bz_read_stack(env, walk, c_frame + BZ_LUA_RETURN_SLOT, &address))
    bz_return_to(walk, address, c_frame + BZ_LUA_RETURN_SLOT + 8, known);
}

BZ_INLINE bool bz_lua_starts(__u64 code, __u64 bytes, __u32 size) {
  return (code ^ bytes) << (64 - 8 * size) == 0;
}

// One rule covers the whole interpreter, so these instructions have none. `code` has the next
// eight bytes. Gives how many bytes the frame has so far, or -1 if it is whole.
BZ_INLINE int bz_lua_partial_frame(__u64 code) {
  if (bz_lua_starts(code, 0x564157415355, 6)) return 0;
  if (bz_lua_starts(code, 0x5641574153, 5) || bz_lua_starts(code, 0xc35d, 2)) return 8;
  if (bz_lua_starts(code, 0x56415741, 4) || bz_lua_starts(code, 0x5d5b, 2)) return 16;
  if (bz_lua_starts(code, 0x83485641, 4) || bz_lua_starts(code, 0x5b5f41, 3)) return 24;
  if (bz_lua_starts(code, 0x28ec8348, 4) || bz_lua_starts(code, 0x5f415e41, 4)) return 32;
  return -1;
}

// Whether it is about to take the next instruction, and so BZ_LUA_PC is not past that yet.
BZ_INLINE bool bz_lua_is_fetching(__u64 code) {
  return bz_lua_starts(code, 0xccb60f038b, 5) || bz_lua_starts(code, 0x8348e8b60fccb60f, 8) ||
         bz_lua_starts(code, 0x04c38348e8b60f, 7) || bz_lua_starts(code, 0x10e8c104c38348, 7);
}

// Whether it is about to store BZ_LUA_PC as a new frame's link.
BZ_INLINE bool bz_lua_is_linking(__u64 code) { return bz_lua_starts(code, 0xf85a8948, 4); }

// For a thread that was interrupted in the interpreter's code, outside its exit handler. Gives the
// interpreter's frame. If it has none, this steps to the caller and gives 0.
BZ_INLINE __u64 bz_lua_interrupted_frame(struct bz_env* env, const struct bz_lua* lua,
                                         struct bz_walk* walk, __u64 code) {
  const __u64 sp = walk->regs[BZ_REG_SP];
  const int partial = bz_lua_partial_frame(code);
  if (partial < 0 && sp % 16 == 0) return sp;
  // Otherwise it is one of the helpers, which keep all registers that matter.
  __u64 address = 0;
  if (!bz_read_stack(env, walk, sp, &address)) return 0;
  if (!bz_push(env, walk, BZ_STEPPER_NATIVE, walk->pc, sp)) return 0;
  if (partial >= 0) {
    bz_lua_return(env, walk, sp + partial - BZ_LUA_RETURN_SLOT, false);
  } else if (address - lua->settings.start < lua->settings.size) {
    return sp + 8;
  } else {
    bz_return_to(walk, address, sp + 8, walk->known);
  }
  return 0;
}

// The interpreter's frame under a trace or the exit handler, or 0.
BZ_INLINE __u64 bz_lua_frame_under_trace(struct bz_env* env, const struct bz_lua* lua,
                                         const struct bz_walk* walk) {
  if (lua->trace_frame != 0) return walk->regs[BZ_REG_SP] + lua->trace_frame;
  if (lua->outer_c_frame != 0) return lua->outer_c_frame;
  // A step by the frame pointer forgets the register, but most callees have left it alone. The
  // caller checks that the result is a coroutine's frame, just above the stack pointer.
  const __u64 global = walk->regs[BZ_LUA_DISPATCH] - lua->settings.dispatch;
  const __u64 thread = bz_read_word(env, global + lua->settings.running);
  return bz_read_word(env, thread + __builtin_offsetof(struct bz_lua_thread, c_frame)) & ~3ULL;
}

// What the walk of LuaJIT's frames and their naming agree on. C, for BPF and the host.
//
// The structures are those of lj_obj.h and lj_frame.h, with 64-bit references (LJ_GC64).
#pragma once

#include "agent/unwind/step.h"

struct bz_lua_settings {
  __u64 start;  // of the interpreter, which is one piece of assembly
  __u32 size;

  // From `start`. In these parts the stack pointer is not the interpreter's own.
  __u32 entry;  // the last instructions before it jumps to a trace
  __u32 entry_size;
  __u32 exit;  // the handler that traces leave by
  __u32 exit_size;

  // From a global_State.
  __u32 dispatch;  // the table that x86-64 keeps in a register
  __u32 running;   // cur_L, which jit_base follows
  __u32 traces;    // jit_State.trace
};

// The parts of RuntimeLayout::ranges.
enum bz_lua_part { BZ_LUA_INTERPRETER, BZ_LUA_TRACES, BZ_LUA_OTHER_CODE };

// global_State.vmstate is a trace's number, or one of these.
enum { BZ_LUA_VM_STATE = 184 };
enum {
  BZ_LUA_INTERPRETING = -1,
  BZ_LUA_IN_C = -2,
  BZ_LUA_COLLECTING = -3,
  BZ_LUA_EXITING = -4,
  BZ_LUA_RECORDING = -5,
  BZ_LUA_ASSEMBLING = -7,
};

enum bz_lua_type {
  BZ_LUA_STRING = 4,
  BZ_LUA_THREAD = 6,
  BZ_LUA_PROTOTYPE = 7,
  BZ_LUA_CLOSURE = 8,
  BZ_LUA_TRACE = 9,
  BZ_LUA_TABLE = 11,
};

// The object that a value refers to, or 0 if it has another type.
BZ_INLINE __u64 bz_lua_object(__u64 value, enum bz_lua_type type) {
  return ~value >> 47 == (__u64)type ? value & ((1ULL << 47) - 1) : 0;
}

// lua_State
struct bz_lua_thread {
  __u8 header[9];
  __u8 type;
  __u8 unused;
  __u8 status;
  __u64 global;
  __u64 gray;
  __u64 base;  // of the last frame that called C
  __u64 top;
  __u64 stack_end;
  __u64 stack;
  __u64 open_upvalues;
  __u64 environment;
  __u64 c_frame;  // with two flags
};

enum { BZ_LUA_YIELDED = 1 };

// GCfunc
struct bz_lua_closure {
  __u8 header[9];
  __u8 type;
  __u8 id;  // 0 for Lua, 1 for C, and more for a built-in
  __u8 upvalues;
  __u64 environment;
  __u64 gray;
  __u64 code;  // a Lua function's bytecode, which follows its prototype
  __u64 c_function;
};

// GCproto
struct bz_lua_prototype {
  __u8 header[9];
  __u8 type;
  __u8 parameters;
  __u8 slots;
  __u32 instructions;
  __u64 unused[2];
  __u64 constants;  // the objects among them lie below
  __u64 upvalue_slots;
  __u32 objects;
  __u32 numbers;
  __u32 size;
  __u8 upvalues;
  __u8 flags;
  __u16 trace;
  __u64 chunk;
  __u32 first_line;
  __u32 line_count;
  __u64 lines;
  __u64 upvalue_names;
  __u64 local_names;
};

// GCstr, before its bytes
struct bz_lua_string {
  __u8 header[9];
  __u8 type;
  __u32 id;  // a new string gets another, wherever it lies
  __u32 hash;
  __u32 length;
};

// The two slots below a frame's base hold its function and its link. That is a return address in
// bytecode, or the distance to the caller's base with one of these.
enum {
  BZ_LUA_FROM_C = 1,        // in two bits
  BZ_LUA_CONTINUATION = 2,  // two more slots have what comes next, and the caller's address
  BZ_LUA_VARARG = 3,        // the function has a second frame below its arguments
};

enum { BZ_LUA_TAIL_CALL = 0, BZ_LUA_CALLBACK = 1 };  // continuations that are no address

// How many bytes a call's instruction puts between its own base and the callee's.
BZ_INLINE __u64 bz_lua_call_distance(__u32 instruction) {
  return 16 + 8 * (instruction >> 8 & 0xff);
}

// The tags of frames. Each call of the interpreter has a BZ_LUA_VM, and then the others.
enum bz_lua_tag {
  BZ_LUA_VM = 1,      // the global_State, and its state if that is news
  BZ_LUA_IN_TRACE,    // an address, and bz_lua_hash_code. The next frame is the trace's outermost
  BZ_LUA_FUNCTION,    // a prototype, and its stamp above its place
  BZ_LUA_C_FUNCTION,  // bz_lua_c_frame
  BZ_LUA_MISSING,     // the rest could not be read
  BZ_LUA_PATTERN,     // a regular expression's code
  // The host makes these.
  BZ_LUA_COMPILED,  // as BZ_LUA_FUNCTION
  BZ_LUA_INLINED,
  BZ_LUA_NAMED,  // all of the first word. The second is an index
};

// A place is one more than an instruction's index, or 0.
enum { BZ_LUA_PLACE_BITS = 26 };

// Tells a prototype from another that comes to have its address.
BZ_INLINE __u64 bz_lua_stamp(const struct bz_lua_prototype* prototype,
                             const struct bz_lua_string* chunk) {
  __u64 hash = bz_mix(prototype->chunk, (__u64)chunk->id << 32 | chunk->length);
  hash = bz_mix(hash, (__u64)prototype->first_line << 32 | prototype->line_count);
  return bz_mix(hash, (__u64)prototype->size << 32 | prototype->instructions) >> BZ_LUA_PLACE_BITS;
}

// Closures of one function in C are one, unless upvalues tell them apart.
BZ_INLINE struct bz_frame bz_lua_c_frame(__u64 address, const struct bz_lua_closure* closure) {
  struct bz_frame frame = {0, 0, bz_tagged(closure->id, closure->c_function)};
  frame.first = bz_tagged(BZ_LUA_C_FUNCTION, closure->id == 1 && closure->upvalues ? address : 0);
  return frame;
}

// A trace keeps its address until all are flushed, and the next then lie at a random one. This
// tells them apart even so.
BZ_INLINE __u64 bz_lua_hash_code(struct bz_env* env, __u64 address) {
  __u64 words[2] = {};
  if (!bz_read_memory(env, address & ~15ULL, words, sizeof words)) return 0;
  return bz_mix(bz_mix(1, words[0]), words[1]);
}

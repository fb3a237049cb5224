// What the kernel's walk of PHP's frames and user space agree on. C, for BPF and the host.
//
// The structures are those of Zend/zend_compile.h, zend_types.h and zend_generators.h.
#pragma once

#include "agent/unwind/heap_frames.h"
#include "agent/unwind/thread_local.h"

// In bytes. Those that are the same in every version are in the structures below.
struct bz_php_offsets {
  __u16 current_call;     // executor_globals.current_execute_data
  __u8 opcode_count;      // zend_op_array.last
  __u8 opcodes;           //
  __u8 file;              //
  __u8 first_line;        //
  __u8 handler;           // of a zend_internal_function
  __u8 generator_marker;  // zend_generator.execute_fake
};

enum { BZ_PHP_GENERATOR_CALL = 56, BZ_PHP_GENERATOR_DELEGATE = 152 };

// The native frame of execute_ex, the interpreter, once its prologue is over.
struct bz_php_interpreter {
  __u64 start;
  __u32 size;
  __u16 body;          // an instruction after the prologue, from `start`
  __u16 return_slot;   // from the stack pointer
  __u16 record;        // where the frame pointer points, from the stack pointer
  __u8 has_record;     //
  __u8 holds_opcodes;  // it is the hybrid VM, in whose frame compiled code runs
  __u8 unused[4];
};

enum { BZ_PHP_MAX_LOCALS = 4096 };  // bytes

// opcache's shared memory. Code there never changes or moves, until all of it is thrown away.
struct bz_php_opcache {
  __u64 start;
  __u64 size;      // 0 if it is not known
  __u64 inode;     // tells it from another at the same address
  __u64 restarts;  // three counts, one of which rises before that happens
};

struct bz_php_settings {
  __u64 globals;     // executor_globals or, in a thread-safe build, executor_globals_offset
  __u64 globals_id;  // executor_globals_id, or 0 if the build is not thread-safe
  __u64 frameless;   // zend_flf_functions, from 8.4
  struct bz_thread_local locals;  // the start of a thread-safe build's thread-local variables
  __u64 locals_size;
  struct bz_php_opcache opcache;
  __u64 jit_start;  // the JIT's buffer
  __u64 jit_size;
  struct bz_php_interpreter interpreter;
  struct bz_php_offsets at;
};

// zend_execute_data
struct bz_php_call {
  __u64 opcode;
  __u64 unused[2];
  __u64 function;
  __u64 object;
  __u32 flags;
  __u32 arguments;
  __u64 previous;
};

enum { BZ_PHP_CALL_TOP = 1 << 17 };

// zend_function
struct bz_php_function {
  __u8 type;
  __u8 unused[3];
  __u32 flags;
  __u64 name;
  __u64 scope;
  __u64 rest[29];
};

enum { BZ_PHP_INTERNAL = 1, BZ_PHP_USER = 2, BZ_PHP_EVAL = 4, BZ_PHP_TRAMPOLINE = 1 << 18 };

// The end of a zend_op.
struct bz_php_opcode {
  __u32 extended_value;
  __u32 line;
  __u8 number;
  __u8 unused[3];
};

enum { BZ_PHP_OPCODE_BYTES = 32, BZ_PHP_FIRST_FRAMELESS = 204, BZ_PHP_LAST_FRAMELESS = 207 };

// zend_string, before its bytes
struct bz_php_string {
  __u32 references;
  __u32 flags;
  __u64 hash;  // 0 until something needs it
  __u64 length;
};

enum { BZ_PHP_PERMANENT = 1 << 8, BZ_PHP_CLASS_NAME = 8 };

// A frame's address is its function's, with these flags.
enum {
  BZ_PHP_ENTRY = 1,       // the interpreter was called for it
  BZ_PHP_DELEGATING = 2,  // a generator in `yield from`. A series of them comes outermost first
  BZ_PHP_FRAMELESS = 4,   // an internal function that is known only by its caller's opcode
  BZ_PHP_FLAGS = 7,
};

// Its `second` is the function's stamp, and below that its line's distance from the first.
//
// A stamp is a hash of the function's name, class, file and first line, so it is the same in every
// worker and request, wherever the function lies. But a worker's page tables lack the pages of
// opcache that it has not touched, and the kernel cannot read those. A stamp without
// BZ_PHP_BY_CONTENT is then made of the strings' addresses.
enum { BZ_PHP_LINE_BITS = 16, BZ_PHP_NO_LINE = 0xffff, BZ_PHP_BY_CONTENT = 1 };

// A function that is new comes with these texts and its first line. The chain's end has `globals`.
enum { BZ_PHP_NAME, BZ_PHP_CLASS, BZ_PHP_FILE, BZ_PHP_TEXTS };

// The frames that are on the stack, by their `first`.
enum { BZ_PHP_COMPILED = 1, BZ_PHP_PATTERN };

// Where the hybrid VM keeps its call and its opcode: r14 and r15, or x27 and x28.
#ifdef BZ_X86_64
enum { BZ_PHP_CALL_REGISTER = 14, BZ_PHP_OPCODE_REGISTER = 15 };
#else
enum { BZ_PHP_CALL_REGISTER = 27, BZ_PHP_OPCODE_REGISTER = 28 };
#endif

BZ_INLINE __u64 bz_php_member(const struct bz_php_function* function, __u8 offset) {
  typedef __u64 word __attribute__((may_alias));
  return ((const word*)function)[offset / 8] >> offset % 8 * 8;
}

// What the kernel's walk of an Erlang process's stack and user space agree on. C, for BPF and the
// host.
#pragma once

#include "agent/unwind/step.h"

// Fragments are the routines that all compiled modules share. A walk treats these specially.
enum bz_beam_role {
  BZ_BEAM_MAIN,       // process_main, a scheduler's loop
  BZ_BEAM_YIELD,      // dispatch_return, which takes a return address off the stack
  BZ_BEAM_LIGHT_BIF,  // calls a built-in, which has no frame on the stack
  BZ_BEAM_HEAVY_BIF,  // these two are jumped to from the function that they stand for
  BZ_BEAM_NIF,
  BZ_BEAM_COLLECT,
  BZ_BEAM_ROLES,
};

// An array of ErtsSchedulerData.
struct bz_beam_schedulers {
  __u64 first;
  __u32 count;
  __u32 stride;
};

struct bz_beam_settings {
  __u64 ranges;        // a sorted table of modules for each code index; 0 until the VM has started
  __u64 active_index;  // the one in use
  __u64 epoch;         // a count that rises before any code is freed
  __u64 normal_exit;   // the return address at the bottom of every stack
  __u64 fragments;
  __u64 stubs;  // the functions by which a process starts, exits and is traced
  __u32 fragments_size;
  __u32 stubs_size;
  struct bz_beam_schedulers normal, dirty;
  struct {
    __u32 start;  // from `fragments`
    __u32 size;
  } roles[BZ_BEAM_ROLES];

  // Offsets, in bytes.
  __u16 heap_end;  // these three are of a Process
  __u16 current;
  __u16 state;
  __u16 checksum;    // of a module's header
  __u16 export_mfa;  // of an Export
  __u16 registers;   // from a scheduler's registers to where the JIT's own register points

  __u32 has_callers;  // user space knows the native frames below process_main
};

// The kernel sends every word that may be a return address, and the host proves or drops each.
enum bz_beam_tag {
  BZ_BEAM_BEGIN,       // `second` is the epoch
  BZ_BEAM_FRAGMENT,    // or a stub
  BZ_BEAM_COLLECTING,  // the process collects its garbage
  // A built-in or a NIF. The address is its arity above its module's atom; `second` is its name's.
  BZ_BEAM_NATIVE,
  // Within an instruction of a module. `second` has the module's stamp, or 0, above a place.
  BZ_BEAM_CODE,
  BZ_BEAM_END,   // `second` has a bz_stop above the place of `normal_exit`
  BZ_BEAM_BUSY,  // only the host has these two
  BZ_BEAM_UNKNOWN,
};

// Where an address was found.
enum {
  BZ_BEAM_OFF_STACK,     // it is that of the code that runs
  BZ_BEAM_SUSPENDED_AT,  // where a process will resume, with all its slots written
  BZ_BEAM_IN_LINK,       // arm64's link register, which may be stale
  BZ_BEAM_FIRST_SLOT,
};

enum {
  BZ_BEAM_MOST_SLOTS = 16384,
  BZ_BEAM_MOST_SCHEDULERS = 512,  // of each array
};

// ---- The VM's own constants, which are the same from OTP 25 to 29

enum {
  BZ_BEAM_CODE_INDEXES = 3,
  BZ_BEAM_PROCESS_STOP = 88,  // its stack pointer, unless that is in a register
  BZ_BEAM_SCHEDULER_THREAD = 32,
  BZ_BEAM_SCHEDULER_PROCESS = 168,
  BZ_BEAM_REGISTERS_EXPORT = 16,  // where BZ_BEAM_LIGHT_BIF keeps its built-in's Export
  BZ_BEAM_ATOM_BITS = 6,
  BZ_BEAM_ATOM_TAG = 0xb,
};

// Of a Process's state.
enum {
  BZ_BEAM_EXITING = 1 << 11,
  BZ_BEAM_ACTIVE = 1 << 13,
  BZ_BEAM_RUNNING = 1 << 15,
  BZ_BEAM_SUSPENDED = 1 << 16,
  BZ_BEAM_IN_GC = 1 << 17,
  BZ_BEAM_RUNNING_SYSTEM = 1 << 21,
  BZ_BEAM_RUNNING_DIRTY = 1 << 29,
  BZ_BEAM_RUNNING_DIRTY_SYSTEM = 1 << 30,
};

struct bz_beam_mfa {
  __u64 module;
  __u64 function;
  __u64 arity;
};

BZ_INLINE bool bz_beam_is_atom(__u64 term) {
  return term % (1 << BZ_BEAM_ATOM_BITS) == BZ_BEAM_ATOM_TAG &&
         term >> (32 + BZ_BEAM_ATOM_BITS) == 0;
}

BZ_INLINE bool bz_beam_is_mfa(const struct bz_beam_mfa* mfa) {
  return bz_beam_is_atom(mfa->module) && bz_beam_is_atom(mfa->function) && mfa->arity < 256;
}

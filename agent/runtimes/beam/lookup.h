// What a walk looks up in the VM: modules, schedulers, and where a call of C left the stack
// pointer. C, for BPF and the host.
#pragma once

#include "agent/runtimes/beam/frames.h"

struct bz_beam_module {
  __u64 start;  // its header
  __u32 size;
  __u32 stamp;  // differs between any two versions of its code; 0 if it could not be read
};

struct bz_beam_scheduler {
  __u64 data;  // 0 for any other thread
  __u64 is_dirty;
};

struct bz_beam {
  struct bz_beam_settings vm;
  struct bz_beam_module module;  // the last one found
  struct bz_beam_scheduler scheduler;
  __u64 low, high;  // of a search
  __u64 key;        // for the kernel's caches
  __u64 code[8];
  __u32 recent;  // the last bytes of `code` that were looked at
  __u32 epoch;

  // The Erlang stack, while it is read.
  __u64 top, at, end;
  __u64 last;  // the last word that was taken
  __u32 turns;
  bool scanning;
  bool in_fragment;  // the address that the fragment returns to is yet to come
  bool in_process;   // the stack is not the thread's own
  bool is_young;
};

// Fills in `beam->module`, or empties it.
BZ_INLINE bool bz_beam_find_module(struct bz_env* env, struct bz_beam* beam, __u64 address) {
  enum { TABLE_BYTES = 32, MOST_STEPS = 20 };
  __u32 index = 0;
  __u64 table[2] = {};  // its entries and their count
  beam->module.size = 0;
  if (!bz_read_memory(env, beam->vm.active_index, &index, sizeof index) ||
      index >= BZ_BEAM_CODE_INDEXES ||
      !bz_read_memory(env, beam->vm.ranges + (__u64)TABLE_BYTES * index, table, sizeof table)) {
    return false;
  }
  beam->low = 0;
  beam->high = table[1];
  __u64 range[2] = {};
  for (int i = 0; i < MOST_STEPS && beam->low < beam->high; ++i) {
    const __u64 middle = (beam->low + beam->high) / 2;
    if (!bz_read_memory(env, table[0] + sizeof range * middle, range, sizeof range)) return false;
    if (address < range[0]) {
      beam->high = middle;
    } else if (address >= range[1]) {
      beam->low = middle + 1;
    } else {
      break;
    }
  }
  if (address < range[0] || address >= range[1] || range[1] - range[0] > 1U << 30) return false;
  // The VM writes code through another mapping, so the kernel may find these pages absent.
  const __u64 md5 = bz_read_word(env, bz_read_word(env, range[0] + beam->vm.checksum));
  beam->module.start = range[0];
  beam->module.size = range[1] - range[0];
  beam->module.stamp = md5 != 0 ? bz_mix(bz_mix(md5, range[0]), range[1]) | 1 : 0;
  return true;
}

// The verifier follows each turn of a loop, so a long search is made of short ones.
enum { BZ_BEAM_SCHEDULERS_AT_ONCE = 16 };

// A pthread_t is the thread pointer, or a little below it.
BZ_ALWAYS_APART(int, bz_beam_search_schedulers, bz_beam, beam, (__u64 thread_pointer, __u32 from),
                (thread_pointer, from)) {
  if (!env || !beam) return false;
  const struct bz_beam_schedulers all = beam->scheduler.is_dirty ? beam->vm.dirty : beam->vm.normal;
  for (__u32 i = 0; i < BZ_BEAM_SCHEDULERS_AT_ONCE && from + i < all.count; ++i) {
    beam->scheduler.data = all.first + (__u64)(from + i) * all.stride;
    if (thread_pointer - bz_read_word(env, beam->scheduler.data + BZ_BEAM_SCHEDULER_THREAD) < 4096)
      return true;
  }
  return false;
}

BZ_INLINE void bz_beam_find_scheduler(struct bz_env* env, struct bz_beam* beam,
                                      __u64 thread_pointer) {
  for (__u32 i = 0; i < 2 * BZ_BEAM_MOST_SCHEDULERS; i += BZ_BEAM_SCHEDULERS_AT_ONCE) {
    beam->scheduler.is_dirty = i < BZ_BEAM_MOST_SCHEDULERS;
    if (bz_beam_search_schedulers(env, beam, thread_pointer, i % BZ_BEAM_MOST_SCHEDULERS)) return;
  }
  beam->scheduler.data = 0;
}

// Compiled code keeps the Erlang stack pointer in a register during a call of C, unless that may
// need the stack. The other place is then stale. The way in which it is restored tells which.
enum bz_beam_kept { BZ_BEAM_LOST, BZ_BEAM_IN_REGISTER, BZ_BEAM_IN_PROCESS };

// Looks from `pc` to the end of `beam->code`, which has the aligned bytes around it.
BZ_ALWAYS_APART(int, bz_beam_search_code, bz_beam, beam, (__u64 pc), (pc)) {
  if (!env || !beam) return BZ_BEAM_LOST;
#ifdef BZ_X86_64
  beam->low = pc % sizeof beam->code;  // in memory, where the verifier does not track it
  for (__u32 i = 0; i < sizeof beam->code; ++i) {
    if (i < *(volatile __u64*)&beam->low) continue;
    beam->recent = (beam->recent << 8 | ((const __u8*)beam->code)[i]) & 0xffffff;
    if (beam->recent == 0x4889ec) return BZ_BEAM_IN_REGISTER;  // mov %rbp, %rsp
    if (beam->recent == 0x498b65) return BZ_BEAM_IN_PROCESS;   // mov stop(%r13), %rsp
  }
#else
  for (__u32 i = 0; i < sizeof beam->code / 4; ++i) {
    if (4 * i < pc % sizeof beam->code) continue;
    const __u32 word = beam->code[i / 2] >> i % 2 * 32;
    // ldp x23, x20, [x21, htop], or ldr x20, [x21, stop]
    if (word == 0xa94552b7 || word == 0xf9402eb4) return BZ_BEAM_IN_PROCESS;
    // br, blr, ret or bl
    if (word >> 24 == 0xd6 || word >> 26 == 0x25) return BZ_BEAM_IN_REGISTER;
  }
#endif
  return BZ_BEAM_LOST;
}

BZ_INLINE __u32 bz_beam_find_kept(struct bz_env* env, struct bz_beam* beam, __u64 pc) {
  enum { MOST_PIECES = 64 };
  beam->recent = 0;
  for (int i = 0; i < MOST_PIECES; ++i) {
    const __u64 piece = pc & ~(sizeof beam->code - 1);
    if (!bz_read_memory(env, piece, beam->code, sizeof beam->code)) break;
    const __u32 kept = bz_beam_search_code(env, beam, pc);
    if (kept != BZ_BEAM_LOST) return kept;
    pc = piece + sizeof beam->code;
  }
  return BZ_BEAM_LOST;
}

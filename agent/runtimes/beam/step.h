// Takes the frames of the Erlang process that a scheduler runs. C, for BPF and the host.
//
// A process's stack is at the end of its heap. It holds terms, whose lowest two bits are never both
// clear, and return addresses, whose are. Only the innermost frame may have slots that are yet to
// be written, and the host knows that frame's size from its code.
#pragma once

#include "agent/runtimes/beam/lookup.h"
#include "agent/unwind/frame_pointer.h"

#ifdef BZ_X86_64
enum { BZ_BEAM_REG_REGISTERS = 3, BZ_BEAM_REG_STACK = BZ_REG_FP, BZ_BEAM_REG_PROCESS = 13 };
#else
enum { BZ_BEAM_REG_REGISTERS = 19, BZ_BEAM_REG_STACK = 20, BZ_BEAM_REG_PROCESS = 21 };
#endif

// As bz_beam_find_module and bz_beam_find_kept. The kernel remembers their results.
static inline bool bz_beam_module_at(struct bz_env* env, struct bz_beam* beam, __u64 address);
static inline __u32 bz_beam_kept_at(struct bz_env* env, struct bz_beam* beam, __u64 pc);

BZ_INLINE void bz_beam_push(struct bz_env* env, struct bz_walk* walk, enum bz_beam_tag tag,
                            __u64 address, __u64 second) {
  bz_push(env, walk, walk->stepper, bz_tagged(tag, address), second);
}

// For an address in `beam->module`, or in none if that is empty.
BZ_INLINE void bz_beam_push_code(struct bz_env* env, const struct bz_beam* beam,
                                 struct bz_walk* walk, __u64 address, __u32 place) {
  const __u64 stamp = beam->module.size != 0 ? beam->module.stamp : 0;
  bz_beam_push(env, walk, BZ_BEAM_CODE, address, stamp << 32 | place);
}

// Atoms are never freed, so these need no proof.
BZ_INLINE void bz_beam_push_native(struct bz_env* env, struct bz_walk* walk, __u64 address) {
  struct bz_beam_mfa mfa = {0, 0, 0};
  if (bz_read_memory(env, address, &mfa, sizeof mfa) && bz_beam_is_mfa(&mfa)) {
    bz_beam_push(env, walk, BZ_BEAM_NATIVE, mfa.arity << 32 | mfa.module >> BZ_BEAM_ATOM_BITS,
                 mfa.function >> BZ_BEAM_ATOM_BITS);
  }
}

// The host adds the frames below, which are the same for every scheduler at all times. It is asked
// for once, to find them.
BZ_INLINE void bz_beam_end(struct bz_env* env, struct bz_beam* beam, struct bz_walk* walk,
                           __u64 stop, __u32 place) {
  beam->scanning = false;
  walk->stop = BZ_WALKING;
  bz_beam_push(env, walk, BZ_BEAM_END, 0, stop << 32 | place);
  if (walk->stop == BZ_WALKING && !(walk->stepper & BZ_ON_HEAP))
    walk->stop = beam->vm.has_callers ? BZ_STOP_ROOT : BZ_STOP_NEEDS_HOST;
}

BZ_INLINE void bz_beam_scan_from(struct bz_beam* beam, __u64 top, __u64 end, bool in_process) {
  beam->top = beam->at = top;
  beam->end = end;
  beam->last = beam->turns = 0;
  beam->in_process = in_process;
  beam->scanning = true;
}

BZ_INLINE void bz_beam_scan_process(struct bz_env* env, struct bz_beam* beam, __u64 process) {
  bz_beam_scan_from(beam, bz_read_word(env, process + BZ_BEAM_PROCESS_STOP),
                    bz_read_word(env, process + beam->vm.heap_end), true);
}

BZ_INLINE __u32 bz_beam_role_of(const struct bz_beam_settings* vm, __u64 address) {
  for (__u32 role = 0; role < BZ_BEAM_ROLES; ++role) {
    if (address - vm->fragments - vm->roles[role].start < vm->roles[role].size) return role;
  }
  return BZ_BEAM_ROLES;
}

BZ_INLINE bool bz_beam_is_fragment(const struct bz_beam_settings* vm, __u64 address) {
  return address - vm->fragments < vm->fragments_size;
}

BZ_INLINE bool bz_beam_may_return_to(const struct bz_beam* beam, __u64 word) {
  enum { LEAST = 1 << 16, FRAME_BYTES = 8 * 1040, PUSHED = 32, FIRST_FRAMES = 256 };
  const __u64 offset = beam->at - beam->top;
  // With +JPperf, frames are linked by pointers.
  if (word < LEAST || word >> BZ_TAG_SHIFT != 0 || word - beam->at < FRAME_BYTES) return false;
  // Erlang's own stack traces show a function that calls itself once, too.
  if (word % 4 == 0) return word != beam->last || offset < FIRST_FRAMES;
  // A call of a fragment need not be aligned. It may go through a jump at the module's end.
  return beam->in_fragment ? offset < PUSHED
                           : offset == 0 && word - beam->module.start < beam->module.size;
}

// Takes the next frame from the stack, if that is near.
BZ_INLINE void bz_beam_scan(struct bz_env* env, struct bz_beam* beam, struct bz_walk* walk) {
  enum { WORDS = 32, MOST_TURNS = BZ_MAX_FRAMES - 8, BELOW = 8 };
  if (++beam->turns > MOST_TURNS || beam->at - beam->top >= 8ULL * BZ_BEAM_MOST_SLOTS ||
      walk->depth + (walk->stepper & BZ_ON_HEAP ? walk->max_depth / 8 : 0) + BELOW >
          walk->max_depth) {
    bz_beam_end(env, beam, walk, BZ_STOP_TOO_DEEP, 0);
    return;
  }
  __u64 word = 0;
  int passed = 0;
  for (; passed < WORDS; ++passed) {
    if (beam->at >= beam->end) walk->stop = BZ_STOP_BAD_STACK;
    if (walk->stop != BZ_WALKING || !bz_read_stack(env, walk, beam->at, &word) ||
        bz_beam_may_return_to(beam, word)) {
      break;
    }
    beam->at += 8;
  }
  if (passed == WORDS) return;
  const __u32 place = BZ_BEAM_FIRST_SLOT + (beam->at - beam->top) / 8;
  beam->at += 8;
  if (walk->stop != BZ_WALKING || word == beam->vm.normal_exit) {
    bz_beam_end(env, beam, walk, walk->stop != BZ_WALKING ? walk->stop : (__u8)BZ_STOP_ROOT, place);
  } else if (beam->in_fragment && bz_beam_is_fragment(&beam->vm, word)) {
    bz_beam_push(env, walk, BZ_BEAM_FRAGMENT, word - 1, 0);
  } else if (bz_beam_module_at(env, beam, word - 1) || !beam->in_fragment) {
    bz_beam_push_code(env, beam, walk, word - 1, place);
    beam->last = word;
    beam->in_fragment = false;
  }
}

// Begins the frames of a dirty scheduler, which runs only C. False if it has no process.
BZ_INLINE bool bz_beam_enter_dirty(struct bz_env* env, struct bz_beam* beam, struct bz_walk* walk) {
  const __u64 process = bz_read_word(env, beam->scheduler.data + BZ_BEAM_SCHEDULER_PROCESS);
  const __u32 state = process != 0 ? bz_read_word(env, process + beam->vm.state) : 0;
  if (!(state & (BZ_BEAM_RUNNING_DIRTY | BZ_BEAM_RUNNING_DIRTY_SYSTEM)) || state & BZ_BEAM_EXITING)
    return false;
  bz_beam_push(env, walk, BZ_BEAM_BEGIN, 0, beam->epoch);
  if (state & BZ_BEAM_IN_GC) bz_beam_push(env, walk, BZ_BEAM_COLLECTING, 0, 0);
  if (state & BZ_BEAM_RUNNING_DIRTY)
    bz_beam_push_native(env, walk, bz_read_word(env, process + beam->vm.current));
  beam->in_fragment = false;
  bz_beam_scan_process(env, beam, process);
  return true;
}

// Goes on from a call of C, or the instructions around one. `pc` is in the code that made it.
BZ_INLINE void bz_beam_leave_c(struct bz_env* env, struct bz_beam* beam, struct bz_walk* walk,
                               __u64 pc, __u32 role, __u64 registers) {
  const __u32 c_frames = walk->depth - 2;  // all but BZ_BEAM_BEGIN and the fragment
  const __u64 process = bz_knows(walk, BZ_BEAM_REG_PROCESS)
                            ? walk->regs[BZ_BEAM_REG_PROCESS]
                            : bz_read_word(env, beam->scheduler.data + BZ_BEAM_SCHEDULER_PROCESS);
  const __u32 state = bz_read_word(env, process + beam->vm.state);
  beam->in_process = true;
  if (state & BZ_BEAM_EXITING) {
    bz_beam_end(env, beam, walk, BZ_STOP_ROOT, BZ_BEAM_OFF_STACK);
    return;
  }
  if (state & BZ_BEAM_IN_GC || role == BZ_BEAM_COLLECT)
    bz_beam_push(env, walk, BZ_BEAM_COLLECTING, 0, 0);
  // The C function that calls a NIF has yet to make it current, in its first instructions.
  const bool in_nif = role == BZ_BEAM_NIF && c_frames > 1;
  if (walk->after_call && (role == BZ_BEAM_LIGHT_BIF || role == BZ_BEAM_HEAVY_BIF || in_nif)) {
    bz_beam_push_native(
        env, walk,
        role == BZ_BEAM_LIGHT_BIF
            ? bz_read_word(env, registers + BZ_BEAM_REGISTERS_EXPORT) + beam->vm.export_mfa
            : bz_read_word(env, process + beam->vm.current));
  }
  const __u32 kept =
      role < BZ_BEAM_ROLES ? (__u32)BZ_BEAM_IN_PROCESS : bz_beam_kept_at(env, beam, pc);
  if (kept == BZ_BEAM_IN_PROCESS && state != 0) {
    bz_beam_scan_process(env, beam, process);
    if (state & BZ_BEAM_IN_GC) beam->end = ~0ULL;  // the stack moves before its heap's end does
  } else if (kept == BZ_BEAM_IN_REGISTER && bz_knows(walk, BZ_BEAM_REG_STACK)) {
    bz_beam_scan_from(beam, walk->regs[BZ_BEAM_REG_STACK], ~0ULL, true);
  } else {
    bz_beam_end(env, beam, walk, BZ_STOP_FRAMES_ON_HEAP, 0);
  }
}

// Begins the frames of a normal scheduler, at compiled code.
BZ_INLINE void bz_beam_enter(struct bz_env* env, struct bz_beam* beam, struct bz_walk* walk) {
  enum { NEAR = 256 };
  const struct bz_beam_settings* vm = &beam->vm;
  const __u64 address = bz_code_address(walk), sp = walk->regs[BZ_REG_SP];
  const bool in_stub = address - vm->stubs < vm->stubs_size;
  beam->in_fragment = bz_beam_is_fragment(vm, address);
  if (!in_stub && !beam->in_fragment && !bz_beam_module_at(env, beam, address)) {
    // A NIF has made this code.
    walk->stepper = BZ_STEPPER_NATIVE;
    if (bz_push(env, walk, BZ_STEPPER_NATIVE, address, sp)) bz_step_frame_pointer(env, walk);
    return;
  }
  const __u32 role = bz_beam_role_of(vm, address);
  bz_beam_push(env, walk, BZ_BEAM_BEGIN, 0, beam->epoch);
  if (!in_stub && !beam->in_fragment) {
    bz_beam_push_code(env, beam, walk, address, BZ_BEAM_OFF_STACK);
  } else if (role != BZ_BEAM_MAIN) {
    bz_beam_push(env, walk, BZ_BEAM_FRAGMENT, address, 0);
  }
  // A scheduler may collect for the process that it is about to run. The host is too late to tell.
  if (role == BZ_BEAM_MAIN && walk->after_call && bz_thread_pointer(env) != 0) {
    const __u64 process = bz_read_word(env, beam->scheduler.data + BZ_BEAM_SCHEDULER_PROCESS);
    if (process != 0 && bz_read_word(env, process + vm->state) & BZ_BEAM_IN_GC)
      bz_beam_push(env, walk, BZ_BEAM_COLLECTING, 0, 0);
  }
  if (in_stub || role <= BZ_BEAM_YIELD) {
    bz_beam_end(env, beam, walk, BZ_STOP_ROOT, BZ_BEAM_OFF_STACK);
    return;
  }

  // A scheduler's registers are on its thread's stack, and C's frames begin right below them.
  const __u64 registers = bz_knows(walk, BZ_BEAM_REG_REGISTERS)
                              ? walk->regs[BZ_BEAM_REG_REGISTERS] - vm->registers
                              : bz_read_word(env, beam->scheduler.data);
  __u64 caller = 0;  // of a fragment that has a frame there
  if (beam->in_fragment && registers - sp - 1 < NEAR &&
      !bz_read_stack(env, walk, registers - 8, &caller)) {
    return;
  }
#ifdef BZ_X86_64
  // Otherwise the processor's stack is the Erlang process's.
  if (walk->after_call || registers - sp <= NEAR) {
    bz_beam_leave_c(env, beam, walk, caller != 0 ? caller : walk->pc, role, registers);
  } else {
    bz_beam_scan_from(beam, sp, ~0ULL, false);
  }
#else
  const bool has_link = !walk->after_call && bz_knows(walk, BZ_REG_LINK);
  const __u64 link = has_link ? walk->regs[BZ_REG_LINK] : 0;
  const bool stands_in = role == BZ_BEAM_HEAVY_BIF || role == BZ_BEAM_NIF;
  if (beam->in_fragment && caller == 0 && !stands_in) caller = link;
  if (walk->after_call) {
    bz_beam_leave_c(env, beam, walk, walk->pc, role, registers);
  } else {
    bz_beam_scan_from(beam, walk->regs[BZ_BEAM_REG_STACK], ~0ULL, true);
  }
  if (!beam->scanning) return;
  if (link == vm->normal_exit) {
    bz_beam_end(env, beam, walk, BZ_STOP_ROOT, BZ_BEAM_OFF_STACK);
  } else if (!beam->in_fragment) {
    if (has_link && bz_beam_module_at(env, beam, link - 1))
      bz_beam_push_code(env, beam, walk, link - 1, BZ_BEAM_IN_LINK);
  } else if (!stands_in && !bz_beam_module_at(env, beam, caller - 1)) {
    bz_beam_end(env, beam, walk, BZ_STOP_FRAMES_ON_HEAP, 0);
  }
#endif
  if (beam->scanning && caller != 0 && bz_beam_module_at(env, beam, caller - 1)) {
    bz_beam_push_code(env, beam, walk, caller - 1, BZ_BEAM_OFF_STACK);
    beam->in_fragment = false;
  }
}

// Frames on x86-64. Small methods keep no frame pointer, and one that has replaced another on the
// stack has two. So this goes by the unwind codes that the JIT writes for the runtime's own walks,
// which are those of Windows. C, for BPF and the host.
#pragma once

#include "agent/runtimes/dotnet/lookup.h"

enum { BZ_NET_RBP = 5 };  // as instructions and unwind codes number it

BZ_INLINE void bz_net_set_frame(struct bz_net* net, __u64 frame_words, __u64 saved_fp) {
  if (frame_words >> BZ_NET_FRAME_BITS != 0 || saved_fp >> BZ_NET_SAVED_BITS != 0)
    net->failed = true;
  net->site.frame_words = frame_words;
  net->site.saved_fp = saved_fp;
}

// Codes do not describe an epilogue, which is always an adjustment of rsp, pops, and a return or a
// jump. True if `pc` is past that adjustment.
BZ_ALWAYS_APART(int, bz_net_in_epilogue, bz_net, net, (__u64 pc), (pc)) {
  enum { LONGEST = 16, REX_B = 0x41, POP = 0x58, POP_RBP = 0x5d };
  if (!env || !net) return false;
  const __u8* code = net->buffer.bytes;
  const __u64 left = net->function.start + net->function.size - pc;
  net->buffer.words[0] = net->buffer.words[1] = 0;
  if (!bz_net_read_some(env, net, pc, left < LONGEST ? left : (__u64)LONGEST)) return false;

  // In memory, since a verifier that follows their values goes down every path of the loop.
  volatile __u64* pops = &net->buffer.words[2];
  volatile __u64* saved_fp = &net->buffer.words[3];
  *pops = 0;
  *saved_fp = 0;
  for (int i = 0; i < LONGEST; ++i) {
    if (code[i] == REX_B) continue;
    if ((code[i] & 0xf8) != POP) break;
    *pops = *pops + 1;
    if (*saved_fp != 0 || (code[i] == POP_RBP && (i == 0 || code[i - 1] != REX_B)))
      *saved_fp = *saved_fp + 1;
  }
  bz_net_set_frame(net, *pops, *saved_fp);
  const __u64 target = pc + 5 + (__s32)(net->buffer.words[0] >> 8);
  // The jump of a tail call has a REX.W prefix that it does not need, and that of a switch has not.
  return *pops != 0 || code[0] == 0xc3 || (code[0] == 0xff && code[1] == 0x25) ||
         ((code[0] & 0xf8) == 0x48 && code[1] == 0xff && (code[2] & 0x38) == 0x20) ||
         (code[0] == 0xe9 && target - net->function.start >= net->function.size);
}

// What is known partway through the codes, in words from rsp or rbp.
struct bz_net_undone {
  __u64 top;
  __u64 above_fp;  // the word after the one that holds rbp, or 0
};

// Undoes one instruction of a prologue, if it has been run. Gives the number of its code's slots,
// or 0 for one that the JIT does not write.
BZ_INLINE __u32 bz_net_undo(struct bz_net* net, const __u16* slots, __u32 frame_offset, __u64 done,
                            struct bz_net_undone* undone) {
  enum { PUSH, LARGE_ALLOC, SMALL_ALLOC, SET_FP, SAVE, FAR_SAVE, FAR_SET_FP = 11 };
  const __u32 operation = slots[0] >> 8 & 15;
  const __u32 info = slots[0] >> 12;
  const __u64 far = slots[1] | (__u32)slots[2] << 16;
  const bool has_run = slots[0] % 256 <= done;
  switch (operation) {
    case PUSH:
      if (has_run) ++undone->top;
      if (has_run && info == BZ_NET_RBP) undone->above_fp = undone->top;
      return 1;
    case SMALL_ALLOC:
      if (has_run) undone->top += info + 1;
      return 1;
    case LARGE_ALLOC:
      if (has_run) undone->top += info == 0 ? slots[1] : far / 8;
      return info == 0 ? 2 : 3;
    case SET_FP:
    case FAR_SET_FP:
      if (has_run) undone->top = -2 * (operation == SET_FP ? frame_offset : far);
      if (has_run) net->site.from_fp = 1;
      return operation == SET_FP ? 1 : 3;
    default:
      return operation == SAVE ? 2 : operation == FAR_SAVE ? 3 : 0;
  }
}

// The codes go from the prologue's last instruction to its first. After on-stack replacement, they
// go on over the frame that was replaced.
BZ_ALWAYS_APART(int, bz_net_undo_prologue, bz_net, net, (__u64 done), (done)) {
  enum { MOST_SLOTS = 40, CHAINED = 0x20 };
  if (!env || !net) return 0;
  const __u32 header = bz_net_u32(env, net, net->function.unwind_info);
  const __u64 count = header >> 16 & 255;
  if (count > MOST_SLOTS || (header & CHAINED)) net->failed = true;
  if (net->failed || !bz_net_read_some(env, net, net->function.unwind_info + 4, 2 * count))
    return 0;
  // In memory, so that the verifier does not follow each value that they may have.
  struct bz_net_undone* undone = (struct bz_net_undone*)&net->buffer.words[13];
  volatile __u64* next = &net->buffer.words[15];
  undone->top = undone->above_fp = 0;
  *next = 0;
  for (int i = 0; i < MOST_SLOTS; ++i) {
    const __u64 at = *next;
    if (at >= count || at >= MOST_SLOTS) break;
    const __u32 size = bz_net_undo(net, &net->buffer.halves[at], header >> 28, done, undone);
    if (size == 0) net->failed = true;
    *next = at + size;
  }
  bz_net_set_frame(net, undone->top, undone->above_fp ? undone->top + 1 - undone->above_fp : 0);
  return 0;
}

// Fills in the rest of `net->site`, for a method.
BZ_INLINE void bz_net_find_frame(struct bz_env* env, struct bz_net* net, __u64 pc,
                                 bool after_call) {
  if (after_call || !bz_net_in_epilogue(env, net, pc))
    bz_net_undo_prologue(env, net, pc - net->function.start);
}

BZ_INLINE void bz_net_leave_method(struct bz_env* env, const struct bz_net* net,
                                   struct bz_walk* walk) {
  const bool from_fp = net->site.from_fp;
  const __u64 saved_fp = net->site.saved_fp;
  if (from_fp && !bz_knows(walk, BZ_REG_FP)) {
    walk->stop = BZ_STOP_UNSUPPORTED_RULE;
    return;
  }
  const __u64 top =
      (from_fp ? walk->regs[BZ_REG_FP] : walk->regs[BZ_REG_SP]) + 8 * (__u64)net->site.frame_words;
  __u64 pc = 0;
  if (saved_fp != 0 && !bz_read_stack(env, walk, top - 8 * saved_fp, &walk->regs[BZ_REG_FP]))
    return;
  if (!bz_read_stack(env, walk, top, &pc)) return;
  if (pc == 0 || top < walk->regs[BZ_REG_SP]) walk->stop = BZ_STOP_BAD_STACK;
  bz_return_to(walk, pc, top + 8, (saved_fp != 0 ? ~0U : walk->known) & 1U << BZ_REG_FP);
}

// No stub has a frame, but those that go on to find their target push a word or two for that.
BZ_INLINE void bz_net_leave_stub(struct bz_env* env, struct bz_net* net, struct bz_walk* walk) {
  enum { MOST_PUSHED = 2 };
  const __u64 kind = net->site.offset;
  const bool pushes =
      kind == BZ_NET_STUB_RESOLVE || kind == BZ_NET_STUB_LOOKUP || kind == BZ_NET_STUB_IMPORT;
  for (__u64 pushed = 0; pushed <= MOST_PUSHED; ++pushed) {
    const __u64 slot = walk->regs[BZ_REG_SP] + 8 * pushed;
    __u64 pc = 0;
    if (!bz_read_stack(env, walk, slot, &pc)) return;
    if (pushes) bz_net_find_code(env, net, pc - 1);
    if (!pushes || (!net->failed && net->site.tag > BZ_NET_STUB)) {
      bz_return_to(walk, pc, slot + 8, walk->known);
      return;
    }
  }
  walk->stop = BZ_STOP_NO_FRAME_INFO;
}

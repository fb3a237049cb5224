// Frames on arm64, where every method and funclet saves a frame record. A funclet leaves its
// method's in the frame pointer, so its caller is the method's. C, for BPF and the host.
#pragma once

#include "agent/runtimes/dotnet/lookup.h"
#include "agent/unwind/frame_pointer.h"

enum { BZ_NET_LONGEST_EDGE = 31 };  // instructions in a prologue or an epilogue

// These two are given the `count` instructions that come before the interrupted one.

// `code` starts with the function.
BZ_INLINE bool bz_net_has_linked(const __u32* code, __u64 count) {
  for (__u64 i = 0; i < BZ_NET_LONGEST_EDGE && i < count; ++i) {
    if ((code[i] & 0xffc003ff) == 0x910003fd) return true;  // add x29, sp, #n
  }
  return false;
}

BZ_INLINE bool bz_net_has_unlinked(const __u32* code, __u64 count) {
  bool unlinked = false;
  for (__u64 i = 0; i < BZ_NET_LONGEST_EDGE && i < count; ++i) {
    const bool loads_record = (code[i] & 0xfe407fff) == 0xa8407bfd;  // ldp x29, x30, [sp...
    const bool goes_on = (code[i] & 0x3a4003e0) == 0x284003e0 ||     // ldp from sp
                         (code[i] & 0xfac003e0) == 0xf84003e0 ||     // ldr from sp
                         (code[i] & 0xff8003ff) == 0x910003ff;       // add sp, sp, #n
    unlinked = loads_record || (unlinked && goes_on);
  }
  return unlinked;
}

BZ_ALWAYS_APART(int, bz_net_has_record, bz_net, net, (__u64 pc), (pc)) {
  if (!env || !net) return false;
  const __u64 done = (pc - net->function.start) / 4;
  const __u64 count = done < BZ_NET_LONGEST_EDGE ? done : (__u64)BZ_NET_LONGEST_EDGE;
  const __u32* code = net->buffer.instructions;
  if (!bz_net_read_some(env, net, pc - 4 * count, 4 * count) || bz_net_has_unlinked(code, count))
    return false;
  if (done > count || bz_net_has_linked(code, count)) return true;
  // A funclet does not set the frame pointer, but a call shows that it is past its prologue.
  for (__u64 i = 0; i < BZ_NET_LONGEST_EDGE && i < count; ++i) {
    if ((code[i] & 0xfc000000) == 0x94000000 || (code[i] & 0xfffffc1f) == 0xd63f0000) return true;
  }
  return false;
}

// Fills in the rest of `net->site`, for a method.
BZ_INLINE void bz_net_find_frame(struct bz_env* env, struct bz_net* net, __u64 pc,
                                 bool after_call) {
  net->site.from_fp = after_call || bz_net_has_record(env, net, pc);
}

BZ_INLINE void bz_net_follow_link_register(struct bz_walk* walk) {
  if (!bz_knows(walk, BZ_REG_LINK)) walk->stop = BZ_STOP_UNSUPPORTED_RULE;
  bz_return_to(walk, walk->regs[BZ_REG_LINK], walk->regs[BZ_REG_SP], walk->known & 1U << BZ_REG_FP);
}

BZ_INLINE void bz_net_leave_method(struct bz_env* env, const struct bz_net* net,
                                   struct bz_walk* walk) {
  if (net->site.from_fp) {
    bz_step_frame_pointer(env, walk);
  } else {
    bz_net_follow_link_register(walk);
    walk->known &= ~(1U << BZ_REG_SP);  // it is only the least that it can be
  }
}

BZ_INLINE void bz_net_leave_stub(struct bz_env* env, struct bz_net* net, struct bz_walk* walk) {
  (void)env, (void)net;
  bz_net_follow_link_register(walk);
}

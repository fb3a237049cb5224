// The stepper for all that .NET compiles, ahead of time or not, and for its stubs. C, for BPF and
// the host. A step has two halves, since each of those remembers the first in its own way.
#pragma once

#include "agent/unwind/frame_pointer.h"

#ifdef BZ_X86_64
#include "agent/runtimes/dotnet/x86_64.h"
#elif defined(BZ_ARM64)
#include "agent/runtimes/dotnet/arm64.h"
#endif

BZ_INLINE void bz_net_begin(struct bz_net* net) {
  net->section.end = 0;
  net->moved = false;
}

// Fills in `net->site` and `net->stamp`, or sets `net->failed`.
BZ_INLINE void bz_net_find_site(struct bz_env* env, struct bz_net* net,
                                const struct bz_walk* walk) {
  if (walk->after_call && walk->pc == net->settings.hijack) {
    __builtin_memset(&net->site, 0, sizeof net->site);
    bz_net_set_stub(net, BZ_NET_STUB_HIJACK);
    net->site.frame_words = net->settings.hijack_words;
    net->site.saved_fp = 1;
    net->failed = false;
    return;
  }
  bz_net_find_code(env, net, bz_code_address(walk));
  if (!net->failed && net->site.tag > BZ_NET_STUB)
    bz_net_find_frame(env, net, walk->pc, walk->after_call);
}

// Whether `net->site` may stand for this return address in later walks.
BZ_INLINE bool bz_net_can_keep(const struct bz_net* net, const struct bz_walk* walk) {
  return walk->after_call && (bz_net_is_lasting_method(net->site.tag) ||
                              (net->site.tag == BZ_NET_ELSEWHERE && net->moved));
}

BZ_INLINE void bz_net_step_from_site(struct bz_env* env, struct bz_net* net, struct bz_walk* walk) {
  const __u64 address = bz_code_address(walk);
  const __u64 tag = net->site.tag;
  const __u64 offset = net->site.offset;
  // What the native stepper hands over is .NET's, though not all of its stubs are in its map.
  if (tag == BZ_NET_ELSEWHERE && net->moved) {
    walk->stepper = BZ_STEPPER_NATIVE;
    net->moved = false;
    return;
  }
  net->moved = true;
  if (tag > BZ_NET_STUB) {
    const __u64 second = (__u64)net->stamp << 32 | offset;
    if (bz_push(env, walk, walk->stepper, bz_tagged(tag, address - offset), second))
      bz_net_leave_method(env, net, walk);
    // Until the method has returned, only the runtime knows where it would have.
    if (walk->stop == BZ_WALKING && walk->pc == net->settings.hijack - net->settings.hijack_offset)
      walk->stop = BZ_STOP_CODE_REPLACED;
  } else if (offset == BZ_NET_STUB_HIJACK) {
    if (bz_push(env, walk, BZ_STEPPER_NATIVE, address, walk->regs[BZ_REG_SP]))
      bz_net_leave_method(env, net, walk);
  } else if (bz_push(env, walk, walk->stepper, bz_tagged(BZ_NET_STUB, address), offset)) {
    if (walk->after_call) {
      bz_step_frame_pointer(env, walk);
    } else {
      bz_net_leave_stub(env, net, walk);
    }
  }
}

// Walks .NET's frames in the kernel.
#include "agent/bpf/novelty.h"
#include "agent/bpf/runtime.h"
#include "agent/bpf/sealed.h"
#include "agent/runtimes/dotnet/step.h"

struct state {
  struct bz_net net;
  __u64 process;  // differs between any two runs of a program
  bool is_young;
};

BZ_DEFINE_RUNTIME(state, net.settings)

// The names of code that is never freed can wait for the host's next round, unless its process may
// be gone by then.
#define YOUNG_NANOSECONDS 10000000000ULL

// Only what is never freed is cached, so nothing has to be checked again. A hit on a return address
// saves some ten reads of cold memory, or thirty in a ReadyToRun image.
enum { SITE_STRETCH_BITS = 14, SITE_BITS = 15, SECTION_BITS = 10 };
struct cached_site {
  struct bz_net_site site;
  __u64 seal;
};
struct cached_section {
  struct bz_net_section section;
  __u64 seal;
};
struct cached_site site_cache[1 << SITE_BITS];
struct cached_section section_cache[1 << SECTION_BITS];

BZ_ALWAYS_APART(int, look_up, state, state, (__u64 address), (address)) {
  if (!env || !state) return 0;
  struct bz_net* net = &state->net;
  const __u64 key = bz_mix(state->process, address >> BZ_NET_LEAF_BITS);
  struct cached_section* slot = &section_cache[key % (1 << SECTION_BITS)];
  struct cached_section entry;
  const bool recalled =
      BZ_RECALL(&entry, slot, key) && address >= entry.section.start && address < entry.section.end;
  if (recalled) net->section = entry.section;
  bz_net_find_site(env, net, &env->walk);
  if (net->failed) return 0;
  if (!recalled && bz_net_has_lasting_section(net)) {
    entry.section = net->section;
    BZ_REMEMBER(&entry, slot, key);
  }
  if (net->stamp != 0 || (state->is_young && net->site.tag > BZ_NET_STUB))
    bz_wake_if_new(env, (address - net->site.offset) ^ (__u64)net->stamp << 32);
  return 0;
}

// The runtime's library has no symbols, so nothing else shows a collection on a thread of the
// program's. The thread that runs one has stopped the others, and its last Frame is on its stack.
BZ_INLINE bool is_collecting(struct bz_env* env, const struct bz_net_settings* vm) {
  enum { NEAR = 32 << 10 };
  const __u64 thread = vm->suspender != 0 ? bz_read_word(env, vm->suspender) : 0;
  return thread != 0 &&
         bz_read_word(env, thread + vm->thread_frame) - env->walk.regs[BZ_REG_SP] + NEAR < 2 * NEAR;
}

BZ_INLINE bool begin(struct bz_env* env, struct state* state) {
  const struct bz_identity* identity = &env->sample.identity;
  state->process =
      bz_mix(bz_mix(bz_mix(0, identity->start_time), identity->exec_id), env->sample.record.pid);
  state->is_young = env->sample.record.time - identity->start_time < YOUNG_NANOSECONDS;
  bz_net_begin(&state->net);
  if (env->walk.after_call && is_collecting(env, &state->net.settings))
    bz_push(env, &env->walk, env->walk.stepper, bz_tagged(BZ_NET_STUB, 0), BZ_NET_STUB_COLLECTING);
  return state->net.settings.range_map != 0;
}

BZ_INLINE void step(struct bz_env* env, struct state* state, struct bz_walk* walk) {
  struct bz_net* net = &state->net;
  const __u64 key = bz_mix(state->process, walk->pc);
  struct cached_site* slot =
      &site_cache[bz_slot_in_stretch(state->process, walk->pc, SITE_STRETCH_BITS, SITE_BITS)];
  struct cached_site entry;
  const bool recalled = walk->after_call && BZ_RECALL(&entry, slot, key);
  if (recalled) net->site = entry.site;
  net->stamp = 0;
  if (!recalled || !bz_net_can_keep(net, walk)) {
    look_up(env, state, bz_code_address(walk));
    // An image's unwind codes are seldom in memory until the host has read them once.
    if (net->failed) {
      walk->stop = BZ_STOP_NEEDS_HOST;
      return;
    }
    entry.site = net->site;
    if (bz_net_can_keep(net, walk)) BZ_REMEMBER(&entry, slot, key);
  }
  bz_net_step_from_site(env, net, walk);
}

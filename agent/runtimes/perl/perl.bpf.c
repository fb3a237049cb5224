// Takes a thread's Perl frames from the heap.
#include "agent/bpf/load_bias.h"
#include "agent/bpf/novelty.h"
#include "agent/bpf/runtime.h"
#include "agent/bpf/sealed.h"
#include "agent/runtimes/perl/identity.h"

BZ_DEFINE_RUNTIME(bz_pl, settings)

static __always_inline __u64 bz_pl_measure(struct bz_env* env, struct bz_pl* pl, __u64 text) {
  const long size = bpf_probe_read_user_str(pl->measured, sizeof pl->measured, (const void*)text);
  return size > 0 ? size - 1 : 0;
}

enum { STRETCH_BITS = 11, PLACE_BITS = 13 };
struct known_place {
  struct bz_pl_identity identity;
  __u64 seal;
};
struct known_place places[1 << PLACE_BITS];

BZ_INLINE struct known_place* slot_of(const struct bz_env* env, __u64 key) {
  return &places[bz_slot_in_stretch(env->sample.record.pid, key, STRETCH_BITS, PLACE_BITS)];
}

static __always_inline bool bz_pl_recall(struct bz_env* env, struct bz_pl* pl, __u64 key) {
  struct known_place entry;
  if (!BZ_RECALL(&entry, slot_of(env, key), key)) return false;
  pl->identity = entry.identity;
  return true;
}

static __always_inline void bz_pl_remember(struct bz_env* env, struct bz_pl* pl, __u64 key) {
  struct known_place entry = {pl->identity};
  BZ_REMEMBER(&entry, slot_of(env, key), key);
}

BZ_INLINE __u64 pointer_to_send(const struct bz_env* env, const struct bz_pl* pl) {
  return pl->settings.has_threads && !pl->settings.has_current ? env->thread_pointer : 0;
}

BZ_INLINE bool begin(struct bz_env* env, struct bz_pl* pl) {
  struct bz_pl_settings* settings = &pl->settings;
  const struct bz_record* record = &env->sample.record;
  const __u64 bias = bz_load_bias(bz_settings_position(env), env->code_start);
  const bool has_several = settings->first_interpreter != 0;
  __u64 interpreter = 0;
  if (has_several) {
    settings->first_interpreter += bias;
    interpreter = bz_pl_interpreter(env, settings, env->thread_pointer, record->tid == record->pid);
  } else {
    settings->statement += bias;
    settings->stack += bias;
  }
  const struct bz_identity* process = &env->sample.identity;
  pl->process = bz_mix(bz_mix(process->start_time, record->pid), process->exec_id);
  if (bias != BZ_NO_BIAS && has_several == (interpreter != 0) && bz_pl_begin(env, pl, interpreter))
    return true;
  bz_push_heap(env, BZ_HEAP_TORN, bz_pl_hash_settings(settings), pointer_to_send(env, pl));
  return false;
}

// Pushes the frame in hand, with its texts if they are new.
BZ_ALWAYS_APART(int, push_frame, bz_pl, pl, (__u64 outcome), (outcome)) {
  if (!env || !pl || outcome == BZ_PL_NO_FRAME) return false;
  const __u64 second = pl->identity.second | (__u64)pl->frame.entry << BZ_PL_ENTRY_SHIFT;
  bz_push_heap(env, BZ_HEAP_CODE, pl->identity.address, second);
  const __u64 stamp = second >> BZ_PL_STAMP_SHIFT;
  bool sends = outcome == BZ_PL_READ && stamp != 0 && bz_wake_if_new(env, stamp);
  // An empty text would look like one that was cut, so the host is told which those are.
  __u64 own = pl->first_line << BZ_PL_TEXTS;
  for (int i = 0; i < BZ_PL_TEXTS; ++i) own |= (__u64)(pl->texts[i].length == 0) << i;
  for (int i = 0; i < BZ_PL_TEXTS && sends; ++i)
    sends = bz_push_text(env->context, pl->texts[i].address, pl->texts[i].length, 0, own);
  return true;
}

// Takes one turn of the chain. False if it is torn.
BZ_ALWAYS_APART(int, take_frame, bz_pl, pl, (__u64 turn), (turn)) {
  if (!env || !pl) return false;
  const struct bz_pl_frame callee = pl->frame;
  if (!bz_pl_advance(env, pl, turn)) return false;
  const struct bz_pl_frame* frame = &pl->frame;
  if (frame->kind == BZ_PL_NOTHING) return true;
  const bool recurs = turn != 0 && frame->kind == BZ_PL_SUB && callee.kind == BZ_PL_SUB &&
                      !callee.is_innermost && frame->code == callee.code &&
                      frame->statement == callee.statement;
  push_frame(env, pl, recurs ? BZ_PL_RECALLED : bz_pl_identify(env, pl, pl->process));
  return true;
}

BZ_INLINE void step(struct bz_env* env, struct bz_pl* pl, struct bz_walk* walk) {
  enum bz_heap_tag end = BZ_HEAP_TORN;
  if (pl->is_done) {
    end = BZ_HEAP_END;
  } else if (!bz_has_room_on_heap(walk) || pl->turns >= BZ_MAX_FRAMES) {
    end = BZ_HEAP_CUT;
  } else if (take_frame(env, pl, pl->turns)) {
    return;
  }
  bz_end_heap_frames(env, end, bz_pl_hash_settings(&pl->settings), pointer_to_send(env, pl));
}

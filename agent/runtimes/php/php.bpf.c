// Takes a thread's PHP frames from the heap, and steps out of generated code.
#include "agent/bpf/load_bias.h"
#include "agent/bpf/runtime.h"
#include "agent/bpf/sealed.h"
#include "agent/runtimes/php/generated.h"
#include "agent/runtimes/php/step.h"

BZ_DEFINE_RUNTIME(bz_php, settings)

BZ_INLINE bool search_once(__u32 context) {
  struct bz_env* env = bz_scratch(context);
  struct bz_php* php = bz_stepper_state(context);
  return !env || !php || bz_php_search_once(env, php);
}
BZ_DEFINE_LOOP(search, BZ_PHP_MAX_LOCALS / 8 + 1, search_once)

static __always_inline void bz_php_search(struct bz_env* env, struct bz_php* php) {
  search(env->context);
}

// The workers of one server share their keys. All change every nine minutes, in case user space has
// had to forget.
BZ_INLINE void make_keys(struct bz_env* env, struct bz_php* php) {
  const struct bz_record* record = &env->sample.record;
  const __u64 cgroup = bz_mix(env->sample.cgroups[0], env->sample.cgroups[1] << 32);
  // Without thread safety every thread sees the one chain, and user space ignores the others.
  const __u64 is_main = record->tid == record->pid;
  php->server = bz_mix(cgroup + is_main, php->settings.globals + (record->time >> 39));

  struct bz_php_opcache* opcache = &php->settings.opcache;
  __u64 counts[3] = {};
  if (opcache->size != 0 && !bz_read_memory(env, opcache->restarts, counts, sizeof counts))
    opcache->size = 0;
  php->contents = bz_mix(bz_mix(php->server, opcache->inode), counts[0] + counts[1] + counts[2]);
}

BZ_INLINE bool begin(struct bz_env* env, struct bz_php* php) {
  struct bz_php_settings* settings = &php->settings;
  if (!(env->walk.stepper & BZ_ON_HEAP)) return true;
  const __u64 bias = bz_load_bias(bz_settings_position(env), env->code_start);
  settings->globals += bias;
  if (settings->globals_id != 0) settings->globals_id += bias;
  if (settings->frameless != 0) settings->frameless += bias;
  if (bias == BZ_NO_BIAS || !bz_php_begin(env, php, env->thread_pointer)) {
    bz_push_heap(env, BZ_HEAP_TORN, settings->globals, 0);
    return false;
  }
  make_keys(env, php);
  php->running_call = env->walk.regs[BZ_PHP_CALL_REGISTER];
  php->running_opcode = env->walk.regs[BZ_PHP_OPCODE_REGISTER];
  return true;
}

// The functions whose texts have been sent, by a few bits of their hash. A Bloom filter would take
// one in a hundred for sent, and without opcache that one is gone before user space can read it.
enum { SENT_BITS = 14 };
__u16 sent[1 << SENT_BITS];

// To read a frame's function, names and line takes six more reads, each of a cold page.
enum { LASTING_BITS = 13 };
struct lasting_frame {
  __u64 second;
  __u64 seal;
};
struct lasting_frame lasting[1 << LASTING_BITS];

BZ_INLINE __u64 key_of_place(const struct bz_php* php, __u64 function, __u64 opcode) {
  return bz_mix(bz_mix(php->contents, function), opcode);
}

static __always_inline __u64 bz_php_recall(const struct bz_php* php, __u64 function, __u64 opcode) {
  const __u64 key = key_of_place(php, function, opcode);
  struct lasting_frame entry;
  return BZ_RECALL(&entry, &lasting[key >> (64 - LASTING_BITS)], key) ? entry.second : 0;
}

BZ_INLINE void remember(const struct bz_php* php) {
  const __u64 key = key_of_place(php, php->address, php->last.opcode);
  struct lasting_frame entry = {php->last.second};
  BZ_REMEMBER(&entry, &lasting[key >> (64 - LASTING_BITS)], key);
}

__noinline int push_text(__u32 context, __u64 text, __u64 first_line) {
  struct bz_env* env = bz_scratch(context);
  struct bz_php_string string = {};
  return env && (text == 0 || bz_read_memory(env, text, &string, sizeof string)) &&
         bz_push_text(context, text + sizeof string, string.length, 0, first_line);
}

// With its texts a frame needs nothing of the process, so user space is woken only without them.
BZ_ALWAYS_APART(int, introduce, bz_php, php, (__u64 key), (key)) {
  if (!env || !php) return false;
  bool whole = php->stamp & BZ_PHP_BY_CONTENT;
  for (int i = 0; i < BZ_PHP_TEXTS && whole; ++i)
    whole = push_text(env->context, php->texts[i], php->first_line);
  if (!whole) env->sample.urgent = true;
  // If it was only for want of room, a later sample will do.
  if (whole || ((php->stamp & BZ_PHP_BY_CONTENT) && env->walk.depth < BZ_MAX_FRAMES / 2))
    sent[key >> (64 - SENT_BITS)] = key | 1;
  return whole;
}

// Pushes one frame and moves to its caller. False if it is torn.
BZ_ALWAYS_APART(int, take_frame, bz_php, php, (__u64 server), (server)) {
  if (!env || !php || !bz_php_read_frame(env, php)) return false;
  if (php->last.function == 0) return true;
  bz_push_heap(env, BZ_HEAP_CODE, php->last.function, php->last.second);
  if (php->was_recalled) return true;
  const __u64 key = bz_mix(server, php->stamp);
  const bool is_sent =
      sent[key >> (64 - SENT_BITS)] == (__u16)(key | 1) || introduce(env, php, key);
  if (is_sent && php->is_lasting) remember(php);
  return true;
}

BZ_ALWAYS_APART(int, step_generated, bz_php, php, (__u64 address), (address)) {
  if (env && php) bz_php_step_generated(env, &php->settings, &env->walk, address);
  return 0;
}

BZ_INLINE void step(struct bz_env* env, struct bz_php* php, struct bz_walk* walk) {
  if (!(walk->stepper & BZ_ON_HEAP)) {
    step_generated(env, php, bz_code_address(walk));
    return;
  }
  enum bz_heap_tag end = BZ_HEAP_TORN;
  if (bz_php_is_done(php)) {
    end = BZ_HEAP_END;
  } else if (!bz_has_room_on_heap(walk)) {
    end = BZ_HEAP_CUT;
  } else if (take_frame(env, php, php->server)) {
    return;
  }
  bz_end_heap_frames(env, end, php->settings.globals, 0);
}

// Where a sample starts. An entry program filters, supplies the weight, and hands over to the
// steppers.
#include "agent/bpf/lifetimes.h"

// That one comes first.
#include "agent/bpf/dump.h"
#include "agent/bpf/sweep.h"
#include "agent/bpf/waits.h"

SEC("perf_event") int on_perf_event(struct perf_event_context* ctx) {
  return take_timed_sample(ctx, ctx->sample_period, (__s64)ctx->regs[BZ_PT_REGS_PC] < 0);
}

// A tracepoint or probe runs its program at every hit, whatever perf's period is.
__u64 hits;

struct hit_rate {
  __u64 since;
  __u64 hits;
  __u64 period;
};
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct hit_rate);
} hit_rates SEC(".maps");

// How many hits this one stands for, or 0.
__noinline __u64 weigh_hit(__u64 now) {
  const __u64 period = settings.period;
  if (period == 1) return 1;
  if (period > 1) return bz_increment(&hits) % period == 0 ? period : 0;

  // The odds come from earlier hits alone, so the weights add up to the hits on average.
  const __u32 zero = 0;
  struct hit_rate* rate = bpf_map_lookup_elem(&hit_rates, &zero);
  if (!rate) return 0;
  const __u64 odds = rate->period ?: 1;
  const __u64 elapsed = now - rate->since;
  ++rate->hits;
  if (elapsed >= settings.interval || rate->hits >= 8 * odds) {
    const __u64 fitting = rate->hits * settings.interval / (elapsed ?: 1);
    *rate = (struct hit_rate){.since = now, .period = fitting < 4 * odds ? fitting : 4 * odds};
  }
  return bpf_get_prandom_u32() % odds == 0 ? odds : 0;
}

BZ_INLINE int take_hit(void* ctx, __u32 context, bool in_kernel) {
  struct bz_record record;
  if (!cpu_is_wanted() || !bz_select(bpf_get_current_task(), &record, BZ_RECORD_SAMPLE))
    return bz_verdict(context);
  const __u64 weight = weigh_hit(record.time);
  struct bz_env* env = weight ? begin_own_sample(context, &record) : NULL;
  return env ? end_own_sample(ctx, context, env, weight, in_kernel) : bz_verdict(context);
}

SEC("tracepoint") int on_tracepoint(void* ctx) {
  return take_hit(ctx, BZ_CONTEXT_TRACEPOINT, true);
}

SEC("kprobe") int on_probe(__u64* regs) {
  return take_hit(regs, BZ_CONTEXT_PROBE, (__s64)regs[BZ_PT_REGS_PC] < 0);
}

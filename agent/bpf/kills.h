// Tells user space of the OOM killer's victims, while they still have their memory.
#pragma once

#include "agent/bpf/finish.h"
#include "agent/bpf/memory_types.h"
#include "agent/bpf/sample.h"

// The killer sends its signal and then marks the victim, without leaving the CPU. A mark has no
// task before Linux 6.9, and one without a signal is for a task that was ending anyway.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} last_killed SEC(".maps");

SEC("raw_tp/signal_generate") int on_signal(struct bpf_raw_tracepoint_args* ctx) {
  enum { SIGKILL = 9, SEND_SIG_PRIV = 1 };
  if ((int)ctx->args[0] != SIGKILL || ctx->args[1] != SEND_SIG_PRIV) return 0;
  const __u32 zero = 0;
  __u64* killed = bpf_map_lookup_elem(&last_killed, &zero);
  if (killed) *killed = ctx->args[2];
  return 0;
}

BZ_INLINE const struct mem_cgroup* memory_cgroup_of(const struct task_struct* task) {
  const struct css_set* set = BPF_CORE_READ(task, cgroups);
  for (__u32 i = 0; i < MAX_CONTROLLERS && i < bpf_core_field_size(set->subsys) / 8; ++i) {
    const struct cgroup_subsys_state___named* state = (const void*)controller_state(set, i);
    char name[4] = {};
    bpf_probe_read_kernel(name, sizeof name, BPF_CORE_READ(state, ss, name));
    if (name[0] == 'm' && name[1] == 'e' && name[2] == 'm') return (const void*)state;
  }
  return NULL;
}

SEC("raw_tp/mark_victim") int on_victim(struct bpf_raw_tracepoint_args* ctx) {
  const __u32 zero = 0;
  __u64* killed = bpf_map_lookup_elem(&last_killed, &zero);
  const __u64 address = killed ? bz_take(killed) : 0;
  const struct task_struct* task = (const void*)address;
  struct bz_sample sample = {.stop = BZ_STOP_ROOT, .about = BZ_ABOUT_KILL};
  if (!task || (ctx->args[0] != address && (int)ctx->args[0] != BPF_CORE_READ(task, pid)) ||
      !bz_select(address, &sample.record, BZ_RECORD_SAMPLE)) {
    return 0;
  }
  announce_cgroups(sample.cgroups, address);
  BPF_CORE_READ_INTO(&sample.comm, task, comm);
  const struct mm_struct* mm = BPF_CORE_READ(task, mm);
  const __s64 anonymous = BZ_RESIDENT_PAGES(BPF_CORE_READ, mm, MM_ANONPAGES);
  const __s64 shared = BZ_RESIDENT_PAGES(BPF_CORE_READ, mm, MM_SHMEMPAGES);
  sample.kill.anonymous = anonymous > 0 ? anonymous * settings.page_size : 0;
  sample.kill.shared = shared > 0 ? shared * settings.page_size : 0;
  if (bpf_core_type_exists(struct mem_cgroup)) {
    const struct mem_cgroup* cgroup = memory_cgroup_of(task);
    sample.kill.used = BPF_CORE_READ(cgroup, memory.usage.counter) * settings.page_size;
    sample.kill.limit = BPF_CORE_READ(cgroup, memory.max) * settings.page_size;
  }
  bz_send_sample(&sample, 0, true);
  return 0;
}

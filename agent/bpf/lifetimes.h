// The programs that every recording has, for the starts and ends of its processes.
#pragma once

#include "agent/bpf/maps.h"

// Entry programs then make only tail calls.
#ifdef BZ_ONE_KIND_OF_CALL
#undef __noinline
#define __noinline BZ_INLINE  // NOLINT(bugprone-reserved-identifier)
#endif

#include "agent/bpf/exec.h"
#include "agent/bpf/kills.h"

SEC("raw_tp/sched_process_exec") int on_exec(void* ctx) {
  report_exec();
  return 0;
}

// A new process is in the recording if its parent is, whoever had its PID before.
SEC("raw_tp/sched_process_fork") int on_fork(struct bpf_raw_tracepoint_args* ctx) {
  const struct task_struct* parent = (const void*)ctx->args[0];
  const struct task_struct* child = (const void*)ctx->args[1];
  if (BPF_CORE_READ(child, group_leader) != child) return 0;
  const __u32 pid = visible_id((__u64)child);
  const bool wanted = settings.filter_pids == BZ_PIDS_AND_CHILDREN &&
                      pid_is_wanted(visible_id((__u64)BPF_CORE_READ(parent, group_leader)));
  const __u32 index = pid / 64;
  __u64* bits = bpf_map_lookup_elem(&target_pids, &index);
  // Nothing else changes this bit now, so adding flips it and no other.
  if (pid != 0 && bits && wanted != pid_is_wanted(pid)) {
    __sync_fetch_and_add(bits, wanted ? 1ULL << pid % 64 : -(1ULL << pid % 64));
  }
  return 0;
}

// Sends every thread's stack once, with no hook on the scheduler. Threads that are on a CPU are
// left to a timer, or to a later turn.
#pragma once

#include "agent/bpf/other_thread.h"

// For how long the task has been off its CPU, by the scheduler's clock. 0 if that is not known.
__noinline __u64 time_off_cpu(__u64 address) {
  const struct task_struct* task = (const void*)address;
  if (!bpf_core_field_exists(task->sched_info.last_arrival) ||
      !bpf_core_field_exists(task->se.cfs_rq)) {
    return 0;
  }
  const __u64 arrived = BPF_CORE_READ(task, sched_info.last_arrival);
  const __u64 ran =
      BPF_CORE_READ(task, se.sum_exec_runtime) - BPF_CORE_READ(task, se.prev_sum_exec_runtime);
  // The clock of an idle CPU stands still, and ours is at most a tick behind.
  const struct task_struct* reader = (const void*)bpf_get_current_task();
  const __s64 length = (__s64)(BPF_CORE_READ(reader, se.cfs_rq, rq, clock) - arrived - ran);
  return arrived != 0 && length > 0 ? length : 0;
}

SEC(SWEEP_SECTION) int dump_threads(struct bpf_iter__task* ctx) {
  struct task_struct* task = ctx->task;
  const __u32 zero = 0;
  struct bz_env* env = bpf_map_lookup_elem(&sweep_scratch, &zero);
  if (!task || !env || task->exit_state) return 0;
  struct waiter* waiter = find_waiter(task) ?: add_waiter(task);
  if (!waiter || waiter->reported) return 0;
  struct bz_sample* sample = &env->sample;
  *sample = (struct bz_sample){.wait = {.inner_tid = inner_id(task), .part = BZ_WAIT_WHOLE}};
  if (!begin_part(sample, task)) return 0;

  const __u64 switches = bz_switches(task);
  const __u32 state = state_of(task);
  sample->wait.state = state == 0                       ? BZ_READY
                       : state & TASK_STOPPED_OR_TRACED ? BZ_STOPPED
                                                        : blocked_state(state);
  sample->weight = time_off_cpu(address_of(task));
  bool ran = is_on_cpu(task);
  output_pages(ctx, ran ? 0 : copy_other_thread(env, task));
  ran |= is_on_cpu(task) || bz_switches(task) != switches;
  if (ran) {
    sample->wait.state = BZ_RUNNING;
    sample->kernel_depth = sample->weight = 0;
    sample->stop = BZ_STOP_RUNNING;
  }
  waiter->reported = send_other_thread(env) && !ran && sample->stop != BZ_STOP_COPY_DROPPED;
  if (!waiter->reported || state == 0) output_swept(ctx, 0, 0, BZ_SWEPT_RUNNING);
  return 0;
}

// Starts a sample: says whose it is, takes the kernel's stack and hands over to the steppers.
#pragma once

#include "agent/bpf/awaited.h"
#include "agent/bpf/executable.h"
#include "agent/bpf/memo.h"
#include "agent/bpf/request_reader.h"

// Gives the cgroup's key, having sent its path if this is the first time.
__noinline __u64 announce_cgroup(__u64 task, __s32 hierarchy) {
  const struct cgroup* cgroup = (const void*)cgroup_of(task, hierarchy, FOR_LABELS);
  const __u64 key = BPF_CORE_READ(cgroup, kn, id) * 2 + (hierarchy != 0);
  if (bpf_map_lookup_elem(&announced, &key)) return key;
  struct bz_cgroup* path = bpf_ringbuf_reserve(&records, sizeof *path, 0);
  if (!path) return key;
  path->record.type = BZ_RECORD_CGROUP;
  path->key = key;
  __u64 depth = 0;
  for (; depth < BZ_MAX_CGROUP_DEPTH && cgroup; ++depth) {
    bpf_probe_read_kernel_str(path->names[depth], sizeof path->names[0],
                              BPF_CORE_READ(cgroup, kn, name));
    cgroup = parent_of(cgroup);
  }
  path->depth = depth;
  bpf_ringbuf_submit(path, BPF_RB_NO_WAKEUP);
  const __u8 yes = 1;
  bpf_map_update_elem(&announced, &key, &yes, BPF_ANY);
  return key;
}

BZ_INLINE void announce_cgroups(__u64 keys[2], __u64 task) {
  keys[0] = announce_cgroup(task, 0);
  keys[1] = settings.label_hierarchy ? announce_cgroup(task, settings.label_hierarchy) : 0;
}

// They are not if the ring was full.
BZ_INLINE bool are_announced(const __u64 keys[2]) {
  return bpf_map_lookup_elem(&announced, &keys[0]) &&
         (keys[1] == 0 || bpf_map_lookup_elem(&announced, &keys[1]));
}

// Only sizes a stack copy. A thread's control block lies just above its stack in glibc and musl.
BZ_INLINE __u64 guess_stack_top(const struct bz_env* env, const struct mm_struct* mm) {
  const __u64 sp = env->walk.regs[BZ_REG_SP];
  const __u64 largest = 16 << 20;
  if (env->thread_pointer - sp < largest) return env->thread_pointer;
  const __u64 main_top = BPF_CORE_READ(mm, start_stack);
  return main_top - sp < largest ? main_top : 0;
}

// False if the task has no user stack: a kernel thread, or one that has given its memory up in
// exit or exec.
BZ_INLINE bool start_walk(struct bz_env* env, struct task_struct* task) {
  const struct mm_struct* mm = BPF_CORE_READ(task, mm);
  env->code_start = BPF_CORE_READ(mm, start_code);
  if (env->code_start == 0 || (BZ_MEMBER(task, flags) & PF_KTHREAD)) return false;
  env->signal_stack = BZ_MEMBER(task, sas_ss_sp);
  __u64* saved = env->window;
  bpf_probe_read_kernel(saved, 8 * BZ_PT_REGS_WORDS, bz_user_registers(task, settings.page_size));
  struct bz_walk* walk = &env->walk;
#pragma unroll
  for (__u32 reg = 0; reg < BZ_REGISTERS; ++reg) walk->regs[reg] = saved[bz_pt_regs_word(reg)];
  walk->pc = saved[BZ_PT_REGS_PC];
  walk->known = ~0U;
  walk->max_depth = settings.max_depth;
  walk->stepper = BZ_STEPPER_NATIVE;
  walk->after_call = 0;
#ifdef BZ_X86_64
  env->thread_pointer = BZ_MEMBER(task, thread.fsbase);
#elif defined(BZ_ARM64)
  env->thread_pointer = BPF_CORE_READ(task, thread.uw.tp_value);
#elif defined(BZ_RISCV64)
  env->thread_pointer = walk->regs[BZ_REG_THREAD];
#endif
  env->stack_top = guess_stack_top(env, mm);
  env->window_base = ~0ULL;
  env->mapping.end = 0;
  env->handovers = 0;
  return walk->pc != 0;  // io_uring's workers have an address space but never enter it
}

// All but its cgroups.
BZ_INLINE void describe_task(struct bz_sample* sample, struct task_struct* task) {
  const struct task_struct* leader = BZ_MEMBER(task, group_leader);
  sample->identity.start_time = BZ_MEMBER(leader, start_time);
  sample->identity.exec_id = BZ_MEMBER(task, self_exec_id);
  sample->yields = settings.yields;
  BPF_CORE_READ_INTO(&sample->comm, task, comm);
}

BZ_INLINE bool describes(const struct bz_process* process, const struct bz_identity* task) {
  const struct bz_identity* own = &process->identity;
  return own->start_time == 0 ||
         (own->start_time == task->start_time && own->exec_id == task->exec_id);
}

// Whether the task is still the copy of `parent` that fork made.
BZ_INLINE bool is_copy_of(const struct task_struct* task, const struct task_struct* parent) {
  return (BPF_CORE_READ(task, group_leader, flags) & PF_FORKNOEXEC) &&
         BPF_CORE_READ(task, mm, start_stack) == BPF_CORE_READ(parent, mm, start_stack) &&
         BPF_CORE_READ(task, mm, start_code) == BPF_CORE_READ(parent, mm, start_code);
}

// Takes its parent's runtimes for a forked process. Either may have changed its mappings since.
BZ_INLINE bool inherit_process(struct bz_env* env, const struct task_struct* task) {
  const struct task_struct* parent = BPF_CORE_READ(task, real_parent, group_leader);
  if (!is_copy_of(task, parent)) return false;
  const __u32 pid = visible_id((__u64)parent);
  const struct bz_process* process = bpf_map_lookup_elem(&processes, &pid);
  const struct bz_identity identity = {BPF_CORE_READ(parent, start_time),
                                       env->sample.identity.exec_id};
  if (!process || !describes(process, &identity)) return false;
  env->process = *process;
  env->process.mapping_count = 0;
  env->process.generation = ~0U;  // that of no cached rule
  return true;
}

enum source_of_process { NO_PROCESS, OWN_PROCESS, FROM_PARENT, FROM_EXECUTABLE };

// Fills in `env->process` with what user space has said of the task's process, or else of its
// parent or its executable.
BZ_INLINE enum source_of_process find_process(struct bz_env* env, const struct task_struct* task) {
  const struct bz_process* process = bpf_map_lookup_elem(&processes, &env->sample.record.pid);
  const bool own = process && describes(process, &env->sample.identity);
  if (!own) {
    if (inherit_process(env, task)) return FROM_PARENT;
    const struct inode* file = BPF_CORE_READ(task, mm, exe_file, f_inode);
    const __u32 key = bz_executable_key(BPF_CORE_READ(file, i_ino), BPF_CORE_READ(file, i_size));
    process = bpf_map_lookup_elem(&processes, &key);
  }
  if (!process) return NO_PROCESS;
  env->process = *process;
  return own ? OWN_PROCESS : FROM_EXECUTABLE;
}

// Fills in the sample of the current task, but for its cgroups. True if it has a stack to walk.
BZ_INLINE bool begin_sample(void* ctx, struct bz_env* env, __u64 weight, bool in_kernel) {
  struct task_struct* task = bz_current_task();
  struct bz_sample* sample = &env->sample;
  sample->weight = weight;
  describe_task(sample, task);
  const long bytes = in_kernel ? bpf_get_stack(ctx, env->words, 8 * BZ_MAX_KERNEL_FRAMES, 0) : 0;
  sample->kernel_depth = bytes > 0 ? bytes / 8 : 0;
  sample->urgent = env->can_wait = false;
  env->walk.depth = 0;
  const bool has_stack = start_walk(env, task);
  env->walk.stop = has_stack ? BZ_STOP_NEEDS_HOST : BZ_STOP_ROOT;
  return has_stack;
}

// Walks the stack if `env->process` is set, and sends the sample.
BZ_INLINE int end_sample(void* ctx, __u32 context, struct bz_env* env, bool has_process) {
  if (!has_process) env->process.publisher.form = BZ_NO_REQUESTS;
#if defined(BZ_ARM64) && !defined(BZ_WITHOUT_REQUESTS)
  if (env->process.publisher.labels_at != 0) {
    env->go_register = env->walk.regs[BZ_GO_REGISTER];
    env->inner_tid = inner_id(bz_current_task());
  }
#endif
  if (has_process) {
    env->sample.as_of = env->process.as_of;
    env->walk.stop = BZ_WALKING;
    env->walk.stepper = bz_stepper_from(env, 0);
    bz_run(ctx, context, env->walk.stepper % BZ_STEPPERS);
    env->walk.stepper = BZ_STEPPER_NATIVE;
    env->walk.stop = BZ_STOP_NEEDS_HOST;
  }
  bz_run(ctx, context, BZ_PROGRAM_FINISH);
  return bz_release(env, context);
}

// Starts a sample of the current task, for end_own_sample. `record` is from bz_select. Null if it
// must be dropped.
BZ_INLINE struct bz_env* begin_own_sample(__u32 context, const struct bz_record* record) {
  struct bz_env* env = bz_claim(context);
  if (!env) {
    const __u32 recording = settings.recording;
    struct bz_drops* drops = bpf_map_lookup_elem(&dropped, &recording);
    if (drops) __sync_fetch_and_add(&drops->no_scratch, 1);
    return NULL;
  }
  env->sample.record = *record;
  env->sample.wait = (struct bz_wait){};
  env->sample.about = BZ_ABOUT_NOTHING;
  announce_cgroups(env->sample.cgroups, bpf_get_current_task());
  return env;
}

BZ_INLINE int end_own_sample(void* ctx, __u32 context, struct bz_env* env, __u64 weight,
                             bool in_kernel) {
  const bool has_stack = begin_sample(ctx, env, weight, in_kernel);
  return end_sample(ctx, context, env, has_stack && find_process(env, bz_current_task()));
}

// In a build, nearly every sample is its process's only one. If the program is familiar (exec.h)
// and has no runtime, user space needs only the stack copy, and giving us its mappings is no use.
enum { BRIEF_PERIODS = 5 };
__u64 familiar_runs[256];

BZ_INLINE __u64* familiar_run(__u32 process) { return &familiar_runs[process % 256]; }

BZ_INLINE __u64 mark_of_run(const struct bz_identity* run) {
  return bz_mix(run->start_time, run->exec_id);
}

// Samples the current task if it is in the recording, by its memo if it has one.
BZ_INLINE int take_timed_sample(void* ctx, __u64 weight, bool in_kernel) {
  struct bz_env* env = bz_claim(BZ_CONTEXT_PERF_EVENT);
  if (!env) return 0;
  struct task_struct* task = bz_current_task();
  const __u64 address = bpf_get_current_task();
  const __u32 process = BZ_MEMBER(task, tgid);
  const __u64 now = bpf_ktime_get_ns();
  const __u64 key = memo_key(task, now);
  struct bz_sample* sample = &env->sample;
  struct bz_memo memo;
  const bool known = BZ_RECALL(&memo, memo_slot(process), key);
  if (known) {
    const __u32 tid = BZ_MEMBER(task, pid) == process ? memo.pid : visible_id(address);
    if (tid == 0 || !task_is_wanted(address, memo.pid, tid)) return 0;
    sample->record = (struct bz_record){BZ_RECORD_SAMPLE, settings.recording, now, memo.pid, tid};
    __builtin_memcpy(sample->cgroups, memo.cgroups, sizeof memo.cgroups);
    env->process = memo.process;
  } else {
    if (!bz_select(address, &sample->record, BZ_RECORD_SAMPLE)) return 0;
    announce_cgroups(sample->cgroups, address);
  }
  sample->wait.part = BZ_NO_WAIT;
  sample->about = BZ_ABOUT_NOTHING;
  bool has_process = begin_sample(ctx, env, weight, in_kernel);
  if (has_process && !known) {
    const enum source_of_process source = find_process(env, task);
    has_process = source != NO_PROCESS;
    env->can_wait = settings.continuous && source == FROM_EXECUTABLE &&
                    env->process.steppers[0] == 0 &&
                    *familiar_run(process) == mark_of_run(&sample->identity) &&
                    now - sample->identity.start_time < BRIEF_PERIODS * weight;
    if (source == OWN_PROCESS && are_announced(sample->cgroups)) {
      memo = (struct bz_memo){
          sample->record.pid, {sample->cgroups[0], sample->cgroups[1]}, env->process};
      BZ_REMEMBER(&memo, memo_slot(process), key);
    }
  }
  return end_sample(ctx, BZ_CONTEXT_PERF_EVENT, env, has_process);
}

// Decides whether a task belongs to a recording. Each recording loads its own copy of this, with
// its own settings and maps.
//
// The kernel's helpers for PIDs and cgroups reject nested namespaces and see only cgroup v2, so
// these read task_struct.
#pragma once

#include "agent/bpf/maps.h"
#include "agent/bpf/narrowing.h"
#include "agent/containers/comm.h"

const volatile struct bz_settings settings;
const volatile struct bz_narrowing narrowing SEC(BZ_NARROWING_SECTION) = {};

// A bit for each PID. Forks keep it right, so nothing needs removing when a process ends.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, BZ_MAX_PID / 64);
  __type(key, __u32);
  __type(value, __u64);
} target_pids SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);  // user space sizes it
  __type(key, __u32);
  __type(value, __u8);
} target_tids SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, BZ_MAX_CGROUP_RULES);
  __type(key, __u64);
  __type(value, __u8);
} target_cgroups SEC(".maps");

enum { MAX_PID_LEVEL = 32, MAX_CONTROLLERS = 16 };

// Found on first use. Each is one more than the real value, so that 0 is "not yet".
__u32 known_pid_level;
__u32 known_controllers[2];

BZ_INLINE const struct upid* upid_at(const struct pid* pid, __u32 level) {
  return (const void*)pid + bpf_core_field_offset(pid->numbers) +
         level * bpf_core_type_size(struct upid);
}

// The task's id in our PID namespace, or 0 if it is outside.
__noinline __u32 visible_id(__u64 task_address) {
  const struct task_struct* task = (const void*)task_address;
  if (settings.pid_namespace == PROC_PID_INIT_INO) return BPF_CORE_READ(task, pid);
  const struct pid* pid = BPF_CORE_READ(task, thread_pid);
  const __u32 deepest = BPF_CORE_READ(pid, level);
  const __u32 known = known_pid_level;
  for (__u32 i = 0; i <= MAX_PID_LEVEL; ++i) {
    const __u32 level = known ? known - 1 : i;
    if (level > deepest) break;
    const struct upid* upid = upid_at(pid, level);
    if (BPF_CORE_READ(upid, ns, ns.inum) == settings.pid_namespace) {
      if (!known) known_pid_level = level + 1;
      return BPF_CORE_READ(upid, nr);
    }
    if (known) break;
  }
  return 0;
}

// In its own PID namespace.
BZ_INLINE __u32 inner_id(struct task_struct* task) {
  const struct pid* pid = BPF_CORE_READ(task, thread_pid);
  const struct upid* innermost = upid_at(pid, BPF_CORE_READ(pid, level));
  return BPF_CORE_READ(innermost, nr);
}

BZ_INLINE struct cgroup_subsys_state* controller_state(const struct css_set* set,
                                                       __u32 controller) {
  struct cgroup_subsys_state* state = NULL;
  bpf_probe_read_kernel(&state, sizeof state,
                        (const void*)set + bpf_core_field_offset(set->subsys) + 8 * controller);
  return state;
}

BZ_INLINE struct cgroup* controller_cgroup(const struct css_set* set, __u32 controller) {
  struct cgroup_subsys_state* state = controller_state(set, controller);
  return BPF_CORE_READ(state, cgroup);
}

// The address of a task's cgroup in a hierarchy. `use` picks what is remembered.
enum { FOR_FILTER, FOR_LABELS };
__noinline __u64 cgroup_of(__u64 task_address, __s32 hierarchy, __u32 use) {
  const struct task_struct* task = (const void*)task_address;
  const struct css_set* set = BPF_CORE_READ(task, cgroups);
  if (hierarchy == 0) return (__u64)BPF_CORE_READ(set, dfl_cgrp);
  __u32* known = &known_controllers[use % 2];
  if (*known) return (__u64)controller_cgroup(set, *known - 1);
  for (__u32 i = 0; i < MAX_CONTROLLERS && i < bpf_core_field_size(set->subsys) / 8; ++i) {
    struct cgroup* cgroup = controller_cgroup(set, i);
    if (BPF_CORE_READ(cgroup, root, hierarchy_id) != hierarchy) continue;
    *known = i + 1;
    return (__u64)cgroup;
  }
  return 0;
}

BZ_INLINE struct cgroup* parent_of(const struct cgroup* cgroup) {
  return (struct cgroup*)BPF_CORE_READ(cgroup, self.parent);
}

__noinline int cgroup_is_wanted(__u64 task) {
  const struct cgroup* cgroup = (const void*)cgroup_of(task, settings.filter_hierarchy, FOR_FILTER);
  for (int i = 0; i < 2 * BZ_MAX_CGROUP_DEPTH; ++i) {
    const __u64 id = cgroup ? BPF_CORE_READ(cgroup, kn, id) : BZ_UNLISTED_CGROUP;
    const __u8* verdict = bpf_map_lookup_elem(&target_cgroups, &id);
    if (verdict) return *verdict;
    if (!cgroup) break;
    cgroup = parent_of(cgroup);
  }
  return 0;
}

BZ_INLINE bool pid_is_wanted(__u32 pid) {
  const __u32 index = pid / 64;
  const __u64* bits = bpf_map_lookup_elem(&target_pids, &index);
  return bits && (*bits >> pid % 64 & 1);
}

// A process may give itself any name, so its program's file counts too.
__noinline int comm_is_wanted(__u64 task_address) {
  const struct task_struct* task = (const void*)task_address;
  char name[BZ_COMM_SIZE] = {};
  BPF_CORE_READ_STR_INTO(&name, task, group_leader, comm);
  if (bz_comm_matches(settings.comm, name)) return 1;
  const void* program = BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name);
  return bpf_probe_read_kernel_str(name, sizeof name, program) > 0 &&
         bz_comm_matches(settings.comm, name);
}

BZ_INLINE bool user_is_wanted(__u64 task_address) {
  const struct task_struct* task = (const void*)task_address;
  return BPF_CORE_READ(task, real_cred, euid.val) == narrowing.uid;
}

BZ_INLINE bool cpu_is_wanted(void) {
  if (!narrowing.filter_cpus) return true;
  const __u32 cpu = bpf_get_smp_processor_id() % BZ_MOST_CPUS;
  return narrowing.cpus[cpu / 8] >> cpu % 8 & 1;
}

// Whether a task passes the filters other than that of cgroups.
BZ_INLINE bool task_is_wanted(__u64 task, __u32 pid, __u32 tid) {
  return (!settings.filter_pids || pid_is_wanted(pid)) &&
         (!settings.filter_tids || bpf_map_lookup_elem(&target_tids, &tid)) &&
         (!narrowing.filter_uid || user_is_wanted(task)) &&
         (!settings.comm[0] || comm_is_wanted(task));
}

// Whether a task is in the recording. If so, fills in the record's header.
BZ_INLINE bool bz_select(__u64 task_address, struct bz_record* record, enum bz_record_type type) {
  const struct task_struct* task = (const void*)task_address;
  const struct task_struct* leader = BPF_CORE_READ(task, group_leader);
  const __u32 tid = visible_id((__u64)task);
  if (tid == 0) return false;
  const __u32 pid = leader == task ? tid : visible_id((__u64)leader);
  if (!task_is_wanted(task_address, pid, tid)) return false;
  if (settings.filter_hierarchy >= 0 && !cgroup_is_wanted(task_address)) return false;
  *record = (struct bz_record){type, settings.recording, bpf_ktime_get_ns(), pid, tid};
  return true;
}

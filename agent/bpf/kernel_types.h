// The few kernel fields that we read. CO-RE finds their real offsets when a program loads.
#pragma once

#include <linux/types.h>

#include "agent/unwind/registers.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
  unsigned int inum;
};

struct pid_namespace {
  struct ns_common ns;
};

struct upid {
  int nr;
  struct pid_namespace* ns;
};

struct pid {
  unsigned int level;
  struct upid numbers[1];
};

struct kernfs_node {
  const char* name;
  __u64 id;
};

struct cgroup_root {
  int hierarchy_id;
};

struct cgroup_subsys_state {
  struct cgroup* cgroup;
  struct cgroup_subsys_state* parent;
};

struct cgroup {
  struct cgroup_subsys_state self;  // first, so a parent's `self` is the parent
  struct kernfs_node* kn;
  struct cgroup_root* root;
};

struct css_set {
  struct cgroup_subsys_state* subsys[1];
  struct cgroup* dfl_cgrp;
};

struct pt_regs {};

struct timespec64 {
  long tv_nsec;
};

struct super_block {
  __u32 s_dev;
};

struct inode {
  unsigned short i_mode;
  struct super_block* i_sb;
  unsigned long i_ino;
  long long i_size;
  // A kernel has one of these three: before Linux 6.6, before 6.11, and since.
  struct timespec64 i_ctime;
  struct timespec64 __i_ctime;  // NOLINT(bugprone-reserved-identifier)
  __u32 i_ctime_nsec;
};

struct qstr {
  const unsigned char* name;
};

struct dentry {
  struct qstr d_name;
  struct inode* d_inode;
};

struct path {
  struct dentry* dentry;
};

struct file {
  struct path f_path;
  struct inode* f_inode;
  void* private_data;
};

struct fdtable {
  unsigned int max_fds;
  struct file** fd;
};

struct files_struct {
  struct fdtable* fdt;
};

struct in6_addr {
  __u32 words[4];
};

struct sock_common {
  __u32 skc_daddr;
  __u16 skc_dport;
  __u16 skc_num;
  unsigned short skc_family;
  unsigned char skc_state;
  struct in6_addr skc_v6_daddr;
};

struct socket {
  struct sock* sk;  // starts with its sock_common
};

struct fs_struct {
  struct path root;
};

struct mnt_namespace {
  struct ns_common ns;
};

struct nsproxy {
  struct mnt_namespace* mnt_ns;
};

struct mm_struct {
  struct file* exe_file;
  unsigned long start_code;
  unsigned long start_stack;
};

struct thread_struct {
#ifdef BZ_X86_64
  unsigned long fsbase;
#elif defined(BZ_ARM64)
  struct {
    unsigned long tp_value;
  } uw;
#endif
};

struct rq {
  __u64 clock;
  __u64 clock_pelt;
  unsigned long lost_idle_time;
};

struct cfs_rq {
  struct rq* rq;
  int throttle_count;
  __u64 throttled_clock_pelt;
  __u64 throttled_clock_pelt_time;
  __u64 throttled_clock_self;  // these two are from Linux 6.6
  __u64 throttled_clock_self_time;
};

struct sched_info {
  __u64 last_arrival;
};

struct sched_entity {
  __u64 sum_exec_runtime;
  __u64 prev_sum_exec_runtime;
  struct cfs_rq* cfs_rq;
};

struct cred {
  struct {
    __u32 val;
  } euid;
};

struct task_struct {
  unsigned int __state;  // NOLINT(bugprone-reserved-identifier)
  void* stack;
  unsigned int kasan_depth;
  unsigned int flags;
  int on_cpu;  // its size varies
  int exit_state;
  struct sched_entity se;
  struct sched_info sched_info;
  struct mm_struct* mm;
  int pid;
  int tgid;
  struct task_struct* real_parent;
  struct task_struct* group_leader;
  struct pid* thread_pid;
  unsigned long nvcsw;
  unsigned long nivcsw;
  __u64 start_time;
  const struct cred* real_cred;
  char comm[16];
  __u64 self_exec_id;
  struct fs_struct* fs;
  struct files_struct* files;
  struct nsproxy* nsproxy;
  unsigned long sas_ss_sp;
  struct css_set* cgroups;
  struct thread_struct thread;
};

// Before Linux 5.14.
struct task_struct___old {  // NOLINT(bugprone-reserved-identifier)
  long state;
};

struct bpf_iter_meta {
  struct seq_file* seq;
};

struct bpf_iter__task {  // NOLINT(bugprone-reserved-identifier)
  struct bpf_iter_meta* meta;
  struct task_struct* task;
};

#pragma clang attribute pop

#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400

// The inode number of the initial PID namespace.
#define PROC_PID_INIT_INO 0xeffffffcU

// struct bpf_perf_event_data, whose header is for the compiling machine's processor.
struct perf_event_context {
  __u64 regs[BZ_PT_REGS_WORDS];
  __u64 sample_period;
  __u64 address;
};

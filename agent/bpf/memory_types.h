// The kernel's fields for memory; see kernel_types.h.
#pragma once

#include "agent/bpf/baseline.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct percpu_counter {
  __s64 count;
};

struct mm_struct___counted {
  struct percpu_counter rss_stat[4];
};

// Before Linux 6.2.
struct mm_rss_stat {
  struct {
    __s64 counter;
  } count[4];
};

struct mm_struct___old {
  struct mm_rss_stat rss_stat;
};

struct page_counter {
  struct {
    __s64 counter;
  } usage;
  unsigned long max;
};

struct mem_cgroup {  // starts with its cgroup_subsys_state
  struct page_counter memory;
};

struct cgroup_subsys {
  const char* name;
};

struct cgroup_subsys_state___named {
  struct cgroup_subsys* ss;
};

struct super_block___typed {
  unsigned long s_magic;
};

struct vm_area_struct {
  unsigned long vm_start;
  unsigned long vm_end;
  unsigned long vm_flags;
  unsigned long vm_pgoff;
  struct file* vm_file;
  void* anon_vma;
};

#pragma clang attribute pop
// NOLINTEND(bugprone-reserved-identifier)

enum { MM_ANONPAGES = 1, MM_SHMEMPAGES = 3, VM_WRITE = 2, VM_SHARED = 8, TMPFS_MAGIC = 0x01021994 };

// Each CPU adds its own changes to these counts in batches, of 32 pages or more.
#define BZ_RESIDENT_PAGES(read, mm, kind)                                          \
  (bpf_core_type_exists(struct mm_rss_stat)                                        \
       ? read((struct mm_struct___old*)(mm), rss_stat.count[kind].counter)         \
   : bpf_core_field_exists(((struct mm_struct___counted*)0)->rss_stat[kind].count) \
       ? read((struct mm_struct___counted*)(mm), rss_stat[kind].count)             \
       : 0)

// Zero if it cannot be read.
BZ_INLINE __u64 user_word(__u64 address) {
  __u64 word = 0;
  bpf_probe_read_user(&word, sizeof word, (const void*)address);
  return word;
}

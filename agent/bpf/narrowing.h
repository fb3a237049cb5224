// perf's -u and -C, as the kernel's programs and their loader share them.
#pragma once

#include <linux/types.h>

#define BZ_NARROWING_SECTION ".rodata.narrow"

enum { BZ_MOST_CPUS = 8192 };

struct bz_narrowing {
  __u32 uid;
  __u16 filter_uid;
  __u16 filter_cpus;
  __u8 cpus[BZ_MOST_CPUS / 8];  // a bit for each
};

// The host's build of step.h.
#pragma once

#include "agent/runtimes/php/step.h"
#include "agent/runtimes/process_handle.h"

static inline void bz_php_search(bz_env* env, bz_php* php) {
  while (!bz_php_search_once(env, php)) {
  }
}

static inline __u64 bz_php_recall(const bz_php*, __u64, __u64) { return 0; }

// The host's build of step.h and identity.h.
#pragma once

#include "agent/runtimes/perl/identity.h"
#include "agent/runtimes/process_handle.h"

namespace brazier {

// Every bz_pl on the host is one of these.
struct PerlReader : bz_pl {
  using Places = NameCache::Table<bz_pl_identity, uint64_t>;

  PerlReader(const bz_pl_settings& settings, Places* places)
      : bz_pl{.settings = settings}, places(places) {}

  Places* places;  // null unless it identifies frames
};

}  // namespace brazier

static inline __u64 bz_pl_measure(bz_env* env, bz_pl*, __u64 text) {
  __u64 length = 0;
  for (char next = 0; length < BZ_PL_MEASURED - 1; ++length) {
    if (!bz_read_memory(env, text + length, &next, 1)) return 0;
    if (next == '\0') break;
  }
  return length;
}

static inline bool bz_pl_recall(bz_env*, bz_pl* pl, __u64 key) {
  const bz_pl_identity* known = static_cast<brazier::PerlReader*>(pl)->places->Find(key);
  if (known != nullptr) pl->identity = *known;
  return known != nullptr;
}

static inline void bz_pl_remember(bz_env*, bz_pl* pl, __u64 key) {
  static_cast<brazier::PerlReader*>(pl)->places->Insert(key, pl->identity);
}

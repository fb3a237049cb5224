// Where a sample of memory starts, as entry.bpf.c has it for the other events.
#include "agent/bpf/lifetimes.h"

// That one comes first.
#include "agent/bpf/touches.h"

// Planting many probes at once needs a later kernel than the baseline's.
#ifndef BZ_BASELINE
#include "agent/bpf/heap_probes.h"
#endif

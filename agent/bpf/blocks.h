// What the programs for memory and user space both read. C. docs/memory.md has the methods.
#pragma once

#include <linux/types.h>

// What a sample is about, if that is memory. Only some come with a stack.
enum bz_about {
  BZ_ABOUT_NOTHING,
  BZ_ABOUT_TOUCH,    // of a page. Without a weight or a stack, it only ends the last owner's claim
  BZ_ABOUT_BLOCK,    // an allocation. The sample's time identifies it
  BZ_ABOUT_RELEASE,  // the end of one, which has no stack
  BZ_ABOUT_KILL,     // by the OOM killer; it has no stack
  BZ_ABOUT_RECORD,   // of a runtime's own heap profile, which user space has read
};

struct bz_touch {
  __u64 address;
  __u64 size;      // of the page
  __u64 resident;  // the process's anonymous and shared bytes
  // mremap keeps `area`, and the difference between an address and `moved_by`.
  __u64 area_start;
  __u64 area_end;
  __s64 moved_by;
  __u32 area;
  __u16 shared;
  __u16 stands_in;  // the stack is that of bz_stand_in
};

// A collector's threads touch pages for the thread whose allocation has set the collection off.
// This says how to find that one's stack. All but the first are offsets.
struct bz_stand_in {
  __u64 operation;  // a variable that points at the one under way
  __u32 caller;     // in that, its thread; the rest are in a thread
  __u32 sp, fp, pc, stack_base, stack_size;
  char threads[2][8];  // how the collector's threads' names start
};

struct bz_block {
  __u64 id;
  __u64 klass;  // the runtime's own pointer, or 0
};

// In bytes. The last two are of the victim's own cgroup.
struct bz_kill {
  __u64 anonymous;
  __u64 shared;
  __u64 used;
  __u64 limit;
};

// ---- Probes on a heap

enum bz_heap_action {
  BZ_ALLOCATES,      // a function starts, with `size` times `count`, in place of `block`
  BZ_ALLOCATES_TO,   // the same, but `block` is where its result goes
  BZ_RETURNS,        // it ends, with `block` if that is set. A return probe would rewrite the stack
  BZ_FREES,          // `block`
  BZ_TAKES_POOLED,   // the next block of the pool at `block`
  BZ_MAPS,           // mmap starts. mremap has its `block`, whose size is `count`
  BZ_UNMAPS,         // `block`
  BZ_MAPPED,         // mmap or mremap ends
  BZ_ANNOUNCES,      // `block` of class `count` stands for `size`, on a heap that moves its objects
  BZ_HAS_COPIED,     // a collection of young objects is ending
  BZ_HAS_COMPACTED,  // one has moved objects without a trace
  BZ_WALKS,          // counts any of those that takes a stack
  BZ_HEAP_ACTIONS,
};

// A probe's cookie. Operands are words of pt_regs, plus one; 0 is none.
struct bz_heap_probe {
  __u8 action;
  __u8 size;
  __u8 count;
  __u8 block;
  __u16 heap;  // its process's place in the maps below
  __u16 site;  // its own in the process
};

// A pool's header has its next free block, and the size of its blocks in units, less one.
enum { BZ_POOL_FREE = 8, BZ_POOL_CLASS = 36, BZ_POOL_UNIT = 16, BZ_POOL_ALIGNMENT = 4096 };

enum { BZ_MAX_HEAPS = 32, BZ_SITES = 1024, BZ_MAX_BLOCKS = 65536, BZ_MAX_OBJECTS = 16384 };

// User space writes this.
struct bz_heap_pace {
  __u64 pid;
  __u64 until;         // allocations are sampled before this time
  __u64 scale;         // what their samples' weights are multiplied by
  __u64 block_bytes;   // smaller blocks are sampled by their size
  __u64 object_bytes;  // and so are smaller announcements
  __u64 least_fixed;   // larger objects are never young; 0 if there is no such size
  __u64 follows;       // blocks are remembered, to see whether they live
};

// The kernel writes this.
struct bz_heap_counts {
  // A hit costs no more than the time to its thread's next, and about the least such time of its
  // action. That is tenfold where a virtual machine must step the instruction, so it is measured.
  __u64 least_gaps[BZ_HEAP_ACTIONS];
  __u64 least_cost;  // the sum of those, for all hits but a runtime's own notices
  __u64 most_cost;   // and of the times themselves, each cut to a few of those
  __u64 maps;
  __u64 forks;
  __u64 allocs;     // while they were sampled
  __u64 announced;  // bytes
  __u64 judged;     // those of them that a collection has since kept or freed
  __u64 unrecorded;
  __u8 site_hits[BZ_SITES];  // up to 255
};

enum { BZ_HEAP_SHIFT = 56 };  // a key is a heap above an address, or for an object, above its id

enum bz_block_state {
  BZ_BLOCK_FIXED,
  BZ_BLOCK_MAPPING,
  BZ_BLOCK_NEW,  // the rest are objects
  BZ_BLOCK_NEW_AND_LARGE,
  BZ_BLOCK_YOUNG,
  BZ_BLOCK_OLD,
  BZ_BLOCK_LOST,  // it was old when it was compacted
};

struct bz_live_block {
  __u64 id;
  __u64 address;
  __u64 size;
  __u64 weight;
  __u64 origin;  // a mapping's caller, or an object's class
  __u32 state;
  __u32 age;
};

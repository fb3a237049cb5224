// What the kernel programs and user space both read. C.
#pragma once

#include "agent/bpf/blocks.h"
#include "agent/unwind/walk.h"

// Each program type has its own steppers, since a tail call cannot cross types.
enum bz_context {
  BZ_CONTEXT_PERF_EVENT,
  BZ_CONTEXT_TRACEPOINT,
  BZ_CONTEXT_PROBE,
  BZ_CONTEXT_SCHEDULER,  // raw tracepoints, which need no tracefs
  BZ_CONTEXT_HEAP,       // uprobes that are planted many at once
  BZ_CONTEXTS,
};

enum { BZ_SCRATCH_SPACES = 4 };  // the walks that one CPU may have under way

// After the steppers in a context's table of programs: sends the sample.
enum { BZ_PROGRAM_FINISH = BZ_STEPPERS };

enum {
  BZ_COMM_SIZE = 16,
  BZ_MAX_KERNEL_FRAMES = 127,
  BZ_KERNEL_NAME_SIZE = 512,
  BZ_MAX_PID = 1 << 22,
  BZ_MAX_PROCESSES = 4096,  // whose mappings are in the kernel at once
  BZ_MAX_CGROUP_RULES = 4096,
  BZ_MAX_CGROUP_DEPTH = 16,
};

// ---- A recording's settings

// What a system call does, as far as waits go.
enum bz_call {
  BZ_CALL_OTHER,
  BZ_CALL_FILE,  // works on the descriptor that is its first argument
  BZ_CALL_POLL,
  BZ_CALL_SELECT,
  BZ_CALL_EPOLL,
  BZ_CALL_FUTEX,
  BZ_CALL_LOCK,  // of a file, or a System V semaphore
  BZ_CALL_SLEEP,
  BZ_CALL_CHILD,
  BZ_CALL_SIGNAL,  // waits for one
  BZ_CALL_KILL,
};
enum { BZ_CALL_NUMBERS = 512 };

enum bz_pid_filter { BZ_PIDS_ALONE = 1, BZ_PIDS_AND_CHILDREN };

struct bz_settings {
  __u32 recording;
  __u32 pid_namespace;     // its inode number
  __s32 filter_hierarchy;  // -1 for no cgroup filter
  __s32 label_hierarchy;   // a v1 hierarchy that may name the container; 0 for none
  char comm[BZ_COMM_SIZE];
  __u16 max_depth;
  __u8 filter_pids;  // 0, or enum bz_pid_filter
  __u8 filter_tids;
  __u32 page_size;
  __u32 yields;  // as in bz_sample
  __u32 continuous;
  __u64 period;    // hits of a tracepoint or probe for each sample, or nanoseconds of waiting
  __u64 interval;  // without a period, the nanoseconds between samples to aim for on each CPU
  __u8 calls[BZ_CALL_NUMBERS];  // enum bz_call, by number
  __u64 huge_pages;             // in a huge page; 0 if that cannot be told from the count of pages
};

// In the map of cgroup verdicts, this key holds the verdict for cgroups that are not listed.
enum { BZ_UNLISTED_CGROUP = 0 };

// ---- Tables, which user space writes

// The arena is one space of 32-bit words, kept in chunks that are added as it fills.
enum {
  BZ_UNIT_WORDS = 64,  // one element of a chunk, and the unit of allocation
  BZ_CHUNK_UNITS = 8192,
  BZ_CHUNK_WORDS = BZ_UNIT_WORDS * BZ_CHUNK_UNITS,
  BZ_MAX_CHUNKS = 128,
};

// Tells a process from an earlier one with its PID, and from itself before an exec.
struct bz_identity {
  __u64 start_time;
  __u64 exec_id;
};

enum bz_request_form { BZ_NO_REQUESTS, BZ_REQUEST_RECORD, BZ_REQUEST_GO_SLICE, BZ_REQUEST_GO_MAP };
enum { BZ_MAX_REQUEST_BYTES = 2048 };

// Where a process's threads publish their requests; see request_reader.h.
struct bz_publisher {
  __s32 offset;  // these three say where the thread-local pointer is, as in bz_thread_local
  __u16 module;
  __u8 musl;
  __u8 form;
  __u32 labels_at;     // in Go's g
  __u32 thread_id_at;  // in Go's m
};

enum { BZ_MAPPING_BITS = 12, BZ_MAX_RUNTIMES = 4 };

struct bz_process {
  // User space learns this from a sample. Until then it is zero, and there are no mappings.
  struct bz_identity identity;
  __u64 as_of;       // the time of the last replacement of code that user space knew
  __u32 generation;  // new each time that the mappings are written
  __u32 mappings;    // in the arena, sorted by address
  __u32 mapping_count;
  __u32 runtime_settings;  // in the arena: a unit for each of `steppers`, laid out as it likes
  // Those of its runtimes, and then zeros. Those with BZ_ON_HEAP come first, and run in this order.
  __u8 steppers[BZ_MAX_RUNTIMES];
  __u32 stand_in;  // in the arena: a unit with a bz_stand_in; or 0
  struct bz_publisher publisher;
};

struct bz_mapping {
  __u64 start;
  __u64 end;
  __u64 base;       // the address at which region 0 starts
  __u32 directory;  // in the arena: for each region, the position of its table, or 0
  __u8 stepper;
  __u8 stop;  // if set, why no walk gets through here; with no directory, use frame pointers
  __u8 part;  // as in RuntimeLayout::Range
  __u8 unused;
};

// ---- Records, which the kernel sends

enum bz_record_type {
  BZ_RECORD_SAMPLE,
  BZ_RECORD_STACK_COPY,
  BZ_RECORD_CGROUP,
  BZ_RECORD_EXEC,
  BZ_RECORD_STACK_PLACE,
  BZ_RECORD_STACK_BLOCK,
  BZ_RECORD_MIRRORED_COPY,
};

struct bz_record {
  __u32 type;
  __u32 recording;
  __u64 time;  // CLOCK_MONOTONIC
  __u32 pid;
  __u32 tid;
};

// A wait may be reported in parts, of which only the first has a stack.
enum bz_wait_part {
  BZ_NO_WAIT,
  BZ_WAIT_WHOLE,
  BZ_WAIT_FIRST,
  BZ_WAIT_MIDDLE,
  BZ_WAIT_LAST,
  BZ_WAIT_RELEASE,  // the stack of the thread that is ending the wait
};

// Only a dump has the last three.
enum bz_state { BZ_SLEEPING, BZ_UNINTERRUPTIBLE, BZ_STOPPED, BZ_READY, BZ_RUNNING };

// What a call's descriptors are.
enum bz_files {
  BZ_FILES_UNKNOWN,
  BZ_FILES_NONE,
  BZ_FILES_PIPE,
  BZ_FILES_LOCAL_SOCKET,
  BZ_FILES_SOCKET,
  BZ_FILES_LISTENER,
};

struct bz_peer {
  __u32 address[4];  // IPv4 is mapped into IPv6
  __u16 port;        // in network order; 0 if there is no peer
  __u16 own_port;
};

// Time off the CPU, in nanoseconds. The sample's weight is the time for which it was blocked.
struct bz_wait {
  __u64 id;    // of the wait, or for a part without a stack, that or a site
  __u64 site;  // see known_waits.h
  __u64 queued;
  __u64 throttled;
  union {
    struct bz_peer peer;
    struct {
      __u64 address;
      __u32 operation;
      __u32 value;
    } futex;
  };
  __u32 inner_tid;  // of a thread that is off its CPU: its id in its own PID namespace
  __u8 part;
  __u8 state;
  __u8 call;
  __u8 files;
};

// Followed by `kernel_depth` addresses and `user_depth` frames, each innermost first. What is left
// of the record is a copy of the thread's request.
struct bz_sample {
  struct bz_record record;
  __u64 weight;
  union {  // by `about`. None reaches a wait's `part`
    struct bz_wait wait;
    struct bz_touch touch;
    struct bz_block block;
    struct bz_kill kill;
  };
  __u64 cgroups[2];  // keys of the v2 cgroup and of the v1 cgroup, or 0
  struct bz_identity identity;
  __u64 as_of;  // of the mappings that the walk used
  char comm[BZ_COMM_SIZE];
  __u16 kernel_depth;
  __u16 user_depth;
  __u8 stop;
  __u8 urgent;  // user space should read the process before it changes
  __u8 yields;  // it leaves part of the ring to the continuous profile
  __u8 about;   // enum bz_about
};

enum { BZ_COPY_PAGE = 4096, BZ_MAX_COPY_PAGES = 64 };

// Comes just before the sample that it belongs to, with the same time and thread. Its pages follow.
struct bz_stack_copy {
  struct bz_record record;
  struct bz_walk walk;
  __u64 base;
  __u64 thread_pointer;
  __u64 switches;  // how often a waiting thread had left a CPU; 0 if it was running
  __u8 unreadable[BZ_MAX_COPY_PAGES];
};

enum { BZ_COPY_BLOCK = 512, BZ_MAX_COPY_BLOCKS = BZ_MAX_COPY_PAGES * BZ_COPY_PAGE / BZ_COPY_BLOCK };

// Replaces a block of a mirror, which is user space's memory of one scratch space's copies. A
// block's index there is its address in blocks, modulo BZ_MAX_COPY_BLOCKS.
struct bz_stack_block {
  __u32 type;
  __u32 mirror;
  __u32 index;
  __u32 unreadable;
  char bytes[BZ_COPY_BLOCK];
};

// Takes the place of a copy during a burst: the stack is what the mirror holds now.
struct bz_mirrored_copy {
  struct bz_record record;
  struct bz_walk walk;
  __u64 first;  // the address of its first block
  __u64 thread_pointer;
  __u32 blocks;
  __u32 mirror;
};

// Takes the place of a copy, for a waiting thread whose memory the kernel program cannot read.
struct bz_stack_place {
  struct bz_record record;
  struct bz_walk walk;
  __u64 base;
  __u64 pages;
  __u64 thread_pointer;  // these two are as in bz_stack_copy
  __u64 switches;
};

// A process has started a program. This says where, which saves looking in /proc.
struct bz_exec {
  struct bz_record record;
  __u64 cgroups[2];  // as in bz_sample
  __u64 root_inode;
  __u32 root_device;      // as the kernel writes it, with 20 bits for the minor number
  __u32 mount_namespace;  // its inode number
  __u8 familiar;          // the same file has just run in the same place
  __u8 unused[7];
};

// Comes before the first record from a cgroup. The kernel knows the whole path, which a process in
// a cgroup namespace cannot see, and knows it before a brief container is gone.
struct bz_cgroup {
  struct bz_record record;
  __u64 key;
  __u64 depth;
  char names[BZ_MAX_CGROUP_DEPTH][192];  // innermost first
};

enum { BZ_MAX_RECORDINGS = 64 };

// A recording's samples that the kernel could not send.
struct bz_drops {
  __u64 ring_full;
  __u64 no_scratch;
  __u64 no_waiter;
};

// What a sweep over threads outputs: blocked time that ended at `time`, for a key that user space
// has said it knows. With the key 0, `weight` is one of the two values below.
struct bz_swept {
  __u64 key;
  __u64 time;
  __u64 weight;
};
enum { BZ_SWEPT_PAGE, BZ_SWEPT_RUNNING };  // about a page more is in the ring; a thread was running

// User space changes these between sweeps.
struct bz_wait_pace {
  __u64 period;
  __u64 least_age;  // a sweep leaves younger waits, most of which will end by themselves
  __u64 light;      // it only takes the stacks that user space lacks
};

enum { BZ_KNOWN_WAITS = 32768, BZ_AWAITED_RELEASES = 4096 };

// A shorter wait is never reported by its key alone, so user space may forget it when it ends.
enum { BZ_LONG_WAIT_NANOSECONDS = 250000000 };

// What the .NET stepper knows, and what it sends. C, for BPF and the host.
#pragma once

#include "agent/unwind/step.h"

// Offsets that are the same in every version, by the names of the runtime's contract descriptor.
// layout.cc refuses a runtime whose descriptor says otherwise.
enum {
  BZ_NET_FRAGMENT_NEXT = 0,  // RangeSectionFragment
  BZ_NET_FRAGMENT_START = 8,
  BZ_NET_FRAGMENT_END = 16,
  BZ_NET_FRAGMENT_SECTION = 24,
  BZ_NET_SECTION_START = 0,  // RangeSection
  BZ_NET_SECTION_END = 8,
  BZ_NET_SECTION_FLAGS = 16,
  BZ_NET_SECTION_MODULE = 32,
  BZ_NET_SECTION_HEAP = 40,
  BZ_NET_HEAP_MAP_BASE = 32,  // CodeHeapListNode
  BZ_NET_HEAP_MAP = 40,
  BZ_NET_HEADER_DEBUG_INFO = 0,  // RealCodeHeader
  BZ_NET_HEADER_METHOD = 24,
  BZ_NET_HEADER_FUNCTION_COUNT = 32,
  BZ_NET_HEADER_FUNCTIONS = 36,
  BZ_NET_METHOD_TOKEN = 0,  // MethodDesc
  BZ_NET_METHOD_CHUNK_INDEX = 2,
  BZ_NET_METHOD_FLAGS = 6,
  BZ_NET_CHUNK_TYPE = 0,  // MethodDescChunk
  BZ_NET_CHUNK_TOKENS = 18,
  BZ_NET_CHUNK_SIZE = 24,
  BZ_NET_TYPE_MODULE = 24,  // MethodTable

#ifdef BZ_X86_64
  BZ_NET_FUNCTION_SIZE = 12,  // RuntimeFunction
#else
  BZ_NET_FUNCTION_SIZE = 8,
#endif
};

enum {
  BZ_NET_LEAF_BITS = 17,  // of the addresses that share a leaf of the map of code
  BZ_NET_LONGEST_DYNAMIC_NAME = 256,
};

struct bz_net_settings {
  __u64 range_map;  // the top level of the RangeSectionMap; 0 until the runtime has started
  __u64 suspender;  // the variable with the Thread that has stopped the others, or 0
  __u64 hijack;     // see DotnetBuild
  __u16 hijack_offset;
  __u16 hijack_words;
  __u16 thread_frame;  // Thread::m_pFrame
  __u16 dynamic_name;
  __u16 module_allocator;
  __u16 allocator_number;
  __u16 unused[2];
};

// A frame's `first` has one of these over the start of its code, and its `second` the offset in
// that. ReadyToRun funclets count from their own start, and others from their method's.
enum bz_net_tag {
  BZ_NET_ELSEWHERE,    // no frame has this
  BZ_NET_STUB,         // `first` has the address, and `second` a bz_net_stub
  BZ_NET_PRECOMPILED,  // ReadyToRun. These two are never freed
  BZ_NET_JITTED,
  BZ_NET_COLLECTIBLE,  // the high half of `second` is its stamp, or 0 if that is not proved
  BZ_NET_FUNCLET = 8,  // is added to the last two
};

// Up to the last, these are the runtime's StubCodeBlockKind.
enum bz_net_stub {
  BZ_NET_STUB_UNKNOWN = 0,
  BZ_NET_STUB_JUMP = 1,
  BZ_NET_STUB_HELPER = 3,
  BZ_NET_STUB_ENTRY = 4,
  BZ_NET_STUB_DISPATCH = 6,
  BZ_NET_STUB_RESOLVE = 7,
  BZ_NET_STUB_LOOKUP = 8,
  BZ_NET_STUB_VTABLE = 9,
  BZ_NET_LAST_STUB_BLOCK = 15,
  BZ_NET_STUB_IMPORT,  // a thunk in a ReadyToRun image
  BZ_NET_STUB_HIJACK,
  // These two only mark the native frames within them.
  BZ_NET_STUB_COLLECTING,
  BZ_NET_STUB_AWAITING,
};

enum { BZ_NET_IS_COLLECTIBLE = 1, BZ_NET_IS_HEAP = 2, BZ_NET_IS_STUB_LIST = 4 };

// A heap of the JIT's, a ReadyToRun image, or pages of stubs.
struct bz_net_section {
  __u64 start;  // its functions' addresses count from here
  __u64 end;
  __u64 table;  // a heap's nibble map, or an image's functions
  __u64 owner;  // the address at which that map starts, or the image's module
  __u32 count;  // of an image's functions
  __u32 flags;
};

// An entry of a table of functions. A method has one for its body and one for each funclet.
struct bz_net_function {
  __u64 start;
  __u64 unwind_info;
  __u32 size;
  __u32 index;
};

enum { BZ_NET_OFFSET_BITS = 24, BZ_NET_FRAME_BITS = 19, BZ_NET_SAVED_BITS = 16 };

// All that a step needs to know of an address.
struct bz_net_site {
  __u64 offset : BZ_NET_OFFSET_BITS;  // as in a frame's `second`
  __u64 tag : 4;
  __u64 from_fp : 1;                      // or else from the stack pointer
  __u64 frame_words : BZ_NET_FRAME_BITS;  // up to the return address
  __u64 saved_fp : BZ_NET_SAVED_BITS;     // in words below that; 0 if it is still in its register
};

struct bz_net {
  struct bz_net_settings settings;
  struct bz_net_section section;  // the last one found
  struct bz_net_function function;
  struct bz_net_site site;
  __u64 header;  // of a method in a heap
  __u32 stamp;
  bool failed;  // a read has, or what it gave makes no sense
  bool moved;   // the last step was this stepper's
  union {       // BPF has little stack
    __u8 bytes[128];
    __u16 halves[64];
    __u32 instructions[32];
    __u64 words[16];
  } buffer;
};

BZ_INLINE bool bz_net_is_lasting_method(__u64 tag) {
  return tag == BZ_NET_PRECOMPILED || tag % BZ_NET_FUNCLET == BZ_NET_JITTED;
}

BZ_INLINE bool bz_net_has_lasting_section(const struct bz_net* net) {
  return net->section.end != 0 && !(net->section.flags & BZ_NET_IS_COLLECTIBLE);
}

BZ_INLINE bool bz_net_read(struct bz_env* env, struct bz_net* net, __u64 address, void* out,
                           __u32 size) {
  if (bz_read_memory(env, address, out, size)) return true;
  net->failed = true;
  return false;
}

// Fills the buffer with a number of bytes that is not a constant, and less than it holds.
BZ_INLINE bool bz_net_read_some(struct bz_env* env, struct bz_net* net, __u64 address, __u64 size) {
  asm volatile("" : "+r"(size));  // so that the verifier sees the bound
  return bz_net_read(env, net, address, net->buffer.bytes, size % sizeof net->buffer);
}

// These give 0 on a failure.
BZ_INLINE __u64 bz_net_word(struct bz_env* env, struct bz_net* net, __u64 address) {
  __u64 value = 0;
  return bz_net_read(env, net, address, &value, sizeof value) ? value : 0;
}

BZ_INLINE __u32 bz_net_u32(struct bz_env* env, struct bz_net* net, __u64 address) {
  __u32 value = 0;
  return bz_net_read(env, net, address, &value, sizeof value) ? value : 0;
}

// From an address to its code, as the runtime's ExecutionManager goes. C, for BPF and the host.
#pragma once

#include "agent/runtimes/dotnet/state.h"

// In the map's units of 256 bytes of code. Before .NET 10, a method's start is found by going back
// over all of it, and the kernel leaves the longest to the host.
#ifdef __bpf__
enum { BZ_NET_LONGEST_SEARCH = 256 };
#else
enum { BZ_NET_LONGEST_SEARCH = 1 << (BZ_NET_OFFSET_BITS - 8) };
#endif

// An image's functions are its exception directory.
BZ_INLINE void bz_net_find_functions(struct bz_env* env, struct bz_net* net) {
  enum { PE_HEADER = 0x3c, EXCEPTION_DIRECTORY = 160 };
  struct bz_net_section* section = &net->section;
  const __u64 header = section->start + bz_net_u32(env, net, section->start + PE_HEADER);
  const __u64 directory = bz_net_word(env, net, header + EXCEPTION_DIRECTORY);
  section->table = section->start + (__u32)directory;
  section->count = (__u32)(directory >> 32) / BZ_NET_FUNCTION_SIZE;
}

// The map is a tree with a level for each of five bytes of the address, over lists of fragments.
// The lowest bit of its pointers is a flag.
BZ_ALWAYS_APART(int, bz_net_find_section, bz_net, net, (__u64 address), (address)) {
  enum { LEVELS = 5, LONGEST_LIST = 16 };
  if (!env || !net) return false;
  struct bz_net_section* section = &net->section;
  if (address >= section->start && address < section->end) return true;
  section->end = 0;

  __u64 next = net->settings.range_map;
  for (int level = LEVELS - 1; level >= 0 && next != 0; --level)
    next =
        bz_net_word(env, net, next + 8 * (address >> (BZ_NET_LEAF_BITS + 8 * level) & 255)) & ~1ULL;
  const __u64* words = net->buffer.words;
  for (int i = 0;; ++i) {
    if (next == 0 || i == LONGEST_LIST ||
        !bz_net_read(env, net, next, net->buffer.words, BZ_NET_FRAGMENT_SECTION + 8)) {
      return false;
    }
    if (address >= words[BZ_NET_FRAGMENT_START / 8] && address < words[BZ_NET_FRAGMENT_END / 8])
      break;
    next = words[BZ_NET_FRAGMENT_NEXT / 8] & ~1ULL;
  }
  if (!bz_net_read(env, net, words[BZ_NET_FRAGMENT_SECTION / 8], net->buffer.words,
                   BZ_NET_SECTION_HEAP + 8)) {
    return false;
  }

  section->start = words[BZ_NET_SECTION_START / 8];
  section->flags = words[BZ_NET_SECTION_FLAGS / 8];
  if (section->flags & BZ_NET_IS_HEAP) {
    section->owner = bz_net_word(env, net, words[BZ_NET_SECTION_HEAP / 8] + BZ_NET_HEAP_MAP_BASE);
    section->table = bz_net_word(env, net, words[BZ_NET_SECTION_HEAP / 8] + BZ_NET_HEAP_MAP);
  } else if (!(section->flags & BZ_NET_IS_STUB_LIST)) {
    section->owner = words[BZ_NET_SECTION_MODULE / 8];
    bz_net_find_functions(env, net);
  }
  if (!net->failed) section->end = words[BZ_NET_SECTION_END / 8];
  return !net->failed;
}

// The start of the block of the heap in `net->section` that holds the address, or 0.
//
// A unit of the map has eight nibbles, the first on top. Each is for 32 bytes, and says at which
// word of them a block starts, from 1. From .NET 10, a unit that lies wholly within a method points
// at its start instead, and its last nibble is then over 8.
BZ_ALWAYS_APART(__u64, bz_net_find_block, bz_net, net, (__u64 address), (address)) {
  if (!env || !net) return 0;
  const __u64 base = net->section.owner;
  const __u64 offset = address - base;
  __u64 index = offset / 256;
  __u32 unit = bz_net_u32(env, net, net->section.table + 4 * index);
  if (unit % 16 <= 8) {
    const __u32 shift = 28 - offset / 32 % 8 * 4;
    const bool starts_later = (unit >> shift) % 16 > offset % 32 / 4 + 1;
    unit &= (starts_later ? ~15U : ~0U) << shift;
  }
  for (int i = 0; i < BZ_NET_LONGEST_SEARCH && unit == 0 && index > 0 && !net->failed; ++i)
    unit = bz_net_u32(env, net, net->section.table + 4 * --index);
  if (unit == 0) return 0;
  if (unit % 16 > 8) return base + (unit & ~15U) + (unit % 16 - 9) * 4ULL;
  __u64 bucket = 7;
  for (; bucket > 0 && unit % 16 == 0; --bucket) unit /= 16;
  return base + index * 256 + bucket * 32 + (unit % 16 - 1) * 4ULL;
}

// Leaves the entry of a sorted table that holds the address in `net->function`, if one does.
BZ_ALWAYS_APART(int, bz_net_find_function, bz_net, net, (__u64 address, __u64 table, __u64 count),
                (address, table, count)) {
  enum { MOST_BITS = 24 };
  if (!env || !net || count == 0) return false;
  const __u64 base = net->section.start;
  struct bz_net_function* function = &net->function;
  function->index = 0;
  for (int i = 0; i < MOST_BITS && count > 1; ++i) {
    const __u64 middle = function->index + count / 2;
    if (bz_net_u32(env, net, table + middle * BZ_NET_FUNCTION_SIZE) <= address - base)
      function->index = middle;
    count -= count / 2;
  }
  __u32 entry[BZ_NET_FUNCTION_SIZE / 4] = {};
  bz_net_read(env, net, table + (__u64)function->index * sizeof entry, entry, sizeof entry);
  function->start = base + entry[0];
#ifdef BZ_X86_64
  function->unwind_info = base + entry[2];
  function->size = entry[1] - entry[0];
#else
  function->unwind_info = base + entry[1];
  function->size = bz_net_u32(env, net, function->unwind_info) % (1 << 18) * 4;
#endif
  return !net->failed && address - function->start < function->size;
}

// `first_word` is that of the MethodDesc.
BZ_INLINE bool bz_net_is_dynamic(__u64 first_word) {
  enum { CLASSIFICATION = 7, DYNAMIC = 7 };
  return (first_word >> 8 * BZ_NET_METHOD_FLAGS & CLASSIFICATION) == DYNAMIC;
}

BZ_INLINE __u64 bz_net_chunk_of(__u64 method, __u64 first_word) {
  return method - BZ_NET_CHUNK_SIZE - 8 * (first_word >> 8 * BZ_NET_METHOD_CHUNK_INDEX & 255);
}

// The runtime numbers the allocators of what can be unloaded, and uses no number again.
BZ_INLINE __u64 bz_net_allocator_number(struct bz_env* env, struct bz_net* net, __u64 module) {
  const __u64 allocator = bz_net_word(env, net, module + net->settings.module_allocator);
  return bz_net_word(env, net, allocator + net->settings.allocator_number);
}

// Tells a method from those with other names that have had its addresses. Never 0.
BZ_ALWAYS_APART(__u32, bz_net_stamp, bz_net, net, (__u64 method), (method)) {
  if (!env || !net) return 1;
  const __u64 first_word = bz_net_word(env, net, method);
  __u64 hash = bz_mix(bz_mix(0, net->header), method);
  if (!bz_net_is_dynamic(first_word)) {
    const __u64 type = bz_net_word(env, net, bz_net_chunk_of(method, first_word));
    const __u64 module = bz_net_word(env, net, type + BZ_NET_TYPE_MODULE);
    return bz_mix(bz_mix(hash, type), bz_net_allocator_number(env, net, module)) | 1;
  }
  const __u64 name = bz_net_word(env, net, method + net->settings.dynamic_name);
  for (__u64 at = 0; at < BZ_NET_LONGEST_DYNAMIC_NAME; at += 8) {
    const __u64 word = bz_net_word(env, net, name + at);
    const __u64 ends = (word - 0x0101010101010101ULL) & ~word & 0x8080808080808080ULL;
    hash = bz_mix(hash, word & (ends ^ (ends - 1)));  // up to the first NUL
    if (ends != 0) break;
  }
  return hash | 1;
}

BZ_INLINE void bz_net_set_stub(struct bz_net* net, __u64 kind) {
  net->site.tag = BZ_NET_STUB;
  net->site.offset = kind;
}

// Sets the tag and the offset of `net->site`; for a method, `net->function` too.
BZ_ALWAYS_APART(int, bz_net_find_code, bz_net, net, (__u64 address), (address)) {
  if (!env || !net) return 0;
  const struct bz_net_section* section = &net->section;
  __builtin_memset(&net->site, 0, sizeof net->site);
  net->failed = false;
  net->stamp = 0;
  if (!bz_net_find_section(env, net, address)) return 0;
  if (section->flags & BZ_NET_IS_STUB_LIST) {
    bz_net_set_stub(net, BZ_NET_STUB_ENTRY);
    return 0;
  }

  __u64 start = 0;
  if (section->flags & BZ_NET_IS_HEAP) {
    start = bz_net_find_block(env, net, address);
    net->header = bz_net_word(env, net, start - 8);
    if (net->header <= BZ_NET_LAST_STUB_BLOCK) {
      bz_net_set_stub(net, net->header);
      return 0;
    }
    const __u32 count = bz_net_u32(env, net, net->header + BZ_NET_HEADER_FUNCTION_COUNT);
    if (!bz_net_find_function(env, net, address, net->header + BZ_NET_HEADER_FUNCTIONS, count))
      net->failed = true;
    const bool collectible = section->flags & BZ_NET_IS_COLLECTIBLE;
    net->site.tag = (collectible ? BZ_NET_COLLECTIBLE : BZ_NET_JITTED) +
                    (net->function.start != start ? BZ_NET_FUNCLET : 0);
    if (collectible)
      net->stamp =
          bz_net_stamp(env, net, bz_net_word(env, net, net->header + BZ_NET_HEADER_METHOD));
  } else if (bz_net_find_function(env, net, address, section->table, section->count)) {
    start = net->function.start;
    net->site.tag = BZ_NET_PRECOMPILED;
  } else {
    bz_net_set_stub(net, BZ_NET_STUB_IMPORT);
    return 0;
  }
  if ((address - start) >> BZ_NET_OFFSET_BITS != 0) net->failed = true;
  net->site.offset = address - start;
  return 0;
}

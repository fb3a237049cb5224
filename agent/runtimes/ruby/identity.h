// Tells a method or an instruction sequence from a later one at its address. C, for BPF and the
// host.
#pragma once

#include "agent/runtimes/ruby/frames.h"
#include "agent/unwind/hash_text.h"

struct bz_rb_method {
  __u64 entry;  // 0 for no method
  __u64 owner;
  __u64 type;
  __u64 code;  // for BZ_RB_IN_RUBY
  __u64 name;  // an ID
  __u64 hash;
};

// What has last been read.
struct bz_rb_reading {
  struct bz_rb_object object;
  struct bz_rb_method method;
  struct bz_rb_body body;
};

// Gives its address, or 0. While the collector compacts, that may not be the one given.
BZ_INLINE __u64 bz_rb_read_object(struct bz_env* env, struct bz_rb_object* object, __u64 address) {
  if (!bz_read_memory(env, address, object, sizeof *object)) return 0;
  if ((object->words[0] & BZ_RB_TYPE) != BZ_RB_MOVED) return address;
  address = object->words[2];
  return bz_read_memory(env, address, object, sizeof *object) ? address : 0;
}

// Only a full collection frees or moves such an object.
BZ_INLINE bool bz_rb_is_old(const struct bz_rb_object* object, __u8 version) {
  const __u64 promoted = version < 33 ? 3 << 5 : 1 << 5;
  return (object->words[0] & promoted) == promoted;
}

struct bz_rb_span {
  __u64 data;
  __u64 size;
};

// The bytes of a string that has just been read.
BZ_INLINE struct bz_rb_span bz_rb_text_of(const struct bz_rb_object* string, __u64 address,
                                          __u8 version) {
  const __u64 flags = string->words[0];
  if (flags & BZ_RB_EMBEDDING) return (struct bz_rb_span){string->words[3], string->words[2]};
  if (version == 31) return (struct bz_rb_span){address + 16, flags >> 14 & 31};
  return (struct bz_rb_span){address + 24, string->words[2]};
}

// From the entry that has just been read. Ruby numbers definitions, and never uses a number again.
BZ_INLINE bool bz_rb_take_method(struct bz_env* env, struct bz_rb_reading* read, __u64 entry) {
  enum { DEFINITION = 2, OWNER = 4 };                 // in rb_method_entry_t
  enum { TYPE = 0, CODE = 1, NAME = 4, SERIAL = 5 };  // in rb_method_definition_t
  __u64 definition[SERIAL + 1];
  if (!bz_read_memory(env, read->object.words[DEFINITION], definition, sizeof definition))
    return false;
  const __u64 owner = read->object.words[OWNER];
  read->method =
      (struct bz_rb_method){entry,
                            owner,
                            definition[TYPE] & 15,
                            definition[CODE],
                            definition[NAME],
                            bz_mix(bz_mix(bz_mix(0, definition[SERIAL]), definition[NAME]), owner)};
  return true;
}

BZ_INLINE __u32 bz_rb_stamp(__u64 hash) { return hash | 1; }

// Adds a string, or an array's first. 0 if it cannot be read.
BZ_INLINE __u64 bz_rb_hash_string(struct bz_env* env, struct bz_rb_object* object, __u64 hash,
                                  __u64 address, __u8 version) {
  address = bz_rb_read_object(env, object, address);
  if (address != 0 && (object->words[0] & BZ_RB_TYPE) == BZ_RB_ARRAY) {
    address =
        object->words[0] & BZ_RB_EMBEDDING ? object->words[2] : bz_read_word(env, object->words[4]);
    address = bz_rb_read_object(env, object, address);
  }
  if (address == 0) return 0;
  const struct bz_rb_span text = bz_rb_text_of(object, address, version);
  // Such as "<main>". The kernel cannot read a file's page that a forked child has not touched.
  const __u64 constant = BZ_RB_EMBEDDING | BZ_RB_STATIC;
  if ((object->words[0] & constant) == constant)
    return bz_mix(bz_mix(hash, text.size), text.data) | 1;
  return bz_hash_text(env, bz_mix(hash, text.size), text.data, text.size);
}

// The address of the body of an instruction sequence, or 0 if that is none.
BZ_INLINE __u64 bz_rb_body_of(const struct bz_rb_object* object) {
  return (object->words[0] & BZ_RB_INTERNAL_TYPE) == BZ_RB_SEQUENCE ? object->words[2] : 0;
}

// The stamp of code that runs within `read->method`, or 0. A method's blocks last as long as it
// does. Other code may come and go at the same addresses, so `by_text` its names count too.
BZ_INLINE __u32 bz_rb_stamp_code(struct bz_env* env, struct bz_rb_reading* read, __u64 body,
                                 bool by_text, __u8 version) {
  __u64 hash = bz_mix(read->method.entry != 0 ? read->method.hash : 0, body);
  if (!by_text) return bz_rb_stamp(hash);
  if (!bz_read_memory(env, body, &read->body, sizeof read->body)) return 0;
  hash = bz_mix(bz_mix(hash, read->body.bytecode), read->body.first_line << 32 | read->body.size);
  hash = bz_rb_hash_string(env, &read->object, hash, read->body.label, version);
  if (hash != 0) hash = bz_rb_hash_string(env, &read->object, hash, read->body.path, version);
  return hash != 0 ? bz_rb_stamp(hash) : 0;
}

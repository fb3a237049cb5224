// Finds a thread's innermost call and follows its chain. C, for BPF and the host.
#pragma once

#include "agent/runtimes/php/frames.h"
#include "agent/unwind/hash_text.h"

enum { BZ_PHP_KNOWN_SLOTS = 16 };

struct bz_php_frame {
  __u64 function;  // with its flags; 0 if there is nothing to show
  __u64 second;
  __u64 call;
  __u64 opcode;
};

struct bz_php {
  struct bz_php_settings settings;
  __u64 call;       // the next to read, or 0
  __u64 generator;  // but first this one, and those that it delegates to
  // The sample's registers, until the innermost frame has been read.
  __u64 running_call;
  __u64 running_opcode;
  struct bz_php_frame last;
  __u32 was_recalled;  // by bz_php_recall, so its function is not in hand
  __u32 is_lasting;    // that function at that opcode is the same frame until opcache restarts
  __u64 server;        // these two are for the kernel's keys
  __u64 contents;

  // The function in hand. Neighbours often share it, or its class or file.
  __u64 address;
  __u64 stamp;
  __u64 first_line;
  __u64 scope;
  __u64 texts[BZ_PHP_TEXTS];
  __u64 hashes[BZ_PHP_TEXTS];
  struct bz_php_function function;

  // In a thread-safe build: a search among the thread's variables, and what earlier ones found.
  __u64 locals;
  __u64 slot;
  struct {
    __u64 globals;
    __u64 slot;
  } known[BZ_PHP_KNOWN_SLOTS];
};

// Whether the variable at `php->slot` is _tsrm_ls_cache, which no build exports. That points at the
// thread's block of globals, which starts with a table of its parts. Otherwise moves on.
BZ_INLINE bool bz_php_search_once(struct bz_env* env, struct bz_php* php) {
  if (php->slot >= php->settings.locals_size) return true;
  const __u64 block = bz_read_word(env, php->locals + php->slot);
  const __u64 table = block != 0 ? bz_read_word(env, block) : 0;
  __u32 id = 0;
  if (table != 0 && bz_read_memory(env, php->settings.globals_id, &id, sizeof id) &&
      bz_read_word(env, table + 8ULL * id - 8) == block + bz_read_word(env, php->settings.globals))
    return true;
  php->slot += 8;
  return false;
}

// Calls bz_php_search_once until that gives true.
static inline void bz_php_search(struct bz_env* env, struct bz_php* php);

// The thread's executor_globals, or 0 if it runs no PHP.
BZ_INLINE __u64 bz_php_find_globals(struct bz_env* env, struct bz_php* php, __u64 thread_pointer) {
  const struct bz_php_settings* settings = &php->settings;
  if (settings->globals_id == 0) return settings->globals;
  php->locals = bz_thread_local_address(env, thread_pointer, &settings->locals);
  if (php->locals == 0) return 0;
  const __u64 key = bz_mix(settings->globals, settings->locals_size);
  __typeof__(&php->known[0]) known = &php->known[key % BZ_PHP_KNOWN_SLOTS];
  if (known->globals != key) {
    php->slot = 0;
    bz_php_search(env, php);
    if (php->slot >= settings->locals_size) return 0;
    known->globals = key;
    known->slot = php->slot;
  }
  const __u64 block = bz_read_word(env, php->locals + known->slot);
  return block != 0 ? block + bz_read_word(env, settings->globals) : 0;
}

// The process may have changed since the last function was read.
BZ_INLINE void bz_php_forget(struct bz_php* php) {
  php->address = php->scope = 0;
  for (int i = 0; i < BZ_PHP_TEXTS; ++i) php->texts[i] = 0, php->hashes[i] = 1;
}

// False if it cannot tell where the thread's chain starts.
BZ_INLINE bool bz_php_begin(struct bz_env* env, struct bz_php* php, __u64 thread_pointer) {
  bz_php_forget(php);
  php->call = php->generator = php->running_call = php->last.function = 0;
  const __u64 globals = bz_php_find_globals(env, php, thread_pointer);
  return globals == 0 ||
         bz_read_memory(env, globals + php->settings.at.current_call, &php->call, sizeof php->call);
}

BZ_INLINE bool bz_php_is_done(const struct bz_php* php) {
  return php->call == 0 && php->generator == 0;
}

// A hash of a string: 1 if there is none, and 0 if it cannot be read. PHP's own hash spares a read,
// but is too weak for the names that a program generates.
BZ_APART __u64 bz_php_hash_text(struct bz_env* env, __u64 text) {
  struct bz_php_string string = {};
  if (text == 0) return 1;
  if (!env || !bz_read_memory(env, text, &string, sizeof string)) return 0;
  const __u64 hash = bz_mix(bz_mix(0, string.length), string.hash);
  if (string.hash != 0 && (string.flags & BZ_PHP_PERMANENT)) return hash | 2;
  return bz_hash_text(env, hash, text + sizeof string, string.length);
}

BZ_INLINE void bz_php_take_text(struct bz_env* env, struct bz_php* php, const int which,
                                __u64 text) {
  if (text != php->texts[which]) php->hashes[which] = bz_php_hash_text(env, text);
  php->texts[which] = text;
}

BZ_INLINE __u64 bz_php_stamp_by_addresses(const struct bz_php* php) {
  const __u64 hash = bz_mix(bz_mix(php->first_line, php->texts[BZ_PHP_NAME]), php->scope);
  return bz_mix(hash, php->texts[BZ_PHP_FILE]) >> BZ_PHP_LINE_BITS & ~(__u64)BZ_PHP_BY_CONTENT;
}

// Makes this the function in hand. False if there is none at the address.
BZ_ALWAYS_APART(int, bz_php_take_function, bz_php, php, (__u64 address), (address)) {
  if (!env || !php) return false;
  if (address == php->address) return true;
  const struct bz_php_offsets* at = &php->settings.at;
  struct bz_php_function* function = &php->function;
  php->address = 0;
  // An internal function is shorter, and so may end with its page.
  if (!bz_read_memory(env, address, function, (at->first_line + 8) & 0xff) &&
      !(bz_read_memory(env, address, function, (at->handler + 8) & 0xff) &&
        function->type == BZ_PHP_INTERNAL))
    return false;
  const bool is_user = function->type == BZ_PHP_USER || function->type == BZ_PHP_EVAL;
  if (!is_user && function->type != BZ_PHP_INTERNAL) return false;

  // The code of a file has the scope of the method that included it.
  const __u64 scope = function->name != 0 ? function->scope : 0;
  if (scope != php->scope) {
    const __u64 name = scope != 0 ? bz_read_word(env, scope + BZ_PHP_CLASS_NAME) : 0;
    php->hashes[BZ_PHP_CLASS] = scope != 0 && name == 0 ? 0 : bz_php_hash_text(env, name);
    php->texts[BZ_PHP_CLASS] = name;
    php->scope = scope;
  }
  bz_php_take_text(env, php, BZ_PHP_NAME, function->name);
  bz_php_take_text(env, php, BZ_PHP_FILE, is_user ? bz_php_member(function, at->file) : 0);
  php->first_line = is_user ? (__u32)bz_php_member(function, at->first_line) : 0;

  __u64 hash = php->first_line;
  bool readable = true;
  for (int i = 0; i < BZ_PHP_TEXTS; ++i) {
    hash = bz_mix(hash, php->hashes[i]);
    readable &= php->hashes[i] != 0;
  }
  php->stamp =
      readable ? hash >> BZ_PHP_LINE_BITS | BZ_PHP_BY_CONTENT : bz_php_stamp_by_addresses(php);
  php->address = address;
  return true;
}

// Whether an opcode is one of the function in hand.
BZ_INLINE bool bz_php_has_opcode(const struct bz_php* php, __u64 opcode) {
  const struct bz_php_offsets* at = &php->settings.at;
  const __u64 offset = opcode - bz_php_member(&php->function, at->opcodes);
  return php->function.type != BZ_PHP_INTERNAL && offset % BZ_PHP_OPCODE_BYTES == 0 &&
         offset / BZ_PHP_OPCODE_BYTES < (__u32)bz_php_member(&php->function, at->opcode_count);
}

// Leaves a frame of the function in hand in `php->last`, at this opcode. Gives the function that
// the opcode calls without a frame, or 0.
BZ_INLINE __u64 bz_php_take_place(struct bz_env* env, struct bz_php* php, __u64 address) {
  struct bz_php_opcode opcode = {};
  const bool known =
      bz_php_has_opcode(php, address) &&
      bz_read_memory(env, address + BZ_PHP_OPCODE_BYTES - sizeof opcode, &opcode, sizeof opcode);
  const __u64 distance = opcode.line - php->first_line;
  php->last.function = php->address;
  php->last.opcode = address;
  php->last.second = php->stamp << BZ_PHP_LINE_BITS |
                     (known && distance < BZ_PHP_NO_LINE ? distance : (__u64)BZ_PHP_NO_LINE);
  if (!known || php->settings.frameless == 0 || opcode.number < BZ_PHP_FIRST_FRAMELESS ||
      opcode.number > BZ_PHP_LAST_FRAMELESS)
    return 0;
  const __u64 functions = bz_read_word(env, php->settings.frameless);
  return bz_read_word(env, functions + 8ULL * opcode.extended_value);
}

// Gives the `second` of a lasting frame that has been read before, or 0.
static inline __u64 bz_php_recall(const struct bz_php* php, __u64 function, __u64 opcode);

BZ_INLINE bool bz_php_is_in_opcache(const struct bz_php* php, __u64 address) {
  return address - php->settings.opcache.start < php->settings.opcache.size;
}

BZ_INLINE void bz_php_finish_frame(struct bz_php* php, const struct bz_php_call* call,
                                   bool delegating, bool is_internal) {
  php->running_call = 0;
  if (delegating) php->last.function |= BZ_PHP_DELEGATING;
  if (!delegating && !is_internal && (call->flags & BZ_PHP_CALL_TOP))
    php->last.function |= BZ_PHP_ENTRY;
}

// Reads one frame into `php->last` and moves to its caller. False if the chain is torn.
BZ_INLINE bool bz_php_read_frame(struct bz_env* env, struct bz_php* php) {
  const __u64 callee = php->last.function & ~(__u64)BZ_PHP_FLAGS;
  const bool delegating = php->generator != 0;
  __u64 address = php->call;
  php->last.function = php->was_recalled = php->is_lasting = 0;
  if (delegating) {
    address = bz_read_word(env, php->generator + BZ_PHP_GENERATOR_CALL);
    php->generator = bz_read_word(env, php->generator + BZ_PHP_GENERATOR_DELEGATE);
    // The last is the one that runs, which came before the marker.
    if (php->generator == 0 || address == 0) return true;
  }
  struct bz_php_call call = {};
  if (!bz_read_memory(env, address, &call, sizeof call)) return false;
  if (!delegating) php->call = call.previous;
  if (call.function == 0) {
    if (address - call.object == php->settings.at.generator_marker) php->generator = call.object;
    return true;
  }
  const bool may_last = address != php->running_call && bz_php_is_in_opcache(php, call.function) &&
                        bz_php_is_in_opcache(php, call.opcode);
  php->last.second = may_last ? bz_php_recall(php, call.function, call.opcode) : 0;
  if (php->last.second != 0) {
    php->last.function = call.function;
    php->was_recalled = true;
    bz_php_finish_frame(php, &call, delegating, false);
    return true;
  }
  if (!bz_php_take_function(env, php, call.function)) return false;

  const struct bz_php_function* function = &php->function;
  const bool is_internal = function->type == BZ_PHP_INTERNAL;
  if (function->name == 0 && (is_internal || (function->flags & BZ_PHP_TRAMPOLINE))) {
    // One without a handler is a fiber's bottom. Beyond it are the frames of another stack.
    if (is_internal && bz_php_member(function, php->settings.at.handler) == 0) php->call = 0;
    return true;
  }
  // While opcache stores a file, it sets up a chain of that file alone.
  if (!is_internal && call.previous == 0 && !(call.flags & BZ_PHP_CALL_TOP)) return false;
  // The interpreter stores its opcode only before what may fail or call.
  const bool running = address == php->running_call && bz_php_has_opcode(php, php->running_opcode);
  const __u64 frameless = bz_php_take_place(env, php, running ? php->running_opcode : call.opcode);
  php->last.call = address;
  if (frameless != 0 && frameless != callee && !delegating) {
    // That comes first, and then this call again.
    php->call = address;
    if (!bz_php_take_function(env, php, frameless)) return false;
    php->last.function = frameless | BZ_PHP_FRAMELESS;
    php->last.second = php->stamp << BZ_PHP_LINE_BITS | BZ_PHP_NO_LINE;
    return true;
  }
  php->is_lasting = may_last && frameless == 0 && (php->stamp & BZ_PHP_BY_CONTENT) &&
                    (__u16)php->last.second != BZ_PHP_NO_LINE;
  bz_php_finish_frame(php, &call, delegating, is_internal);
  return true;
}

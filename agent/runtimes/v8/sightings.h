#pragma once

#include <cstdint>

#include "agent/runtimes/v8/script_ages.h"
#include "base/lru_cache.h"

namespace brazier {

// What has been seen in one process's heap, and when. A late walk finds today's function where the
// sample's was, and this says whether they are the same. Times never go back.
class Sightings {
 public:
  // A younger function is still being moved and compiled, often into a dead one's places.
  static constexpr uint64_t kSettlingNanoseconds = 10'000'000'000;

  struct Function {
    uint64_t code;  // the address of its instructions or its bytecode
    uint32_t stamp;
    uint32_t script;
  };

  void SawScript(int thread, uint32_t script, uint64_t time) {
    ScriptAges* ages = ages_.Find(thread);
    if (ages == nullptr) ages = &ages_.Insert(thread, {}, ScriptAges::kMaxBytes);
    ages->Saw(script, time);
  }

  void Saw(int thread, const Function& function, uint64_t time) {
    SawScript(thread, function.script, time);
    const Owner* owner = owners_.Find(function.code);
    if (owner != nullptr && owner->stamp == function.stamp) return;
    const bool replaces = owner != nullptr;
    reuses_code_ |= replaces;
    owners_.Insert(function.code, {function.stamp, replaces, time}, 0);
  }

  // Whether the function had been seen in that code by then, or its script long before. That is
  // not enough where another function was the last one seen in the code.
  bool WasInPlace(int thread, const Function& function, uint64_t time) {
    const Owner* owner = owners_.Find(function.code);
    const bool owns = owner != nullptr && owner->stamp == function.stamp;
    if (owns && owner->since <= time) return true;
    if ((owner != nullptr && (!owns || owner->replaces)) || time < kSettlingNanoseconds) {
      return false;
    }
    const std::optional<uint32_t> settled = NewestAt(thread, time - kSettlingNanoseconds);
    return settled && function.script <= *settled;
  }

  // Whether functions take each other's places here, or its script may be from well after then.
  bool Doubts(int thread, const Function& function, uint64_t time) {
    const std::optional<uint32_t> newest = NewestAt(thread, time + kLoadingNanoseconds);
    return reuses_code_ || (newest && function.script > *newest);
  }

  size_t bytes() const { return ages_.bytes() + owners_.bytes(); }

 private:
  static constexpr size_t kCacheBytes = 256 << 10;

  // A program that is starting runs a new module in each sample, and is first seen in it then.
  static constexpr uint64_t kLoadingNanoseconds = 20'000'000;

  struct Owner {
    uint32_t stamp;
    bool replaces;
    uint64_t since;
  };

  std::optional<uint32_t> NewestAt(int thread, uint64_t time) {
    const ScriptAges* ages = ages_.Find(thread);
    return ages != nullptr ? ages->NewestAt(time) : std::nullopt;
  }

  LruCache<int, ScriptAges> ages_{kCacheBytes};    // each thread has an isolate of its own
  LruCache<uint64_t, Owner> owners_{kCacheBytes};  // by code
  bool reuses_code_ = false;
};

}  // namespace brazier

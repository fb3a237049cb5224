#pragma once

#include <cstdint>
#include <utility>

#include "agent/runtimes/name_cache.h"
#include "agent/runtimes/named_frames.h"

namespace brazier {

// Each function's name as it was first read, for when the heap no longer has it.
class KnownFunctions {
 public:
  struct Function {
    uint64_t shared;
    uint32_t stamp;
    bool compiled;
  };

  using Pending = std::shared_ptr<const PendingNames>;

  explicit KnownFunctions(NameCache& cache) : names_(cache) {}

  // With no line and nothing inlined, or null.
  SharedNames Find(const Function& function) {
    if (const SharedNames* known = names_.Find(KeyOf(function, function.compiled))) return *known;
    const SharedNames* in_other_tier = names_.Find(KeyOf(function, !function.compiled));
    if (in_other_tier == nullptr) return nullptr;
    return Keep(function, (*in_other_tier)->frames.front(), (*in_other_tier)->pending);
  }

  // Takes what has just been read. False if the function was in another file before: it has died,
  // and another string is where its file's name was.
  bool Accept(const Function& function, const NamedFrame& read, Pending pending = nullptr) {
    const SharedNames known = Find(function);
    if (known != nullptr && known->frames.front().file == read.file) return true;
    // During a collection, a file's name may be unreadable.
    if (known != nullptr && !known->frames.front().file.empty()) return false;
    Keep(function, read, std::move(pending));
    return true;
  }

 private:
  using Key = std::pair<uint64_t, uint64_t>;

  static Key KeyOf(const Function& function, bool compiled) {
    return {function.shared * 2 + (compiled ? 1 : 0), function.stamp};
  }

  SharedNames Keep(const Function& function, NamedFrame frame, Pending pending) {
    frame.line = 0;
    frame.flags = function.compiled ? Frame::kCompiled : 0;
    const auto bare = std::make_shared<NamedFrames>(
        NamedFrames{.frames = {std::move(frame)}, .pending = std::move(pending)});
    return names_.Insert(KeyOf(function, function.compiled), bare, bare->bytes());
  }

  NameCache::Table<SharedNames> names_;
};

}  // namespace brazier

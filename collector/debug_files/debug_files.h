// The debug files that teams have uploaded, within one limit. The collector never looks inside
// them. Any thread may call.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "collector/debug_files/shelf.h"

namespace brazier {

class DebugFileStore {
 public:
  DebugFileStore(std::unique_ptr<Shelf> shelf, uint64_t limit)
      : shelf_(std::move(shelf)), limit_(limit) {}

  // Whether the file is now complete, and has its digest. It then replaces that of the same id and
  // namespace. To make room, the namespace that takes the most loses its oldest files.
  // ResourceExhausted if this one alone would still be the most.
  absl::StatusOr<bool> Put(const DebugFileName& name, uint32_t part, absl::string_view bytes);

  // The complete files, the oldest first. Another collector's may be a few seconds late.
  absl::StatusOr<std::vector<Shelf::Entry>> List();

  // Differs between lists, and is 0 for the empty one. It never waits for an upload.
  uint64_t Version();

  absl::StatusOr<std::string> Get(const DebugFileName& name, uint32_t part) {
    return shelf_->Get(name, part);
  }

 private:
  absl::Status Refresh(bool force);
  absl::Status MakeRoom(const DebugFileName& name);
  absl::Status DropIfDamaged(const DebugFileName& name);

  const std::unique_ptr<Shelf> shelf_;
  const uint64_t limit_;
  std::atomic<uint64_t> version_ = 0;

  std::mutex mutex_;
  std::vector<Shelf::Entry> entries_;  // the oldest first
  absl::Status listed_;
  absl::Time next_listing_ = absl::InfinitePast();
};

}  // namespace brazier

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "proto/debug_files.h"

namespace brazier {

// Where the parts of debug files are kept: a folder, or ClickHouse. Any thread may call.
class Shelf {
 public:
  struct Entry {
    DebugFileName name;
    uint32_t parts = 0;  // that have come
    absl::Time time;     // of the latest

    bool complete() const { return parts >= name.parts(); }
  };

  virtual ~Shelf() = default;

  // Durable once it returns. It replaces a part that is there.
  virtual absl::Status Put(const DebugFileName& name, uint32_t part, absl::string_view bytes) = 0;
  virtual absl::StatusOr<std::string> Get(const DebugFileName& name, uint32_t part) = 0;
  virtual absl::Status Remove(const DebugFileName& name) = 0;
  virtual absl::StatusOr<std::vector<Entry>> List() = 0;

  // Whether other collectors change it too.
  virtual bool shared() const = 0;
};

// The embedded store's, beside its database.
std::unique_ptr<Shelf> OpenFolderShelf(const std::string& data_dir);

// Copies the complete files, the oldest first.
absl::Status CopyShelf(Shelf& from, Shelf& to);

}  // namespace brazier

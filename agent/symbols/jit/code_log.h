// A file to which a runtime appends the names of its generated code. A later entry covers what it
// overlaps of earlier ones, since a runtime reuses memory.
//
// The names stay in the file. Memory holds only an index from a stretch of addresses to the blocks
// of entries that start there: 8 bytes an entry at most, and far less where code is made in order.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/fd.h"

namespace brazier {

class CodeLog {
 public:
  static constexpr size_t kMaxName = 1024;  // longer names are cut

  // Over the budget, the oldest entries go.
  explicit CodeLog(size_t budget) : budget_(budget) {}
  virtual ~CodeLog() = default;

  // Takes in the whole entries that are new since the last call. `file` is a regular one, or none.
  // It may be another than last time, or have been written again from its start.
  void Update(UniqueFd file);

  struct Found {
    std::string name;    // empty if no entry holds the address, or if the newest could not be read
    uint64_t since = 0;  // other code may have been there until the file was this long
    uint64_t start = 0, size = 0;
  };
  Found Find(uint64_t address) const;

  // How long the file is known to have been at a monotonic time. Entries have no times of their
  // own.
  uint64_t LengthAt(uint64_t time) const;

  // What Find gave is still right unless an entry since that `version` may hold the address.
  uint64_t version() const { return behind_ ? kBehind : next_block_; }
  bool ChangedSince(uint64_t version, uint64_t address) const;

  size_t bytes() const { return sizeof(uint64_t) * (index_.size() + blocks_.size()); }
  void ShrinkTo(size_t bytes);
  bool shrunk() const { return shrunk_; }

 protected:
  struct Entry {
    uint64_t offset;  // in the file
    uint64_t start, size;
    absl::string_view name;              // empty leaves the range unnamed
    std::optional<uint64_t> moved_from;  // if set, it has the name that was there
  };
  using Visitor = absl::FunctionRef<void(const Entry&)>;

  struct Scanned {
    uint64_t offset;      // after the last whole entry
    bool behind = false;  // more are there
    int64_t malformed = 0;
  };

  // Visits the whole entries from `offset` to `end`.
  virtual Scanned Scan(int fd, uint64_t offset, uint64_t end, Visitor visit) const = 0;

  // Where to go on from, in a file that has grown to `size`.
  virtual uint64_t Resume(uint64_t offset, uint64_t /*size*/) const { return offset; }

 private:
  static constexpr uint64_t kBehind = UINT64_MAX;  // the version while nothing can be found

  struct Length {
    uint64_t bytes = 0;
    uint64_t time = 0;  // by when
  };

  void Clear();
  Found FindBefore(uint64_t address, uint64_t before) const;
  void Add(const Entry& entry);
  std::string LastBytes() const;
  std::vector<uint32_t> BlocksAt(uint64_t address) const;

  const size_t budget_;
  UniqueFd file_;
  ino_t inode_ = 0;
  uint64_t offset_ = 0;     // how far the file has been read
  std::string last_bytes_;  // before that
  bool behind_ = false;
  bool shrunk_ = false;
  bool rewritten_ = false;
  absl::Time modified_;
  Length earlier_, latest_;
  uint64_t next_restart_ = 0;  // the time before which it is not read from its start again

  std::deque<uint64_t> blocks_;  // their offsets
  uint32_t next_block_ = 0;      // blocks are numbered on, whatever is dropped
  size_t room_in_block_ = 0;
  std::deque<uint64_t> index_;  // a stretch's hash, above a block's number
  size_t sorted_ = 0;           // how many of those are in order
  uint32_t scales_ = 0;         // a bit for each size of stretch that is in use
};

}  // namespace brazier

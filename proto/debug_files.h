// What the uploader, the collector and agents agree on about a debug file. It travels and is kept
// compressed with zstd, in parts.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/status.h"

namespace brazier {

inline constexpr uint64_t kMaxDebugFileBytes = 512 << 20;  // compressed or not
inline constexpr uint64_t kDebugPartBytes = 4 << 20;
inline constexpr size_t kMaxDebugFiles = 2000;

// One upload. Anyone can claim any id, so it serves only its own namespace.
struct DebugFileName {
  std::string name_space;  // empty for all
  std::string id;          // a build id, or a PDB's GUID, in lower-case hex
  std::string digest;      // SHA-256 of the compressed bytes, likewise
  uint64_t size = 0;       // of those

  // "ID.DIGEST.SIZE.NAMESPACE", which is safe in a path. Parse accepts only valid names.
  std::string Text() const;
  static absl::StatusOr<DebugFileName> Parse(absl::string_view text);
  absl::Status Check() const;

  uint32_t parts() const { return (size + kDebugPartBytes - 1) / kDebugPartBytes; }
  uint64_t SizeOfPart(uint32_t part) const;

  bool operator==(const DebugFileName&) const = default;
};

// Gives the digest of a name.
class DebugFileDigest {
 public:
  DebugFileDigest();
  ~DebugFileDigest();

  void Add(absl::string_view bytes);
  std::string Finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace brazier

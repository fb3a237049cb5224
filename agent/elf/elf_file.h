// The layout of an ELF file that may be hostile, and bounded reads from it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "base/fd.h"
#include "base/status.h"

namespace brazier {

// The SHA-256 of a binary's layout and of the sections that we use. Files with equal ids can
// share tables and names, whatever their build ids claim.
using ContentId = std::array<uint8_t, 32>;

// An id for two files together.
ContentId CombineIds(const ContentId& first, const ContentId& second);

// Code is hashed into a ContentId only in sections up to this size. Rules that are derived from
// other code need ElfFile::IdentifyCode too.
constexpr uint64_t kMaxHashedCode = 4 << 20;

struct ElfSegment {
  uint32_t type = 0;   // PT_*
  uint32_t flags = 0;  // PF_*
  uint64_t offset = 0;
  uint64_t address = 0;
  uint64_t file_size = 0;
  uint64_t memory_size = 0;
  uint64_t alignment = 0;

  auto operator<=>(const ElfSegment&) const = default;
};

struct ElfSection {
  std::string name;
  uint32_t type = 0;   // SHT_*
  uint64_t flags = 0;  // SHF_*
  uint64_t offset = 0;
  uint64_t address = 0;
  uint64_t size = 0;  // in the file
  uint32_t link = 0;

  auto operator<=>(const ElfSection&) const = default;
};

// Immutable, so any thread may use it. It reads with pread only, since the file can shrink.
class ElfFile {
 public:
  // `fd` is a regular file or a memfd, little-endian. Section headers that are missing or corrupt
  // cost only the sections.
  static absl::StatusOr<ElfFile> Open(UniqueFd fd);

  int fd() const { return fd_.get(); }
  uint64_t size() const { return size_; }
  uint16_t machine() const { return machine_; }  // EM_*
  bool is_64_bit() const { return is_64_bit_; }
  uint64_t entry() const { return entry_; }
  const std::string& build_id() const { return build_id_; }  // lower-case hex, or empty
  const std::vector<ElfSegment>& segments() const { return *segments_; }
  const std::vector<ElfSection>& sections() const { return *sections_; }

  // Null unless the section has bytes in the file.
  const ElfSection* FindSection(absl::string_view name) const;

  // The section's bytes, inflated if it is compressed. More than `max_bytes` is an error.
  absl::StatusOr<std::string> ReadSection(const ElfSection& section, size_t max_bytes) const;

  // The size of what ReadSection would give.
  absl::StatusOr<uint64_t> InflatedSize(const ElfSection& section) const;

  // As ReadSection, into a buffer of exactly that size.
  absl::Status InflateSection(const ElfSection& section, absl::Span<char> out) const;

  // Reads what a loadable segment puts at an ELF address.
  absl::Status ReadAddress(uint64_t address, void* buffer, size_t size) const;

  // The file offset of an ELF address, in a segment that has the permission (PF_*).
  std::optional<uint64_t> FileOffset(uint64_t address, uint32_t permission) const;

  // What to subtract from a runtime address to get the ELF address, for an executable mapping
  // that puts file offset `offset` at `start`. Linkers differ in how the two relate.
  std::optional<uint64_t> LoadBias(uint64_t start, uint64_t length, uint64_t offset) const;

  // Reads the sections that it hashes, in constant memory: all but large code and constants, and
  // DWARF's variable locations. A file that is too large to hash in
  // about a second gets an id of its own from its device, inode and change time.
  absl::StatusOr<ContentId> Identify() const;

  // The same for the code from each first address to the second.
  absl::StatusOr<ContentId> IdentifyCode(
      absl::Span<const std::pair<uint64_t, uint64_t>> ranges) const;

  // False once the file has been written to since Open. What was read from it must then not be
  // shared under its id.
  bool Unchanged() const;

  // As Unchanged, but not deceived by a modification time that was put back.
  bool StillIs(const ContentId& id) const;

 private:
  template <typename Ehdr, typename Phdr, typename Shdr>
  absl::Status ReadLayout();
  void ReadBuildId();
  bool IdentifiedByContent() const;

  UniqueFd fd_;
  uint64_t size_ = 0;
  int64_t modified_ = 0;
  std::unique_ptr<std::atomic<int64_t>> verified_;  // the change time at which the id last held
  uint16_t machine_ = 0;
  bool is_64_bit_ = false;
  uint64_t entry_ = 0;
  std::string build_id_;
  // Shared, since each container that runs an image opens its files anew.
  std::shared_ptr<const std::vector<ElfSegment>> segments_;
  std::shared_ptr<const std::vector<ElfSection>> sections_;
};

}  // namespace brazier

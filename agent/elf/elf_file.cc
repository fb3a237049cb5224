// The headers are read directly: libelf allocates for as many sections as a file claims, which a
// sparse file can make gigabytes. It runs only in the DWARF helper, under a memory limit.
#include "agent/elf/elf_file.h"

#include <elf.h>
#include <sys/stat.h>

#include "absl/strings/escaping.h"
#include "base/bytes.h"
#include "base/share.h"

namespace brazier {
namespace {

constexpr size_t kMaxSegments = 256;
constexpr size_t kMaxSections = 4096;
constexpr size_t kMaxSectionNames = 1 << 20;
constexpr size_t kMaxSectionName = 64;
constexpr size_t kMaxNotes = 64 << 10;
constexpr size_t kMaxBuildId = 64;

int64_t Nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

template <typename Shdr>
std::vector<ElfSection> ReadSections(int fd, uint64_t file_size, uint64_t offset, size_t count,
                                     size_t names_index) {
  if (count > kMaxSections || names_index >= count) return {};
  std::vector<Shdr> headers(count);
  if (!ReadAt(fd, offset, headers.data(), count * sizeof(Shdr)).ok()) return {};
  std::string names(std::min<uint64_t>(headers[names_index].sh_size, kMaxSectionNames), '\0');
  if (!ReadAt(fd, headers[names_index].sh_offset, names.data(), names.size()).ok()) return {};

  std::vector<ElfSection> sections;
  sections.reserve(count);
  for (const Shdr& header : headers) {
    const absl::string_view name = absl::ClippedSubstr(names, header.sh_name, kMaxSectionName);
    const bool in_file =
        header.sh_type != SHT_NOBITS && Fits(header.sh_offset, header.sh_size, file_size);
    sections.push_back({.name = std::string(name.substr(0, name.find('\0'))),
                        .type = header.sh_type,
                        .flags = header.sh_flags,
                        .offset = header.sh_offset,
                        .address = header.sh_addr,
                        .size = in_file ? header.sh_size : 0,
                        .link = header.sh_link});
  }
  return sections;
}

std::string BuildIdInNotes(int fd, uint64_t offset, uint64_t size) {
  std::string notes(std::min<uint64_t>(size, kMaxNotes), '\0');
  if (!ReadAt(fd, offset, notes.data(), notes.size()).ok()) return {};
  const auto padded = [](uint64_t length) { return (length + 3) & ~uint64_t{3}; };
  for (uint64_t at = 0; Fits(at, sizeof(Elf64_Nhdr), notes.size());) {
    const auto note = LoadAt<Elf64_Nhdr>(notes, at);
    const uint64_t name = at + sizeof note;
    const uint64_t value = name + padded(note.n_namesz);
    if (!Fits(value, note.n_descsz, notes.size())) break;
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && StringAt(notes, name) == "GNU" &&
        note.n_descsz <= kMaxBuildId) {
      return absl::BytesToHexString(notes.substr(value, note.n_descsz));
    }
    at = value + padded(note.n_descsz);
  }
  return {};
}

}  // namespace

absl::StatusOr<ElfFile> ElfFile::Open(UniqueFd fd) {
  struct stat status;
  if (fstat(fd.get(), &status) != 0) return ErrnoError("cannot examine the file");
  if (!S_ISREG(status.st_mode)) return absl::InvalidArgumentError("not a regular file");
  unsigned char ident[EI_NIDENT];
  if (!ReadAt(fd.get(), 0, ident, sizeof ident).ok() || memcmp(ident, ELFMAG, SELFMAG) != 0) {
    return absl::InvalidArgumentError("not an ELF file");
  }
  if (ident[EI_DATA] != ELFDATA2LSB) return absl::InvalidArgumentError("not little-endian");

  ElfFile file;
  file.fd_ = std::move(fd);
  file.size_ = status.st_size;
  file.modified_ = Nanoseconds(status.st_mtim);
  file.verified_ = std::make_unique<std::atomic<int64_t>>(Nanoseconds(status.st_ctim));
  file.is_64_bit_ = ident[EI_CLASS] != ELFCLASS32;
  RETURN_IF_ERROR((file.is_64_bit_ ? file.ReadLayout<Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr>()
                                   : file.ReadLayout<Elf32_Ehdr, Elf32_Phdr, Elf32_Shdr>()));
  file.ReadBuildId();
  return file;
}

template <typename Ehdr, typename Phdr, typename Shdr>
absl::Status ElfFile::ReadLayout() {
  Ehdr header;
  RETURN_IF_ERROR(Annotate(ReadAt(fd(), 0, &header, sizeof header), "the ELF header"));
  machine_ = header.e_machine;
  entry_ = header.e_entry;
  if (header.e_phnum > kMaxSegments || (header.e_phnum > 0 && header.e_phentsize != sizeof(Phdr))) {
    return absl::InvalidArgumentError("the program headers are corrupt");
  }
  std::vector<ElfSegment> segments;
  const auto add = [&](const Phdr& segment) {
    segments.push_back({segment.p_type, segment.p_flags, segment.p_offset, segment.p_vaddr,
                        segment.p_filesz, segment.p_memsz, segment.p_align});
  };
  RETURN_IF_ERROR(
      Annotate(ForEachRecord<Phdr>(fd(), header.e_phoff, header.e_phnum * sizeof(Phdr), add),
               "the program headers"));
  const size_t sections = header.e_shentsize == sizeof(Shdr) ? header.e_shnum : 0;
  segments_ = Share(std::move(segments));
  sections_ = Share(ReadSections<Shdr>(fd(), size_, header.e_shoff, sections, header.e_shstrndx));
  return absl::OkStatus();
}

void ElfFile::ReadBuildId() {
  // The section comes first: a debug file's segments are the binary's, and point at other bytes.
  if (const ElfSection* section = FindSection(".note.gnu.build-id")) {
    build_id_ = BuildIdInNotes(fd(), section->offset, section->size);
  }
  for (const ElfSegment& segment : segments()) {
    if (build_id_.empty() && segment.type == PT_NOTE) {
      build_id_ = BuildIdInNotes(fd(), segment.offset, segment.file_size);
    }
  }
}

const ElfSection* ElfFile::FindSection(absl::string_view name) const {
  for (const ElfSection& section : sections()) {
    if (section.name == name && section.size > 0) return &section;
  }
  return nullptr;
}

absl::Status ElfFile::ReadAddress(uint64_t address, void* buffer, size_t size) const {
  for (const ElfSegment& segment : segments()) {
    if (segment.type == PT_LOAD && address >= segment.address &&
        Fits(address - segment.address, size, segment.file_size)) {
      return ReadAt(fd(), segment.offset + (address - segment.address), buffer, size);
    }
  }
  return absl::OutOfRangeError("no segment holds the address");
}

std::optional<uint64_t> ElfFile::FileOffset(uint64_t address, uint32_t permission) const {
  for (const ElfSegment& segment : segments()) {
    if (segment.type == PT_LOAD && (segment.flags & permission) != 0 &&
        address >= segment.address && address - segment.address < segment.file_size) {
      return address - segment.address + segment.offset;
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> ElfFile::LoadBias(uint64_t start, uint64_t length, uint64_t offset) const {
  // lld and mold pack segments into shared file pages, so the mapping's first page may also hold
  // the end of another segment. The mapped one is the executable one that overlaps it most.
  const ElfSegment* best = nullptr;
  std::pair<bool, uint64_t> best_rank;
  for (const ElfSegment& segment : segments()) {
    const uint64_t low = std::max(offset, segment.offset);
    const uint64_t high = std::min(offset + length, segment.offset + segment.file_size);
    if (segment.type != PT_LOAD || low >= high) continue;
    const std::pair rank((segment.flags & PF_X) != 0, high - low);
    if (rank > best_rank) {
      best = &segment;
      best_rank = rank;
    }
  }
  if (best == nullptr) return std::nullopt;
  return start - offset + best->offset - best->address;
}

bool ElfFile::Unchanged() const {
  struct stat status;
  return fstat(fd(), &status) == 0 && static_cast<uint64_t>(status.st_size) == size_ &&
         Nanoseconds(status.st_mtim) == modified_;
}

// The change time cannot be put back, but it also moves when the file is unlinked.
bool ElfFile::StillIs(const ContentId& id) const {
  constexpr int64_t kForged = -1;
  struct stat status;
  if (*verified_ == kForged || !Unchanged() || fstat(fd(), &status) != 0) return false;
  const int64_t changed = Nanoseconds(status.st_ctim);
  if (*verified_ == changed || !IdentifiedByContent()) return true;
  const absl::StatusOr<ContentId> now = Identify();
  const bool same = now.ok() && *now == id;
  *verified_ = same ? changed : kForged;
  return same;
}

}  // namespace brazier

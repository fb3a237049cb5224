#include "agent/runtimes/dotnet/pe_image.h"

#include "base/compress.h"

namespace brazier {
namespace {

constexpr size_t kMaxSections = 96;
constexpr size_t kMaxDebugEntries = 16;
constexpr size_t kMaxPath = 4096;

struct Directory {
  uint32_t address;
  uint32_t size;
};

struct SectionHeader {
  char name[8];
  uint32_t size;
  uint32_t address;
  uint32_t file_size;
  uint32_t file_offset;
  uint32_t rest[4];
};

struct DebugEntry {
  uint32_t characteristics;
  uint32_t time;
  uint16_t major;
  uint16_t minor;
  uint32_t type;
  uint32_t size;
  uint32_t address;
  uint32_t file_offset;
};

// Finds what relative addresses point at, in one of the two layouts.
class PeView {
 public:
  PeView(RemoteMemory& memory, uint64_t base, bool mapped)
      : memory_(memory),
        base_(base),
        header_(base + memory.Get<uint32_t>(base + 0x3c)),
        mapped_(mapped) {}

  bool valid() const {
    return memory_.Get<uint16_t>(base_) == 0x5a4d && memory_.Get<uint32_t>(header_) == 0x4550;
  }

  Directory GetDirectory(uint64_t index) const {
    const bool is_64_bit = memory_.Get<uint16_t>(header_ + kOptionalHeader) == 0x20b;
    return memory_.Get<Directory>(header_ + kOptionalHeader + (is_64_bit ? 112 : 96) + 8 * index);
  }

  // 0 unless it lies within one section.
  uint64_t Locate(Directory part) const {
    const size_t count = std::min<size_t>(memory_.Get<uint16_t>(header_ + 6), kMaxSections);
    const uint64_t first = header_ + kOptionalHeader + memory_.Get<uint16_t>(header_ + 20);
    for (size_t i = 0; i < count; ++i) {
      const auto section = memory_.Get<SectionHeader>(first + i * sizeof(SectionHeader));
      const uint64_t offset = uint64_t{part.address} - section.address;
      if (Fits(offset, part.size, section.file_size))
        return base_ + (mapped_ ? section.address : section.file_offset) + offset;
    }
    return 0;
  }

 private:
  static constexpr uint64_t kOptionalHeader = 24;

  RemoteMemory& memory_;
  const uint64_t base_;
  const uint64_t header_;
  const bool mapped_;
};

void FindPdb(RemoteMemory& memory, const PeView& view, PeImage& image) {
  constexpr uint64_t kDebugDirectory = 6;
  constexpr uint32_t kCodeView = 2, kEmbeddedPdb = 17;
  constexpr uint16_t kPortable = 0x504d;
  const Directory directory = view.GetDirectory(kDebugDirectory);
  const uint64_t first = view.Locate(directory);
  const size_t count = std::min(directory.size / sizeof(DebugEntry), kMaxDebugEntries);
  for (size_t i = 0; first != 0 && i < count; ++i) {
    const auto entry = memory.Get<DebugEntry>(first + i * sizeof(DebugEntry));
    const uint64_t data = view.Locate({entry.address, entry.size});
    if (data == 0) continue;
    if (entry.type == kCodeView && entry.minor == kPortable) {
      // "RSDS", the GUID, an age, and the path on the machine that built it.
      image.pdb_id = memory.Bytes(data + 4, 16);
      const std::string path = memory.CString(data + 24, kMaxPath);
      image.pdb_name = path.substr(path.find_last_of("/\\") + 1);
    } else if (entry.type == kEmbeddedPdb) {
      image.embedded_pdb = data;
      image.embedded_pdb_size = entry.size;
    }
  }
}

}  // namespace

std::optional<PeImage> PeImage::Open(RemoteMemory& memory, uint64_t base) {
  constexpr uint64_t kCliDirectory = 14;
  constexpr uint32_t kCliHeaderBytes = 72;
  // In this order, since a mapped image starts as its file does.
  for (const bool mapped : {true, false}) {
    const PeView view(memory, base, mapped);
    if (!view.valid()) break;
    const uint64_t header = view.Locate(view.GetDirectory(kCliDirectory));
    if (header == 0 || memory.Get<uint32_t>(header) != kCliHeaderBytes) continue;
    const auto place = memory.Get<Directory>(header + 8);
    if (const auto metadata = CliMetadata::Open(memory, view.Locate(place), place.size)) {
      PeImage image = {*metadata};
      FindPdb(memory, view, image);
      return image;
    }
  }
  return std::nullopt;
}

// "MPDB", the size, and a bare deflate stream, which reads as gzip that lacks its trailer.
std::string PeImage::ReadEmbeddedPdb(RemoteMemory& memory, size_t max_bytes) const {
  constexpr absl::string_view kGzipHeader("\x1f\x8b\x08\0\0\0\0\0\0\x03", 10);
  const auto size = memory.Get<uint32_t>(embedded_pdb + 4);
  if (embedded_pdb_size < 8 || std::max(size, embedded_pdb_size) > max_bytes) return {};
  const std::string packed =
      std::string(kGzipHeader) + memory.Bytes(embedded_pdb + 8, embedded_pdb_size - 8);
  const std::unique_ptr<Inflater> inflater = Inflater::For(packed);
  absl::string_view input = packed;
  std::string pdb(size, '\0');
  for (size_t done = 0; done < size;) {
    const size_t filled = inflater->Read(input, pdb.data() + done, size - done).value_or(0);
    if (filled == 0) return {};
    done += filled;
  }
  return pdb;
}

}  // namespace brazier

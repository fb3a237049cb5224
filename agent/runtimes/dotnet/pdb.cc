#include "agent/runtimes/dotnet/pdb.h"

#include <unistd.h>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"

namespace brazier {
namespace {

constexpr size_t kMaxPointBytes = 256 << 10;  // of one method
constexpr size_t kMaxDocuments = 64;          // likewise
constexpr size_t kMaxParts = 256;

// A separator, and then a blob for each part of the path.
std::string DocumentName(const CliMetadata& pdb, uint32_t document) {
  const std::string blob = pdb.Blob(pdb.Cell(CliMetadata::kDocument, document, 0), kMaxParts);
  ByteCursor in(blob);
  const auto separator = in.Fixed<char>();
  std::string name;
  for (bool first = true; !in.done() && name.size() < CliMetadata::kMaxString; first = false) {
    // What was built on Windows has a base name too.
    if (!first && separator != '\0') name += separator == '\\' ? '/' : separator;
    name += pdb.Blob(TakeCompressed(in), CliMetadata::kMaxString);
  }
  return ValidUtf8(name);
}

}  // namespace

// Each record holds differences from the last; see PortablePdb-Metadata.md in dotnet/runtime.
std::vector<SequencePoint> ReadSequencePoints(const CliMetadata& pdb, uint32_t method) {
  constexpr auto kTable = CliMetadata::kMethodDebugInformation;
  const std::string blob = pdb.Blob(pdb.Cell(kTable, method, 1), kMaxPointBytes);
  ByteCursor in(blob);
  TakeCompressed(in);  // the signature of its locals
  uint32_t document = pdb.Cell(kTable, method, 0);
  if (document == 0) document = TakeCompressed(in);

  absl::flat_hash_map<uint32_t, SharedText> files;
  std::vector<SequencePoint> points;
  uint32_t offset = 0, line = 0;
  for (bool first = true; !in.done() && files.size() < kMaxDocuments; first = false) {
    const uint32_t step = TakeCompressed(in);
    if (step == 0 && !first) {
      document = TakeCompressed(in);
      continue;
    }
    offset += step;
    const uint32_t lines = TakeCompressed(in);
    const uint32_t columns = TakeCompressed(in);
    if (lines == 0 && columns == 0) continue;
    line += points.empty() ? TakeCompressed(in) : TakeCompressedSigned(in);
    TakeCompressed(in);  // its column
    const auto [file, added] = files.try_emplace(document);
    if (added) file->second = DocumentName(pdb, document);
    points.push_back({offset, line, file->second});
  }
  if (!in.done() || in.failed() || !std::ranges::is_sorted(points, {}, &SequencePoint::il_offset))
    points.clear();
  return points;
}

RemoteMemory::Fetch FetchFromFile(int fd) {
  return [fd](uint64_t offset, void* out, size_t size) {
    memset(out, 0, size);
    return pread(fd, out, size, static_cast<off_t>(offset)) > 0;
  };
}

RemoteMemory::Fetch FetchFromBytes(absl::string_view bytes) {
  return [bytes](uint64_t offset, void* out, size_t size) {
    memset(out, 0, size);
    return offset < bytes.size() && bytes.copy(static_cast<char*>(out), size, offset) > 0;
  };
}

}  // namespace brazier

// The input is a .NET assembly, a portable PDB, and the debug information of compiled code.
// tests/fixtures/dotnet has the seeds.
#include "agent/runtimes/dotnet/bounds.h"
#include "agent/runtimes/dotnet/names.h"
#include "agent/runtimes/dotnet/pdb.h"
#include "agent/runtimes/dotnet/pe_image.h"

namespace brazier {
namespace {

constexpr uint32_t kRows = 80;

void ReadPdb(absl::string_view bytes) {
  RemoteMemory memory(FetchFromBytes(bytes));
  const std::optional<CliMetadata> pdb = CliMetadata::Open(memory, 0, bytes.size());
  if (!pdb) return;
  pdb->PdbId();
  for (uint32_t row = 0; row < kRows; ++row) ReadSequencePoints(*pdb, row);
}

void Read(absl::string_view bytes) {
  ReadPdb(bytes);
  RemoteMemory memory(FetchFromBytes(bytes));
  for (const int major : {8, 10}) {
    ReadJittedBounds(memory, major, 1);
    ReadPrecompiledBounds(memory, major, 0, 0, memory.Get<uint16_t>(0));
  }
  const std::optional<PeImage> image = PeImage::Open(memory, 0);
  if (!image) return;
  for (uint32_t row = 0; row < kRows; ++row) DeclaredMethod::Read(image->metadata, row).Name();
  ReadPdb(image->ReadEmbeddedPdb(memory, 1 << 20));
}

}  // namespace
}  // namespace brazier

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  brazier::Read({reinterpret_cast<const char*>(data), size});
  return 0;
}

#include "agent/runtimes/dotnet/assemblies.h"

#include <fcntl.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "agent/elf/uploads.h"
#include "agent/runtimes/dotnet/names.h"
#include "base/file.h"
#include "base/text.h"

namespace brazier {
namespace {

constexpr size_t kMaxPath = 4096;
constexpr size_t kMaxEmbeddedPdb = 16 << 20;
constexpr uint64_t kInflationNanoseconds = 10'000'000'000;

// .NET 8's ways to a module's file, which hold no locks.
constexpr uint64_t kImageOfFile = 8;     // PEAssembly::m_PEImage
constexpr uint64_t kLoadedLayout = 120;  // PEImage::m_pLayouts[IMAGE_LOADED]
constexpr uint64_t kBaseOfLayout = 8;    // PEImageLayout::m_base
constexpr uint64_t kPathOfImage = 16;    // the text of PEImage::m_path

std::optional<CliMetadata> OpenPdb(RemoteMemory& bytes, const PeImage& image) {
  const auto pdb = CliMetadata::Open(bytes, 0, UINT32_MAX);
  return pdb && pdb->PdbId() == image.pdb_id ? pdb : std::nullopt;
}

std::string ModuleName(const CliMetadata& metadata) {
  return ValidUtf8(metadata.String(metadata.Cell(CliMetadata::kModule, 1, 1)));
}

}  // namespace

uint64_t Assemblies::FileOf(uint64_t module) {
  return memory_.Get(memory_.Get(module + layout_.module_file) + kImageOfFile);
}

uint64_t Assemblies::BaseOf(uint64_t module) {
  if (layout_.module_base != 0) return memory_.Get(module + layout_.module_base);
  const uint64_t file = FileOf(module);
  return file != 0 ? memory_.Get(memory_.Get(file + kLoadedLayout) + kBaseOfLayout) : 0;
}

// Empty for one that is in a single-file program, or was loaded from memory.
std::string Assemblies::PathOf(uint64_t module) {
  const uint64_t address = memory_.Get(layout_.module_path != 0 ? module + layout_.module_path
                                                                : FileOf(module) + kPathOfImage);
  std::u16string path;
  for (char16_t next = 0;
       path.size() < kMaxPath && (next = memory_.Get<char16_t>(address + 2 * path.size())) != 0;) {
    path += next;
  }
  return path.starts_with(u'/') ? ToUtf8(path) : "";
}

Assemblies::Assembly* Assemblies::Find(const Key& key) {
  if (Assembly* known = assemblies_.Find(key)) return known;
  std::optional<PeImage> image = PeImage::Open(memory_, BaseOf(key.first));
  if (!image) return nullptr;
  const std::string path = PathOf(key.first);
  Assembly assembly = {*std::move(image)};
  assembly.path = path.empty() ? ModuleName(assembly.image.metadata) : path;
  if (!assembly.image.pdb_name.empty()) {
    const std::string& beside = path.empty() ? program_ : path;
    assembly.pdb_path = beside.substr(0, beside.rfind('/') + 1) + assembly.image.pdb_name;
  }
  const size_t bytes =
      assembly.image.metadata.bytes() + assembly.path.size() + 2 * assembly.pdb_path.size();
  return &assemblies_.Insert(key, std::move(assembly), bytes);
}

// The file is opened anew for each method, since a node may have more of them than descriptors.
std::vector<SequencePoint> Assemblies::ReadPoints(const Key& key, Assembly& assembly,
                                                  uint32_t row) {
  const PeImage& image = assembly.image;
  if (image.embedded_pdb != 0) {
    const std::string* inflated = embedded_pdbs_.Find(key);
    if (inflated == nullptr) {
      if (process_.time() < assembly.next_inflation) return {};
      assembly.next_inflation = process_.time() + kInflationNanoseconds;
      std::string bytes =
          image.ReadEmbeddedPdb(memory_, std::min(kMaxEmbeddedPdb, process_.cache().budget() / 4));
      const size_t size = bytes.size();
      inflated = &embedded_pdbs_.Insert(key, std::move(bytes), size);
    }
    RemoteMemory bytes(FetchFromBytes(*inflated));
    const std::optional<CliMetadata> pdb = OpenPdb(bytes, image);
    return pdb ? ReadSequencePoints(*pdb, row) : std::vector<SequencePoint>();
  }
  const auto read = [&](const absl::StatusOr<UniqueFd>& file) {
    std::optional<std::vector<SequencePoint>> points;
    if (!file.ok()) return points;
    RemoteMemory bytes(FetchFromFile(file->get()));
    if (const auto pdb = OpenPdb(bytes, image)) points = ReadSequencePoints(*pdb, row);
    return points;
  };
  if (!assembly.pdb_path.empty() && view_ != nullptr) {
    const absl::StatusOr<UniqueFd> file = view_->Open(assembly.pdb_path);
    if (auto points = read(file)) return *std::move(points);
    if (!absl::IsResourceExhausted(file.status())) assembly.pdb_path.clear();
  }
  const std::string upload =
      Uploads::PathFor(container_.get(), absl::BytesToHexString(image.pdb_id));
  if (upload.empty()) return {};
  return read(OpenFile(upload, O_RDONLY)).value_or(std::vector<SequencePoint>());
}

// The runtime keeps a copy of such a module's metadata for debuggers, and replaces it whenever a
// type is added.
Assemblies::Method Assemblies::ReadEmitted(uint64_t module, uint32_t row) {
  if (layout_.module_emitted == 0) return {};
  const uint64_t copy = memory_.Get(module + layout_.module_emitted);  // a size, and then the bytes
  const auto metadata = CliMetadata::Open(memory_, copy + 4, memory_.Get<uint32_t>(copy));
  if (!metadata) return {};
  const Method method = {DeclaredMethod::Read(*metadata, row).Name(), ModuleName(*metadata)};
  memory_.Forget();
  return memory_.Get(module + layout_.module_emitted) == copy ? method : Method();
}

std::optional<Assemblies::Method> Assemblies::Read(uint64_t module, uint64_t generation,
                                                   uint32_t row) {
  const Key key(module, generation);
  Method method;
  if (Assembly* assembly = Find(key)) {
    method = {DeclaredMethod::Read(assembly->image.metadata, row).Name(), assembly->path,
              ReadPoints(key, *assembly, row)};
  } else if (BaseOf(module) == 0) {
    method = ReadEmitted(module, row);
  }
  return method.name.empty() ? std::nullopt : std::optional(std::move(method));
}

}  // namespace brazier

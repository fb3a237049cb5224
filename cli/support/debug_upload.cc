#include "cli/support/debug_upload.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/elf/elf_file.h"
#include "agent/symbols/dwarf/reader.h"
#include "base/byte_cursor.h"
#include "base/compress.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "proto/debug_files.h"

namespace brazier {
namespace {

// The GUID at the start of the stream #Pdb. ECMA-335, II.24.2 has the headers.
absl::StatusOr<std::string> PdbId(absl::string_view bytes) {
  constexpr size_t kGuidBytes = 16;
  ByteCursor in(bytes);
  in.Take(12);
  in.Take(uint64_t{in.Fixed<uint32_t>()} + 2);  // a version, and flags
  for (int streams = in.Fixed<uint16_t>(); streams > 0 && !in.failed(); --streams) {
    const auto offset = in.Fixed<uint32_t>();
    in.Take(4);
    const absl::string_view name = StringAt(in.rest(), 0);
    if (name == "#Pdb" && Fits(offset, kGuidBytes, bytes.size()))
      return absl::BytesToHexString(bytes.substr(offset, kGuidBytes));
    in.Take((name.size() + 4) / 4 * 4);
  }
  return absl::InvalidArgumentError("it is a damaged PDB");
}

absl::StatusOr<std::string> IdOf(UniqueFd file, absl::string_view bytes) {
  if (absl::StartsWith(bytes, "BSJB")) return PdbId(bytes);
  if (absl::StartsWith(bytes, "Microsoft C/C++ MSF"))
    return absl::InvalidArgumentError("it is a Windows PDB; build with DebugType=portable");
  if (!absl::StartsWith(bytes, "\177ELF"))
    return absl::InvalidArgumentError("it is neither an ELF file nor a portable PDB");
  ASSIGN_OR_RETURN(const ElfFile elf, ElfFile::Open(std::move(file)));
  if (!HasDwarf(elf) && elf.FindSection(".symtab") == nullptr) {
    return absl::InvalidArgumentError(
        "it has no symbols; give the program before it is stripped, or what "
        "'objcopy --only-keep-debug' makes of that");
  }
  if (elf.build_id().empty())
    return absl::InvalidArgumentError("it has no build id; link with -Wl,--build-id");
  return elf.build_id();
}

absl::Status Upload(const CollectorClient& client, UniqueFd file, const std::string& path,
                    const std::string& name_space) {
  if (struct stat info{};
      fstat(file.get(), &info) == 0 && std::cmp_greater(info.st_size, kMaxDebugFileBytes)) {
    return absl::InvalidArgumentError(
        absl::StrCat("it is over ", FormatSize(kMaxDebugFileBytes),
                     "; build with -g1, which has all that names and lines need"));
  }
  ASSIGN_OR_RETURN(std::string bytes, ReadAll(file.get(), kMaxDebugFileBytes));
  ASSIGN_OR_RETURN(const std::string id, IdOf(std::move(file), bytes));
  bytes = Zstd(bytes);
  DebugFileDigest digest;
  digest.Add(bytes);
  const DebugFileName name = {name_space, id, digest.Finish(), bytes.size()};
  RETURN_IF_ERROR(name.Check());
  CollectorClient::Parameters parameters = {
      {"namespace", name_space}, {"digest", name.digest}, {"size", absl::StrCat(name.size)}};
  std::string answer;
  for (uint32_t part = 0; part < name.parts(); ++part) {
    parameters["part"] = absl::StrCat(part);
    ASSIGN_OR_RETURN(answer, client.Post("/api/v1/debug-files/" + id, parameters,
                                         bytes.substr(part * kDebugPartBytes, kDebugPartBytes)));
  }
  if (!absl::StrContains(answer, "\"complete\":true"))
    return absl::AbortedError("other uploads pushed it out as it came; try again");
  LogInfo("stored %s as %s, in %s, for %s", path, id, FormatSize(name.size),
          name_space.empty() ? "all namespaces" : "the namespace " + name_space);
  return absl::OkStatus();
}

}  // namespace

absl::Status UploadDebugFile(const CollectorClient& client, const std::string& path,
                             const std::string& name_space) {
  ASSIGN_OR_RETURN(UniqueFd file, OpenFile(path, O_RDONLY));
  return Annotate(Upload(client, std::move(file), path, name_space), path);
}

}  // namespace brazier

#include "agent/symbols/debug_files.h"

#include <fcntl.h>
#include <lzma.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/elf/refusals.h"
#include "agent/elf/uploads.h"
#include "agent/symbols/dwarf/reader.h"
#include "base/bytes.h"

namespace brazier {
namespace {

constexpr char kSystemFolder[] = "/usr/lib/debug";
constexpr size_t kMaxOpen = 32;
constexpr size_t kMaxLinkBytes = 4096;
constexpr uint64_t kMaxChecksummed = 512 << 20;
constexpr auto kLookAgainAfter = std::chrono::seconds(60);

std::string ReadLinkSection(const ElfFile& elf, absl::string_view name) {
  const ElfSection* section = elf.FindSection(name);
  return section != nullptr ? elf.ReadSection(*section, kMaxLinkBytes).value_or("") : "";
}

uint32_t Checksum(const ElfFile& elf) {
  uint32_t checksum = 0;
  std::string chunk;
  for (uint64_t at = 0; at < elf.size() && elf.size() <= kMaxChecksummed; at += chunk.size()) {
    chunk.resize(std::min<uint64_t>(elf.size() - at, 64 << 10));
    if (!ReadAt(elf.fd(), at, chunk.data(), chunk.size()).ok()) break;
    checksum = crc32(checksum, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size());
  }
  return checksum;
}

absl::StatusOr<UniqueFd> OpenOnHost(const std::string& path) {
  return OpenFile(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
}

}  // namespace

DebugFileFinder::DebugFileFinder(std::vector<std::string> host_folders, Debuginfod& debuginfod)
    : host_folders_(std::move(host_folders)),
      debuginfod_(debuginfod),
      misses_(256 << 10),
      ids_(64 << 10) {}

uint64_t DebugFileFinder::downloads() const { return debuginfod_.downloads() + Uploads::Changes(); }

bool DebugFileFinder::IsRecent(const Moment& search) const {
  return Clock::now() - search.time < kLookAgainAfter && search.downloads == downloads();
}

void DebugFileFinder::Trim() {
  std::erase_if(open_, [](const auto& entry) { return entry.second.in_use.expired(); });
}

const DebugFiles& DebugFileFinder::Find(const Module& module) {
  static const DebugFiles none;
  const Key key(module.id, module.root);
  const Moment now{Clock::now(), downloads()};
  const auto intact = [](const std::optional<DebugFile>& file) {
    return !file || file->elf.StillIs(file->id);
  };
  if (const auto known = open_.find(key); known != open_.end()) {
    auto& [files, searched, in_use] = known->second;
    if (intact(files.separate) && intact(files.supplement)) {
      in_use = module.in_use;
      if (IsRecent(searched)) return files;
      searched = now;
      // A container that has just gone can no longer be searched, and its files still serve.
      if (DebugFiles found = SearchBoth(module); !found.empty()) files = std::move(found);
      return files;
    }
    open_.erase(known);
  }
  if (const Moment* miss = misses_.Find(key); miss != nullptr && IsRecent(*miss)) return none;
  DebugFiles files = SearchBoth(module);
  if (files.empty()) {
    misses_.Insert(key, now, 0);
    return none;
  }
  if (open_.size() == kMaxOpen) CloseAll();
  return (open_[key] = {std::move(files), now, module.in_use}).files;
}

DebugFiles DebugFileFinder::SearchBoth(const Module& module) {
  DebugFiles files;
  if (!HasDwarf(module.elf)) {
    // A name, padding, and a checksum.
    const std::string link = ReadLinkSection(module.elf, ".gnu_debuglink");
    Wanted wanted{module.elf.build_id(), std::string(BaseName(StringAt(link, 0))),
                  std::string(module.path)};
    if (wanted.build_id.empty()) wanted.checksum = LoadAt<uint32_t>(link, link.size() - 4);
    files.separate = Search(module, wanted);
  }
  // A path, and a build id.
  const std::string link =
      ReadLinkSection(files.separate ? files.separate->elf : module.elf, ".gnu_debugaltlink");
  const absl::string_view path = StringAt(link, 0);
  if (!path.empty() && link.size() > path.size() + 1) {
    files.supplement =
        Search(module, {absl::BytesToHexString(link.substr(path.size() + 1, 64)), std::string(path),
                        files.separate ? files.separate->path : std::string(module.path)});
  }
  return files;
}

std::optional<DebugFile> DebugFileFinder::Search(const Module& module, const Wanted& wanted) {
  const std::string& id = wanted.build_id;
  const std::string folder =
      wanted.beside.substr(0, wanted.beside.size() - BaseName(wanted.beside).size());
  const bool absolute = absl::StartsWith(wanted.link, "/");

  std::vector<std::string> tails;  // within a folder of debug files
  if (id.size() > 2) {
    tails.push_back(absl::StrCat("/.build-id/", id.substr(0, 2), "/", id.substr(2), ".debug"));
  }
  std::vector<std::string> in_container;
  if (!wanted.link.empty()) {
    in_container.push_back(absolute ? wanted.link : folder + wanted.link);
    in_container.push_back(absl::StrCat(folder, ".debug/", wanted.link));
    tails.push_back(absl::StrCat(folder, wanted.link));
    tails.push_back(absl::StrCat("/", BaseName(wanted.link)));
  }
  std::vector<std::string> on_host;
  for (const std::string& tail : tails) {
    in_container.push_back(kSystemFolder + tail);
    // The container chose these words, and they must not lead out of the host's folder.
    if (tail[0] != '/' || absl::StrContains(tail + "/", "/../")) continue;
    for (const std::string& host_folder : host_folders_) on_host.push_back(host_folder + tail);
  }

  for (const std::string& path : on_host) {
    if (auto file = Check(OpenOnHost(path), path, wanted)) return file;
  }
  for (const std::string& path : in_container) {
    if (module.open == nullptr || path[0] != '/' || path == module.path) continue;
    if (auto file = Check(module.open(path), path, wanted)) return file;
  }
  if (const std::string path = Uploads::PathFor(module.container, id); !path.empty()) {
    if (auto file = Check(OpenOnHost(path), path, wanted)) return file;
  }
  if (const std::string path = debuginfod_.PathOf(id); !path.empty()) {
    if (auto file = Check(OpenOnHost(path), path, wanted)) return file;
    debuginfod_.Request(id);
  }
  return std::nullopt;
}

std::optional<DebugFile> DebugFileFinder::Check(absl::StatusOr<UniqueFd> fd,
                                                const std::string& path, const Wanted& wanted) {
  if (!fd.ok()) return std::nullopt;
  auto elf = ElfFile::Open(*std::move(fd));
  struct stat status;
  if (elf.ok() && elf->build_id() == wanted.build_id && fstat(elf->fd(), &status) == 0) {
    const std::tuple<uint64_t, uint64_t, int64_t, int64_t> stamp(
        status.st_dev, status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    const auto* known = ids_.Find(stamp);
    if (known == nullptr) {
      if (const auto id = elf->Identify(); id.ok() && elf->Unchanged()) {
        known = &ids_.Insert(stamp, {*id, wanted.checksum ? Checksum(*elf) : 0}, 0);
      }
    }
    if (known != nullptr && known->second == wanted.checksum.value_or(0)) {
      return DebugFile{*std::move(elf), known->first, path};
    }
  }
  Refuse(Refusal::kDebugFile, path);
  return std::nullopt;
}

absl::StatusOr<ElfFile> OpenMiniDebugInfo(const ElfFile& elf, size_t max_bytes) {
  constexpr uint64_t kMaxDictionary = 65 << 20;  // xz -9 asks for it; only what is filled counts
  const ElfSection* section = elf.FindSection(".gnu_debugdata");
  if (section == nullptr) return absl::NotFoundError("no .gnu_debugdata");
  ASSIGN_OR_RETURN(const std::string packed, elf.ReadSection(*section, max_bytes));
  ASSIGN_OR_RETURN(UniqueFd file, MakeNamelessFile("minidebuginfo"));

  lzma_stream stream = LZMA_STREAM_INIT;
  const absl::Cleanup end = [&] { lzma_end(&stream); };
  lzma_ret result = lzma_stream_decoder(&stream, kMaxDictionary, 0);
  stream.next_in = reinterpret_cast<const uint8_t*>(packed.data());
  stream.avail_in = packed.size();
  while (result == LZMA_OK) {
    char chunk[16 << 10];
    stream.next_out = reinterpret_cast<uint8_t*>(chunk);
    stream.avail_out = sizeof chunk;
    result = lzma_code(&stream, LZMA_FINISH);
    if (stream.total_out > max_bytes) return absl::ResourceExhaustedError("too large");
    RETURN_IF_ERROR(WriteAll(file.get(), {chunk, sizeof chunk - stream.avail_out}));
  }
  if (result != LZMA_STREAM_END) return absl::InvalidArgumentError("corrupt xz data");
  return ElfFile::Open(std::move(file));
}

}  // namespace brazier

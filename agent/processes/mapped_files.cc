#include "agent/processes/mapped_files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "agent/elf/vdso.h"
#include "agent/processes/container_files.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"

namespace brazier {
namespace {

constexpr uint64_t kLingerNanoseconds = 1'000'000'000;
constexpr uint64_t kSweepNanoseconds = 15'000'000'000;
constexpr size_t kMaxLingering = 1024;

std::shared_ptr<const MappedFile> DescribeVdso() {
  absl::StatusOr<UniqueFd> copy = CopyOwnVdso();
  return copy.ok() ? DescribeFile(*std::move(copy)) : nullptr;
}

absl::StatusOr<UniqueFd> Verified(absl::StatusOr<UniqueFd> fd, const MemoryArea& area) {
  if (fd.ok() && !IsMappedFile(fd->get(), area)) return absl::NotFoundError("it was replaced");
  return fd;
}

absl::StatusOr<UniqueFd> OpenArea(const ProcessImage& process, const MemoryArea& area) {
  absl::StatusOr<UniqueFd> fd = Verified(OpenRegular(FindByMapFiles(process.task, area)), area);
  if (!fd.ok() && process.view != nullptr) fd = Verified(process.view->Open(area.path), area);
  if (!fd.ok() && absl::EndsWith(area.path, " (deleted)")) {
    // Without the right to use map_files, this still reaches a program that was replaced.
    fd = Verified(OpenRegular(OpenFile(ProcPath(process.task, "exe"), O_PATH)), area);
  }
  return fd;
}

// Each open binary takes a descriptor, so ask for all that we may have and use three quarters.
size_t RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return std::min<size_t>(limit.rlim_cur / 4 * 3, 32768);
}

}  // namespace

std::shared_ptr<const MappedFile> DescribeFile(UniqueFd fd) {
  struct stat info{};
  if (fstat(fd.get(), &info) != 0) return nullptr;
  auto file = std::make_shared<MappedFile>();
  file->stamp = {info.st_dev, info.st_ino,
                 info.st_ctim.tv_sec * 1'000'000'000 + info.st_ctim.tv_nsec};
  if (absl::StatusOr<ElfFile> elf = ElfFile::Open(std::move(fd)); elf.ok()) {
    file->elf = *std::move(elf);
  }
  return file;
}

MappedFiles::MappedFiles() : vdso_(DescribeVdso()), max_open_(RaiseDescriptorLimit()) {}

std::shared_ptr<const MappedFile> MappedFiles::Open(const ProcessImage& process,
                                                    const MemoryArea& area, uint64_t now) {
  if (area.inode == 0) return area.path == "[vdso]" && area.start > UINT32_MAX ? vdso_ : nullptr;
  if (area.inode == kUnknownInode) {
    for (const MemoryArea& live :
         ReadExecutableAreas(process.task).value_or(std::vector<MemoryArea>())) {
      if (live.path == area.path && live.start - live.offset == area.start - area.offset &&
          live.inode != kUnknownInode) {
        return Open(process, live, now);
      }
    }
    return nullptr;
  }

  const uint64_t view = process.view != nullptr ? process.view->serial() : 0;
  const auto key = std::tie(view, area.device, area.inode, area.path);
  const auto known = open_.find(key);
  std::shared_ptr<const MappedFile> file =
      known != open_.end() ? known->second.file.lock() : nullptr;
  // One look serves all the mappings that were made before it.
  const auto is_unchanged = [&] {
    if (now < known->second.checked) return true;
    const uint64_t looked = MonotonicNow();
    if (!file->elf->Unchanged()) return false;
    known->second.checked = looked;
    return true;
  };
  // A JIT may map thousands of pieces of one memfd.
  if (file == nullptr || !(file->elf ? is_unchanged() : absl::StartsWith(area.path, "/memfd:"))) {
    if (open_.size() >= max_open_) return nullptr;
    absl::StatusOr<UniqueFd> fd = OpenArea(process, area);
    if (!fd.ok()) {
      LogDebug("process %d maps %s: %s", process.pid, area.path, fd.status().message());
      return nullptr;
    }
    file = DescribeFile(*std::move(fd));
    open_[key] = {file};
  }
  if (recent_.size() == kMaxLingering && !recent_.contains(file))
    recent_.erase(
        std::ranges::min_element(recent_, {}, [](const auto& each) { return each.second; }));
  recent_[file] = now;
  return file;
}

void MappedFiles::Trim(uint64_t now) {
  absl::erase_if(recent_,
                 [now](const auto& each) { return each.second + kLingerNanoseconds < now; });
  // A closed file's entry is small, and costs a cold page or two to find.
  if (open_.size() < max_open_ / 2 && now < next_sweep_) return;
  next_sweep_ = now + kSweepNanoseconds;
  std::erase_if(open_, [](const auto& entry) { return entry.second.file.expired(); });
}

}  // namespace brazier

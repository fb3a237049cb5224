// The formats are in the kernel's filesystems/proc.rst and admin-guide/mm/pagemap.rst.
#include "agent/memory/residence.h"

#include <fcntl.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "agent/processes/procfs.h"
#include "base/file.h"

namespace brazier {

std::optional<int64_t> AnonymousBytes(int task) {
  const std::vector<std::string> pages =
      absl::StrSplit(ReadFile(ProcPath(task, "statm")).value_or(""), ' ');
  int64_t resident = 0, of_files = 0;
  if (pages.size() < 3 || !absl::SimpleAtoi(pages[1], &resident) ||
      !absl::SimpleAtoi(pages[2], &of_files) || resident == 0)
    return std::nullopt;
  return (resident - of_files) * getpagesize();
}

PageMap::PageMap(int task)
    : file_(OpenFile(ProcPath(task, "pagemap"), O_RDONLY).value_or(UniqueFd())) {}

std::optional<PageMap::Page> PageMap::At(uint64_t address) const {
  uint64_t entry = 0;
  if (!ReadAt(file_.get(), address / getpagesize() * sizeof entry, &entry, sizeof entry).ok())
    return std::nullopt;
  return Page{(entry >> 63) != 0, (entry >> 61 & 1) != 0, (entry >> 56 & 1) != 0};
}

double PageMap::ShareResident(uint64_t start, uint64_t bytes, uint64_t most) const {
  const uint64_t looks = std::max<uint64_t>(std::min(bytes / getpagesize(), most), 1);
  const uint64_t step = bytes / looks;
  int present = 0;
  for (uint64_t i = 0; i < looks; ++i)
    present += At(start + step * i + step / 2).value_or(Page()).present;
  return present / static_cast<double>(looks);
}

}  // namespace brazier

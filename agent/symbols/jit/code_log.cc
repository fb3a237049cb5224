#include "agent/symbols/jit/code_log.h"

#include <sys/stat.h>

#include <algorithm>
#include <bit>

#include "absl/hash/hash.h"
#include "absl/time/clock.h"
#include "agent/elf/refusals.h"
#include "base/clock.h"
#include "base/file.h"

namespace brazier {
namespace {

constexpr size_t kBlockEntries = 32;
constexpr size_t kMostUnsorted = 1024;
constexpr int kMostBlocksRead = 1024;  // for one address
constexpr uint64_t kMostBytesRead = 8 << 20;

// A process could rewrite a large file again and again. For each byte that is read, it waits this
// long.
constexpr uint64_t kLargeRead = 8 << 20;
constexpr uint64_t kRestartNanosecondsPerByte = 50;

// A file's time is that of the kernel's last tick.
constexpr absl::Duration kLongestTick = absl::Milliseconds(10);

// When the last write was over, at the latest.
uint64_t WrittenBy(absl::Time modified) {
  const absl::Duration age = absl::Now() - modified - kLongestTick;
  const uint64_t now = MonotonicNow();
  return now - std::clamp<int64_t>(absl::ToInt64Nanoseconds(age), 0, static_cast<int64_t>(now));
}

// A stretch has 4 KiB, times 16 for each step of scale. An entry is listed where it starts, in the
// least scale that it fits. So it reaches only into the next stretch.
int ScaleOf(uint64_t size) { return (std::max<int>(std::bit_width(size - 1), 12) - 9) / 4; }

uint64_t StretchOf(int scale, uint64_t address) { return address >> std::min(12 + 4 * scale, 63); }

uint64_t KeyOf(int scale, uint64_t stretch) { return absl::HashOf(scale, stretch) << 32; }

}  // namespace

void CodeLog::Clear() {
  rewritten_ |= !blocks_.empty();
  earlier_ = latest_ = {};
  blocks_.clear();
  index_.clear();
  room_in_block_ = sorted_ = scales_ = 0;
  ++next_block_;
}

std::string CodeLog::LastBytes() const {
  std::string bytes(std::min<uint64_t>(offset_, 256), '\0');
  return ReadAt(file_.get(), offset_ - bytes.size(), bytes.data(), bytes.size()).ok() ? bytes : "";
}

void CodeLog::Add(const Entry& entry) {
  if (entry.start + entry.size <= entry.start) return;
  // The two entries of a move stay together.
  if (room_in_block_ == 0 && (blocks_.empty() || !entry.moved_from)) {
    if (bytes() > budget_) ShrinkTo(budget_ / 4 * 3);
    blocks_.push_back(entry.offset);
    ++next_block_;
    room_in_block_ = kBlockEntries;
  }
  room_in_block_ -= std::min<size_t>(room_in_block_, 1);
  const int scale = ScaleOf(entry.size);
  const uint64_t item = KeyOf(scale, StretchOf(scale, entry.start)) | (next_block_ - 1);
  const auto recent = index_.end() - static_cast<ptrdiff_t>(std::min<size_t>(index_.size(), 4));
  if (std::find(recent, index_.end(), item) == index_.end()) index_.push_back(item);
  scales_ |= 1U << scale;
}

void CodeLog::Update(UniqueFd file) {
  struct stat status;
  if (!file.valid() || fstat(file.get(), &status) != 0) return;
  file_ = std::move(file);
  const uint64_t size = status.st_size;
  if (std::exchange(inode_, status.st_ino) != status.st_ino || LastBytes() != last_bytes_) {
    Clear();
    offset_ = 0;
    last_bytes_.clear();
  }
  const uint64_t start = Resume(offset_, size);
  const bool restarts = offset_ == 0 || start != offset_;
  if (start != offset_) Clear();  // the entries between may have covered any of it
  if (size <= offset_ || (restarts && MonotonicNow() < next_restart_)) return;
  room_in_block_ = 0;  // so that new entries make a new version
  const Scanned scanned =
      Scan(file_.get(), start, size, [this](const Entry& entry) { Add(entry); });
  if (scanned.malformed > 0) Refuse(Refusal::kPerfMapEntry, "malformed entries", scanned.malformed);
  if (scanned.offset - start > kLargeRead)
    next_restart_ = MonotonicNow() + (scanned.offset - start) * kRestartNanosecondsPerByte;
  if (scanned.offset != offset_) {
    // A write through a mapping leaves the file's time as it was.
    const absl::Time modified = absl::TimeFromTimespec(status.st_mtim);
    const bool dated = std::exchange(modified_, modified) != modified;
    earlier_ =
        std::exchange(latest_, {scanned.offset, dated ? WrittenBy(modified) : MonotonicNow()});
  }
  offset_ = scanned.offset;
  behind_ = scanned.behind;
  last_bytes_ = LastBytes();
  ShrinkTo(budget_);
  if (index_.size() - sorted_ <= kMostUnsorted) return;
  const auto middle = index_.begin() + static_cast<ptrdiff_t>(sorted_);
  std::sort(middle, index_.end());
  std::inplace_merge(index_.begin(), middle, index_.end());
  sorted_ = index_.size();
}

void CodeLog::ShrinkTo(size_t bytes) {
  while (this->bytes() > bytes) {
    shrunk_ = true;
    const size_t dropped = blocks_.size() / 8 + 1;
    blocks_.erase(blocks_.begin(), blocks_.begin() + static_cast<ptrdiff_t>(dropped));
    const auto is_gone = [&](uint32_t block) { return block < next_block_ - blocks_.size(); };
    sorted_ -=
        std::count_if(index_.begin(), index_.begin() + static_cast<ptrdiff_t>(sorted_), is_gone);
    Refuse(Refusal::kPerfMapEntry, "over the budget",
           static_cast<int64_t>(std::erase_if(index_, is_gone)));
  }
}

// Newest first.
std::vector<uint32_t> CodeLog::BlocksAt(uint64_t address) const {
  std::vector<uint32_t> blocks;
  const auto middle = index_.begin() + static_cast<ptrdiff_t>(sorted_);
  for (int scale = 0; scales_ >> scale != 0; ++scale) {
    if ((scales_ >> scale & 1) == 0) continue;
    const uint64_t stretch = StretchOf(scale, address);
    for (const uint64_t key : {KeyOf(scale, stretch), KeyOf(scale, stretch - 1)}) {
      const auto has_key = [key](uint64_t item) { return item >> 32 == key >> 32; };
      for (auto at = std::lower_bound(index_.begin(), middle, key); at != middle && has_key(*at);
           ++at)
        blocks.push_back(*at);
      std::copy_if(middle, index_.end(), std::back_inserter(blocks), has_key);
    }
  }
  std::ranges::sort(blocks, std::greater());
  blocks.erase(std::unique(blocks.begin(), blocks.end()), blocks.end());
  return blocks;
}

bool CodeLog::ChangedSince(uint64_t version, uint64_t address) const {
  if (version == this->version()) return false;
  if (behind_ || version == kBehind || version < next_block_ - blocks_.size()) return true;
  const std::vector<uint32_t> blocks = BlocksAt(address);
  return !blocks.empty() && blocks.front() >= version;
}

uint64_t CodeLog::LengthAt(uint64_t time) const {
  return time >= latest_.time ? latest_.bytes : time >= earlier_.time ? earlier_.bytes : 0;
}

CodeLog::Found CodeLog::Find(uint64_t address) const {
  Found found = FindBefore(address, behind_ ? 0 : offset_);
  if (!found.name.empty() && !rewritten_ && !shrunk_ &&
      FindBefore(address, found.since - 1).since == 0)
    found.since = 0;
  return found;
}

// `since` is just past the start of the newest entry that holds the address, or 0.
CodeLog::Found CodeLog::FindBefore(uint64_t address, uint64_t before) const {
  uint64_t since = 0, bytes = 0, start = 0, size = 0;
  for (int reads = 0; before != 0;) {
    std::optional<Entry> found;
    std::string name;
    for (const uint32_t block : BlocksAt(address)) {
      const size_t at = blocks_.size() - (next_block_ - block);
      if (blocks_[at] >= before) continue;
      const uint64_t end = std::min(before, at + 1 < blocks_.size() ? blocks_[at + 1] : before);
      bytes += end - blocks_[at];
      if (++reads > kMostBlocksRead || bytes > kMostBytesRead) return {"", before};
      const Scanned scanned = Scan(file_.get(), blocks_[at], end, [&](const Entry& entry) {
        if (address - entry.start >= entry.size) return;
        found = entry;
        name = std::string(entry.name.substr(0, kMaxName));
      });
      if (scanned.offset != end) return {"", before};
      if (found) break;
    }
    if (found && since == 0) {
      since = found->offset + 1;
      start = found->start;
      size = found->size;
    }
    if (!found || !found->moved_from) return {name, since, start, size};
    address = *found->moved_from;
    before = found->offset;
  }
  return {"", since};
}

}  // namespace brazier

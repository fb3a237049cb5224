#include "agent/binary_cache.h"

#include "base/log.h"
#include "base/metrics.h"

namespace brazier {
namespace {

Counter unusable("brazier_agent_unusable_binaries_total",
                 "Sampled files that gave no unwind table, by reason.", "reason");
Gauge binaries("brazier_agent_binaries", "Binaries whose unwind tables are loaded.");

}  // namespace

BinaryCache::BinaryCache(KernelTables* kernel, size_t budget)
    : kernel_(kernel),
      index_budget_(budget / 4 * 3),
      ids_(budget / 16),
      // Where the kernel walks, the host needs a region only for a process's first samples.
      regions_(kernel != nullptr ? budget / 8 : budget / 3) {}

std::shared_ptr<LoadedBinary> BinaryCache::Load(const MappedFile& file) {
  const std::optional<ContentId>* known = ids_.Find(file.stamp);
  if (known != nullptr && !*known) return nullptr;
  const auto refuse = [&](absl::string_view reason, absl::string_view detail) {
    unusable.Add(1, reason);
    LogDebug("inode %d is unusable: %s", file.stamp.inode, detail);
    ids_.Insert(file.stamp, std::nullopt, 0);
    return nullptr;
  };
  if (!file.elf) return refuse("not ELF", "not an ELF file");

  const absl::StatusOr<ContentId> id = known != nullptr ? **known : file.elf->Identify();
  if (!id.ok()) return refuse("unreadable", id.status().message());
  ids_.Insert(file.stamp, *id, 0);
  if (const auto found = binaries_.find(*id); found != binaries_.end()) return found->second;

  absl::StatusOr<UnwindTable> table = UnwindTable::Load(*file.elf, index_budget_ / 3 * 2);
  if (!table.ok()) return refuse("no usable code", table.status().message());
  if (!file.elf->StillIs(*id)) return refuse("changed", "it changed while it was read");
  index_bytes_ += table->bytes();
  auto loaded = std::make_shared<LoadedBinary>();
  loaded->binary = std::make_shared<Binary>(Binary{next_serial_++, *id, *std::move(table)});
  binaries_[*id] = loaded;
  binaries.Set(static_cast<double>(binaries_.size()));
  return loaded;
}

bool BinaryCache::FindRule(LoadedBinary& loaded, const ElfFile& elf, uint64_t address,
                           bz_rule& rule) {
  const Binary& binary = *loaded.binary;
  const uint64_t offset = address - binary.table.code_start();
  const uint32_t region = offset >> BZ_REGION_BITS;
  const std::vector<uint32_t>* words = regions_.Find({binary.serial, region});
  if (words == nullptr) {
    std::vector<uint32_t> built = binary.table.BuildRegion(elf, region);
    if (!elf.StillIs(binary.id)) return false;
    built.shrink_to_fit();
    const size_t bytes = built.capacity() * sizeof built[0];
    words = &regions_.Insert({binary.serial, region}, std::move(built), bytes);
  }
  if (kernel_ != nullptr) GiveToKernel(loaded, region, *words);
  bz_find_rule(words->data(), offset % (1 << BZ_REGION_BITS), &rule);
  return true;
}

// Without room, the kernel goes on sending stack copies for this code, which costs more but loses
// nothing.
void BinaryCache::GiveToKernel(LoadedBinary& loaded, uint32_t region,
                               const std::vector<uint32_t>& words) {
  if (loaded.directory == nullptr) {
    loaded.positions.resize(loaded.binary->table.regions());
    loaded.directory = kernel_->Store(loaded.positions);
  }
  if (loaded.directory == nullptr || loaded.positions[region] != 0) return;
  std::unique_ptr<ArenaBlock> block = kernel_->Store(words);
  if (block == nullptr) return;
  loaded.positions[region] = block->position();
  loaded.regions.push_back(std::move(block));
  loaded.directory->Write(loaded.positions);
}

bool BinaryCache::EvictUnused(uint64_t time) {
  auto oldest = binaries_.end();
  for (auto each = binaries_.begin(); each != binaries_.end(); ++each) {
    if (each->second.use_count() > 1 || each->second->last_used >= time) continue;
    time = each->second->last_used;
    oldest = each;
  }
  if (oldest == binaries_.end()) return false;
  const Binary& binary = *oldest->second->binary;
  index_bytes_ -= binary.table.bytes();
  for (uint32_t region = 0; region < binary.table.regions(); ++region) {
    regions_.Erase({binary.serial, region});
  }
  binaries_.erase(oldest);
  binaries.Set(static_cast<double>(binaries_.size()));
  return true;
}

}  // namespace brazier

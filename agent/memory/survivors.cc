#include "agent/memory/survivors.h"

#include <map>

#include "absl/container/flat_hash_set.h"
#include "agent/unwind/hash.h"

namespace brazier {
namespace {

constexpr size_t kLooks = 2048;        // at pages, in one check
constexpr uint64_t kChunkHeader = 16;  // glibc's, before a block that has a mapping to itself

Survivor SurvivorOf(const bz_live_block& block) {
  return {block.id, static_cast<int64_t>(block.size), static_cast<int64_t>(block.weight)};
}

}  // namespace

// Every read fails once the process has ended, and the last list must then stand.
void Survivors::Bury(const bz_live_block& block) {
  if (!pages_.At(0)) return;
  block.state >= BZ_BLOCK_NEW ? kernel_.ForgetObject(place_, block.id)
                              : kernel_.ForgetBlock(place_, block.address);
  if (dead_.size() < BZ_MAX_BLOCKS) dead_.push_back(block.id);
}

// False if it has been freed.
bool Survivors::Look(Block& block, bool watched) {
  heap_.Forget();
  const Heap::Look look = heap_.LookAt(block.sampled);
  std::array<uint64_t, std::tuple_size_v<Print>> words{};
  const uint64_t header = std::min<uint64_t>(look.header, block.sampled.size);
  if (look.freed || !heap_.Read(block.sampled.address + header, words.data(),
                                std::min<uint64_t>(block.sampled.size - header, sizeof words)))
    return false;
  Print print;
  std::ranges::transform(words, print.begin(), [](uint64_t word) { return bz_mix(0, word); });
  if (watched) {
    block.look = look;
    block.print = print;
    return true;
  }
  // Most allocators link a free block through its first word.
  if (look.type != block.look.type || (header == 0 && print[0] != block.print[0])) return false;
  int kept = 0, replaced = 0;
  for (size_t i = 0; i < print.size(); ++i) {
    if (block.print[i] != 0) ++(print[i] == block.print[i] ? kept : replaced);
  }
  block.changed |= print != block.print;
  return replaced <= kept && !(block.changed && look.recycled);
}

void Survivors::Admit(int window) {
  for (const bz_live_block& sampled : kernel_.Blocks(place_)) {
    if (sampled.state != BZ_BLOCK_FIXED || blocks_.contains(sampled.id)) continue;
    Block block = {sampled, window};
    if (Look(block, /*watched=*/true)) {
      blocks_[sampled.id] = std::move(block);
    } else {
      Bury(sampled);
    }
  }
}

// A later mapping in the same place ends an earlier one, whose munmap may have begun elsewhere.
void Survivors::ListMappings(std::vector<bz_live_block> mappings, std::vector<Survivor>& list,
                             int64_t& resident) {
  std::ranges::sort(mappings, std::greater(), &bz_live_block::id);
  std::map<uint64_t, uint64_t> taken;  // each end, with its start
  for (bz_live_block& mapping : mappings) {
    const auto next = taken.upper_bound(mapping.address);
    if (next != taken.end() && next->second < mapping.address + mapping.size) continue;
    taken[mapping.address + mapping.size] = mapping.address;
    const ProcessHeap::Mapper mapper = heap_.MapperOf(mapping);
    if (mapper == ProcessHeap::Mapper::kAllocator) continue;
    const auto in_memory = static_cast<int64_t>(
        pages_.ShareResident(mapping.address, mapping.size, kLooks / mappings.size()) *
        static_cast<double>(mapping.weight));
    resident += in_memory;
    Survivor& added = list.emplace_back(SurvivorOf(mapping));
    if (mapper == ProcessHeap::Mapper::kProgram) {
      added.weight = in_memory;  // the rest may be only a reservation
    } else {
      mapping.address += kChunkHeader;
      added.type = heap_.LookAt(mapping).type;
      kernel_.ForgetBlock(place_, mapping.address);  // a window may have sampled it too
    }
  }
}

bool Survivors::Check(bool watched) {
  heap_.Forget();
  std::vector<Survivor> list;
  int64_t resident = 0;
  std::vector<bz_live_block> mappings = kernel_.Blocks(place_);
  std::erase_if(mappings, [](const auto& block) { return block.state != BZ_BLOCK_MAPPING; });
  ListMappings(std::move(mappings), list, resident);

  absl::flat_hash_map<uint64_t, Block> living;
  for (const bz_live_block& sampled : kernel_.Blocks(place_)) {
    auto known = blocks_.extract(sampled.id);
    if (sampled.state != BZ_BLOCK_FIXED || (!known && !watched)) continue;
    Block block = known ? std::move(known.mapped()) : Block{sampled};
    if (!Look(block, watched)) {
      Bury(sampled);
      continue;
    }
    Survivor& added = list.emplace_back(SurvivorOf(sampled));
    added.window = block.window;
    added.changed = block.changed;
    added.recycled = block.look.recycled;
    added.type = block.look.type;
    living[sampled.id] = std::move(block);
  }
  blocks_ = std::move(living);

  // Only a collection tells whether an object lives. A later one in its place tells that it does
  // not.
  std::vector<bz_live_block> objects = kernel_.Objects(place_);
  std::ranges::sort(objects, std::greater(), &bz_live_block::id);
  absl::flat_hash_set<uint64_t> places;
  for (const bz_live_block& object : objects) {
    const bool lost = object.state == BZ_BLOCK_LOST;
    if ((!lost && !places.insert(object.address).second) || heap_.LookAt(object).freed) {
      Bury(object);
      continue;
    }
    if (object.state < BZ_BLOCK_YOUNG) continue;
    Survivor& added = list.emplace_back(SurvivorOf(object));
    added.moves = true;
    added.lost = lost;
  }
  if (!pages_.At(0) || !AnonymousBytes(pid_)) return false;
  list_ = std::move(list);
  mapped_bytes_ = resident;
  return true;
}

}  // namespace brazier

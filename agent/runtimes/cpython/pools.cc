// The layouts are those of pool_header in CPython's obmalloc.c, and of PyGC_Head and PyObject.
#include "agent/runtimes/cpython/pools.h"

#include <elf.h>

#include <deque>

#include "absl/container/flat_hash_map.h"
#include "agent/elf/x86.h"

namespace brazier {
namespace {

constexpr size_t kMaxCodeBytes = 64 << 20;
constexpr size_t kMaxSites = 512;
constexpr size_t kMaxTypes = 4096;
constexpr size_t kNearby = 16;  // instructions
constexpr uint64_t kLargestPooled = 512;
constexpr int32_t kNextPool = 16;

using Move = X86Instruction::Move;

struct Decoded {
  uint64_t address;
  X86Instruction instruction;
};

// Released builds have the allocator inlined into its busiest callers, so no function's start sees
// every block. Each copy ends in `block = pool->free; pool->free = *block`, soon after it has
// compared the pool with `pool->next`. This gives where to probe, if the last instruction is that
// store.
const Decoded* FindTaking(const std::deque<Decoded>& recent) {
  const X86Instruction& store = recent.back().instruction;
  if (store.move != Move::kStore || store.displacement != BZ_POOL_FREE) return nullptr;
  auto at = recent.rbegin() + 1;
  const auto last_write = [&](int8_t reg) {
    at = std::find_if(at, recent.rend(), [reg](const Decoded& each) {
      return reg >= 0 && (each.instruction.writes >> reg & 1) != 0;
    });
    return at != recent.rend() && at->instruction.move == Move::kLoad ? &*at++ : nullptr;
  };
  const Decoded* next = last_write(store.from);
  const Decoded* block = next != nullptr && next->instruction.displacement == 0
                             ? last_write(next->instruction.from)
                             : nullptr;
  const auto loads = [&](const Decoded& each, int32_t member) {
    return each.instruction.move == Move::kLoad && each.instruction.from == store.to &&
           each.instruction.displacement == member;
  };
  const auto compared =
      std::find_if(at, recent.rend(), [&](const Decoded& each) { return loads(each, kNextPool); });
  if (block == nullptr || !loads(*block, BZ_POOL_FREE) || compared == recent.rend()) return nullptr;
  // The kernel emulates a branch, which is several times cheaper than stepping a load.
  return at->instruction.kind == X86Instruction::Kind::kBranch ? &*at : block;
}

std::vector<HeapProbe> FindTakings(const ElfFile& file) {
  const ElfSection* text = file.machine() == EM_X86_64 ? file.FindSection(".text") : nullptr;
  const std::string code = text ? file.ReadSection(*text, kMaxCodeBytes).value_or("") : "";
  std::vector<HeapProbe> probes;
  std::deque<Decoded> recent;
  for (size_t at = 0; at < code.size() && probes.size() < kMaxSites;) {
    const std::optional<X86Instruction> instruction = DecodeX86(absl::string_view(code).substr(at));
    if (!instruction) recent.clear();
    const uint64_t address = text->address + at;
    at += instruction ? instruction->length : 1;
    if (!instruction) continue;
    if (recent.size() == kNearby) recent.pop_front();
    recent.push_back({address, *instruction});
    if (const Decoded* taking = FindTaking(recent)) {
      constexpr uint8_t kDwarfNumbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
      const uint8_t pool = bz_pt_regs_word(kDwarfNumbers[recent.back().instruction.to]) + 1;
      probes.push_back({taking->address, {.action = BZ_TAKES_POOLED, .block = pool}});
    }
  }
  return probes;
}

class PythonHeap : public Heap {
 public:
  PythonHeap(ProcessHandle& process, const bz_py_settings& python, const ElfFile& file)
      : memory_(process.memory()), python_(python) {
    probes = FindTakings(file);
    is_allocator = !probes.empty();
    if (probes.empty()) {
      allocations = absl::UnimplementedError(
          "objects of up to 512 bytes are followed only in optimised builds for x86-64");
    }
  }

  Look LookAt(const bz_live_block& block) override {
    if (block.state == BZ_BLOCK_FIXED && block.size <= kLargestPooled && IsFreeInPool(block))
      return {.freed = true};
    // An object may follow the collector's links, and those its dict's and weak references' places.
    for (uint64_t offset = 0; offset <= 32 && offset + 16 <= block.size; offset += 16) {
      const uint64_t object = block.address + offset;
      const std::string& type = NameOfType(memory_.Get(object + python_.at.object_type));
      const uint64_t references = memory_.Get(object);
      // An array of pointers may hold types too, but has no count before them.
      if (type.empty() ||
          (references > 1 << 20 && !NameOfType(memory_.Get(references + 8)).empty()))
        continue;
      const bool recycled = type == "tuple" || type == "list" || type == "dict" ||
                            type == "float" || (type == "int" && python_.minor >= 14);
      // A str's hash is filled in when it is first needed.
      const uint64_t header = offset + (type == "str" ? 40 : type == "dict" ? 32 : 8);
      return {references == 0, type, header, recycled};
    }
    return {};
  }

 private:
  // Its frees are inlined in too many places to probe.
  bool IsFreeInPool(const bz_live_block& block) {
    const uint64_t pool_bytes = python_.minor >= 10 ? 4 * BZ_POOL_ALIGNMENT : BZ_POOL_ALIGNMENT;
    const uint64_t pool = block.address / pool_bytes * pool_bytes;
    const uint64_t size = (memory_.Get<uint32_t>(pool + BZ_POOL_CLASS) + 1ULL) * BZ_POOL_UNIT;
    // The last block that fits tells a pool from the C library's memory.
    if (size > kLargestPooled || memory_.Get<uint32_t>(pool + 44) != pool_bytes - size)
      return false;
    if (size != block.size || memory_.Get<uint32_t>(pool) == 0 ||
        block.address - pool >= memory_.Get<uint32_t>(pool + 40))
      return true;
    const uint64_t link = memory_.Get(block.address);
    if (link != 0 && link - pool >= pool_bytes) return false;
    uint64_t next = memory_.Get(pool + BZ_POOL_FREE);
    for (uint64_t left = pool_bytes / size; left > 0 && next - pool < pool_bytes; --left) {
      if (next == block.address) return true;
      next = memory_.Get(next);
    }
    return false;
  }

  // Empty unless it is a type: the type of a type's type is its own.
  const std::string& NameOfType(uint64_t type) {
    if (types_.size() >= kMaxTypes) types_.clear();
    const auto [known, added] = types_.try_emplace(type >> 48 == 0 && type % 8 == 0 ? type : 0);
    if (!added || known->first == 0) return known->second;
    const auto type_of = [this](uint64_t of) { return memory_.Get(of + python_.at.object_type); };
    const auto name_of = [this](uint64_t of) {
      return memory_.CString(memory_.Get(of + python_.at.type_name), 128);
    };
    // Every object passes that test, but only a type has a type that is `type` or derives from it.
    constexpr uint64_t kFlags = 168, kIsType = 1U << 31;
    const uint64_t root = type_of(type_of(type));
    if (root != 0 && type_of(root) == root && name_of(root) == "type" &&
        (memory_.Get(type_of(type) + kFlags) & kIsType) != 0) {
      known->second = name_of(type);
    }
    return known->second;
  }

  RemoteMemory& memory_;
  const bz_py_settings& python_;
  absl::flat_hash_map<uint64_t, std::string> types_;
};

}  // namespace

std::unique_ptr<Heap> OpenPythonHeap(ProcessHandle& process, const bz_py_settings& python,
                                     const ElfFile& file) {
  return std::make_unique<PythonHeap>(process, python, file);
}

}  // namespace brazier

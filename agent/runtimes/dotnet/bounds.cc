#include "agent/runtimes/dotnet/bounds.h"

#include <bit>

#include "base/bytes.h"

namespace brazier {
namespace {

constexpr size_t kMaxBoundBytes = 256 << 10;
constexpr size_t kMaxBounds = 1 << 16;
constexpr int64_t kLeastIlOffset = -3;

// Reads bits from the lowest of each byte up. Past the end it gives zeros and stays failed.
class BitCursor {
 public:
  explicit BitCursor(absl::string_view bytes) : bytes_(bytes) {}

  bool failed() const { return at_ > 8 * bytes_.size(); }

  uint32_t Bits(uint32_t count) {
    uint64_t word = 0;
    bytes_.substr(std::min(at_ / 8, bytes_.size())).copy(reinterpret_cast<char*>(&word), 8);
    word >>= at_ % 8;
    at_ += count;
    return word & ((uint64_t{1} << std::min(count, 32U)) - 1);
  }

  // Three bits in each nibble, the highest first, under one that says whether more follow.
  uint32_t Nibbles() {
    uint32_t value = 0;
    for (uint32_t nibble = 8; nibble >= 8;) {
      nibble = Bits(4);
      value = value << 3 | (nibble & 7);
    }
    return value;
  }

  // Goes on to a whole byte, and gives its index.
  size_t Align() {
    at_ = (at_ + 7) / 8 * 8;
    return at_ / 8;
  }

 private:
  const absl::string_view bytes_;
  size_t at_ = 0;
};

std::vector<IlBound> ReadBounds(RemoteMemory& memory, int major, uint64_t address) {
  const auto header = memory.Get<std::array<char, 24>>(address);
  BitCursor sizes({header.data(), header.size()});
  // The largest size says that a profiler has changed the IL, and the PDB is not of that.
  const uint32_t size = sizes.Nibbles();
  sizes.Nibbles();  // that of its variables
  if (size > kMaxBoundBytes) return {};
  const std::string bytes = memory.Bytes(address + sizes.Align(), size);

  BitCursor in(bytes);
  const uint32_t count = in.Nibbles();
  const bool packed = major >= 10;
  const uint32_t step_bits = packed ? in.Nibbles() + 1 : 0;
  const uint32_t il_bits = packed ? in.Nibbles() + 1 : 0;
  if (packed) in.Align();
  if (count > kMaxBounds) return {};
  std::vector<IlBound> bounds;
  for (uint32_t offset = 0; bounds.size() < count && !in.failed();) {
    if (packed) in.Bits(2);  // its kind
    offset += packed ? in.Bits(step_bits) : in.Nibbles();
    bounds.push_back({offset, kLeastIlOffset + (packed ? in.Bits(il_bits) : in.Nibbles())});
    if (!packed) in.Nibbles();
  }
  if (in.failed() || !std::ranges::is_sorted(bounds, {}, &IlBound::native_offset)) bounds.clear();
  return bounds;
}

// A number of ReadyToRun's "native format", whose lowest bits say how long it is.
uint32_t TakeNative(RemoteMemory& memory, uint64_t& address) {
  const int more = std::min(std::countr_one(memory.Get<uint8_t>(address)), 4);
  uint64_t word = 0;
  memory.Read(address, &word, more + 1);
  address += more + 1;
  return word >> (more < 4 ? more + 1 : 8);
}

// The address of an element of a sparse array, or 0. Each block of 16 is a binary tree, which ends
// early above a lone element.
uint64_t FindElement(RemoteMemory& memory, uint64_t array, uint32_t index) {
  constexpr uint32_t kBlock = 16;
  const uint32_t header = TakeNative(memory, array);
  if (index >= header / 4) return 0;
  const size_t width = 1U << std::min(header % 4, 2U);
  uint32_t block = 0;
  memory.Read(array + index / kBlock * width, &block, width);
  uint64_t at = array + block;
  for (uint32_t bit = kBlock / 2; bit > 0; bit /= 2) {
    const uint64_t start = at;
    const uint32_t node = TakeNative(memory, at);
    if (node % 4 == 0) return node / 4 == index % kBlock ? at : 0;
    const bool right = (index & bit) != 0;
    if ((node & (right ? 2 : 1)) == 0) return 0;
    if (right) at = start + node / 4;
  }
  return at;
}

}  // namespace

std::vector<IlBound> ReadJittedBounds(RemoteMemory& memory, int major, uint64_t debug_info) {
  constexpr uint8_t kHasPatchpoints = 1, kHasInlining = 2;
  if (debug_info == 0) return {};
  const auto flags = memory.Get<uint8_t>(debug_info);
  uint64_t at = debug_info + 1;
  if (flags & kHasPatchpoints) {
    const uint64_t extra = major >= 10 ? 8 : 0;  // the address of the first tier's code
    at += 32 + extra + 4 * uint64_t{memory.Get<uint32_t>(at + 8 + extra)};
  }
  if (flags & kHasInlining) at += 4 + uint64_t{memory.Get<uint32_t>(at)};
  return ReadBounds(memory, major, at);
}

std::vector<IlBound> ReadPrecompiledBounds(RemoteMemory& memory, int major, uint64_t base,
                                           uint64_t header, uint32_t function) {
  constexpr uint32_t kDebugInfo = 105, kMaxSections = 64;
  struct Section {
    uint32_t type, address, size;
  };
  const uint32_t count = std::min(memory.Get<uint32_t>(header + 12), kMaxSections);
  for (uint32_t i = 0; i < count; ++i) {
    const auto section = memory.Get<Section>(header + 16 + i * sizeof(Section));
    if (section.type != kDebugInfo) continue;
    const uint64_t element = FindElement(memory, base + section.address, function);
    if (element == 0) break;
    // Methods with equal information share the first one's.
    uint64_t own = element;
    const uint32_t back = TakeNative(memory, own);
    return ReadBounds(memory, major, back != 0 ? element - back : own);
  }
  return {};
}

}  // namespace brazier

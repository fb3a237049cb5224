#include "agent/runtimes/dotnet/methods.h"

#include <bit>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "agent/elf/uploads.h"
#include "agent/runtimes/dotnet/lookup.h"
#include "base/text.h"

namespace brazier {
namespace {

constexpr uint64_t kRetryNanoseconds = 1'000'000'000;
constexpr uint32_t kMaxFunclets = 1024;
constexpr uint32_t kMaxProbes = 64;
constexpr uint32_t kTokenBitsInMethod = 12;  // the rest of a row's number is in its chunk

// As the runtime's own stack traces do, it takes hidden code for the statement before.
const SequencePoint* PointAt(const std::vector<SequencePoint>& points, int64_t il_offset) {
  if (il_offset < 0) return il_offset == IlBound::kPrologue ? &points.front() : nullptr;
  const auto after = std::ranges::upper_bound(points, il_offset, {}, &SequencePoint::il_offset);
  return after != points.begin() ? &after[-1] : nullptr;
}

}  // namespace

const SharedNames& DotnetMethods::Code::At(uint32_t offset) const {
  const auto after =
      std::ranges::upper_bound(lines, offset, {}, &std::pair<uint32_t, SharedNames>::first);
  return after != lines.begin() ? after[-1].second : whole;
}

const DotnetMethods::Code& DotnetMethods::Find(const bz_frame& frame) {
  // The key holds the stamp, so an entry is right even when its code is gone.
  const std::pair<uint64_t, uint64_t> key(bz_untagged(frame.first), frame.second >> 32);
  Code* known = known_.Find(key);
  const uint64_t uploads = Uploads::Changes();  // a PDB may have come
  if (known != nullptr &&
      (known->whole != nullptr ? std::exchange(known->uploads, uploads) == uploads
                               : process_.time() < known->next_try))
    return *known;
  Code code = Read(key.first, key.second);
  if (known != nullptr && known->whole != nullptr && code.whole == nullptr) return *known;
  code.uploads = uploads;
  code.next_try = process_.time() + kRetryNanoseconds;
  // The lines' texts are shared.
  const size_t bytes = code.lines.size() * (sizeof(NamedFrames) + sizeof(NamedFrame) + 64) +
                       (code.whole != nullptr ? code.whole->bytes() : 0);
  return known_.Insert(key, std::move(code), bytes);
}

// Whether that code is there now.
bool DotnetMethods::Locate(uint64_t start, uint32_t stamp) {
  const uint64_t key = start >> BZ_NET_LEAF_BITS;
  const bz_net_section* known = sections_.Find(key);
  state_.section = known != nullptr ? *known : bz_net_section{};
  memory_.Forget();
  state_.settings = layout_.stepper;
  bz_net_find_code(process_.env(), &state_, start);
  if (bz_net_has_lasting_section(&state_)) sections_.Insert(key, state_.section);
  return !state_.failed && state_.site.tag > BZ_NET_STUB && state_.site.offset == 0 &&
         state_.stamp == stamp;
}

DotnetMethods::Code DotnetMethods::Read(uint64_t start, uint32_t stamp) {
  if (!Locate(start, stamp)) return {};
  Code code;
  if (state_.site.tag == BZ_NET_PRECOMPILED) {
    code = ReadPrecompiled();
  } else {
    const uint64_t header = state_.header;
    code = Describe(memory_.Get(header + BZ_NET_HEADER_METHOD), Frame::kCompiled, [&] {
      return ReadJittedBounds(memory_, layout_.major,
                              memory_.Get(header + BZ_NET_HEADER_DEBUG_INFO));
    });
    code.body = start;
  }
  // Failed reads give zeros, so a process that has ended meanwhile would leave part of a name.
  uint8_t byte = 0;
  return (stamp != 0 ? Locate(start, stamp) : process_.Read(start, &byte, 1)) ? code : Code();
}

// The runtime enters each body in a map before it runs, for its own walks. A function that is not
// there is a funclet of the last one that is.
DotnetMethods::Code DotnetMethods::ReadPrecompiled() {
  const bz_net_section& section = state_.section;
  const uint64_t own = memory_.Get(section.owner + layout_.module_image);
  const uint64_t image = memory_.Get(own + layout_.image_composite);
  const uint64_t map = image + layout_.image_entry_points + layout_.map_buckets;
  const uint64_t buckets = memory_.Get(map);
  for (uint32_t back = 0; back <= std::min(state_.function.index, kMaxFunclets); ++back) {
    const uint32_t index = state_.function.index - back;
    const uint64_t entry =
        section.start +
        memory_.Get<uint32_t>(section.table + uint64_t{index} * BZ_NET_FUNCTION_SIZE);
    const std::optional<uint64_t> method = MethodAtEntry(buckets, entry);
    if (!method) break;
    if (*method == 0) continue;
    // The buckets are replaced as the map grows.
    if (uint64_t now = 0; !process_.Read(map, &now, sizeof now) || now != buckets) break;
    Code code = Describe(*method, 0, [&] {
      return ReadPrecompiledBounds(memory_, layout_.major, section.start,
                                   memory_.Get(image + layout_.image_header), index);
    });
    code.body = entry;
    return code;
  }
  return {};
}

// The runtime's PtrHashMap, which hashes twice. 0 if it lacks the key, and nothing if it cannot be
// read.
std::optional<uint64_t> DotnetMethods::MethodAtEntry(uint64_t buckets, uint64_t entry) {
  struct Bucket {
    uint64_t keys[4];
    uint64_t values[4];  // halved. The first's top bit says that some key has gone on from here
  };
  const auto size = memory_.Get<uint32_t>(buckets);  // in the place of a first bucket
  if (size < 2) return std::nullopt;
  auto hash = static_cast<uint32_t>(entry >> 2);
  const uint32_t step = 1 + (static_cast<uint32_t>(entry >> 5) + 1) % (size - 1);
  for (uint32_t probes = 0; probes < kMaxProbes; ++probes, hash += step) {
    Bucket bucket;
    if (!memory_.Read(buckets + (uint64_t{hash % size} + 1) * sizeof bucket, &bucket,
                      sizeof bucket))
      break;
    if (const auto* key = std::ranges::find(bucket.keys, entry); key != std::end(bucket.keys))
      return bucket.values[key - bucket.keys] << 1;
    if (bucket.values[0] >> 63 == 0 || probes + 1 == size) return 0;
  }
  return std::nullopt;
}

// In .NET 8 a MethodTable has the module that it was loaded into. For an instance of a generic type
// that may be an argument's, and then the canonical instance has the defining one in a spare slot.
uint64_t DotnetMethods::ModuleOf(uint64_t type) {
  constexpr uint64_t kFlags2 = 8, kVirtuals = 12, kCanonical = 40, kFixedSlots = 48;
  constexpr uint32_t kHasOtherModule = 0x10, kVirtualsInChunk = 8;
  if (layout_.major >= 9) return memory_.Get(type + BZ_NET_TYPE_MODULE);
  // The same word has the EEClass of a canonical type.
  if (const uint64_t canonical = memory_.Get(type + kCanonical); (canonical & 3) != 0)
    type = canonical & ~uint64_t{3};
  const uint32_t flags = memory_.Get<uint16_t>(type + kFlags2);
  if ((flags & kHasOtherModule) == 0) return memory_.Get(type + BZ_NET_TYPE_MODULE);
  // Slots go to the flags in order. Two lie before the table of virtual methods, and the second
  // flag always takes the second of those.
  const uint32_t earlier = flags % kHasOtherModule;
  uint64_t slot = earlier == 2 ? 0 : std::popcount(earlier);
  if (slot >= 2)
    slot += (memory_.Get<uint16_t>(type + kVirtuals) + kVirtualsInChunk - 1) / kVirtualsInChunk;
  return memory_.Get(type + kFixedSlots + 8 * slot);
}

DotnetMethods::Code DotnetMethods::Describe(
    uint64_t method, uint8_t flags, const std::function<std::vector<IlBound>()>& read_bounds) {
  const uint64_t first_word = memory_.Get(method);
  NamedFrames names = {{{.kind = FrameKind::kDotnet, .flags = flags}}};
  NamedFrame& frame = names.frames.front();
  if (bz_net_is_dynamic(first_word)) {
    const std::string name = memory_.CString(memory_.Get(method + layout_.stepper.dynamic_name),
                                             CliMetadata::kMaxString);
    if (name.empty()) return {};
    frame.name = ValidUtf8(name.substr(0, BZ_NET_LONGEST_DYNAMIC_NAME));
    if (absl::StartsWith(name, "IL_STUB_")) frame.kind = FrameKind::kJit;
    return {.whole = std::make_shared<NamedFrames>(names)};
  }

  constexpr uint32_t kMask = (1 << kTokenBitsInMethod) - 1;
  const uint64_t chunk = bz_net_chunk_of(method, first_word);
  const uint32_t row = (memory_.Get<uint16_t>(chunk + BZ_NET_CHUNK_TOKENS) & kMask)
                           << kTokenBitsInMethod |
                       (first_word & kMask);
  const uint64_t module = ModuleOf(memory_.Get(chunk + BZ_NET_CHUNK_TYPE));
  // Code that is never freed is of a module that is not.
  const uint64_t generation =
      state_.stamp != 0 ? bz_net_allocator_number(process_.env(), &state_, module) : 0;
  const std::optional<Assemblies::Method> found = assemblies_.Read(module, generation, row);
  if (!found) return {};
  names.module = found->module;
  frame.name = found->name;
  if (found->points.empty()) return {.whole = std::make_shared<NamedFrames>(names)};

  frame.file = found->points.front().file;
  frame.start_line = found->points.front().line;
  Code code = {.whole = std::make_shared<NamedFrames>(names)};
  absl::flat_hash_map<std::pair<const void*, uint32_t>, SharedNames> by_line;
  for (const IlBound& bound : read_bounds()) {
    SharedNames named = code.whole;
    if (const SequencePoint* point = PointAt(found->points, bound.il_offset)) {
      frame.file = point->file;
      frame.line = point->line;
      SharedNames& shared = by_line[{point->file.identity(), point->line}];
      named = shared = shared != nullptr ? shared : std::make_shared<NamedFrames>(names);
    }
    if (code.lines.empty() || code.lines.back().second != named)
      code.lines.emplace_back(bound.native_offset, std::move(named));
  }
  return code;
}

}  // namespace brazier

#include "agent/runtimes/beam/vm.h"

#include <algorithm>
#include <bit>

#include "absl/strings/match.h"
#include "agent/runtimes/beam/machine_code.h"
#include "base/bytes.h"
#include "base/text.h"

namespace brazier {
namespace {

using Words = absl::Span<const uint64_t>;

constexpr uint64_t kLargestModule = 64 << 20;
constexpr int kMostReads = 200'000;  // of one survey. A VM needs about one for each module

bool IsPointer(uint64_t word) { return word >= 1 << 16 && word >> 48 == 0 && word % 8 == 0; }

class Surveyor {
 public:
  Surveyor(ProcessHandle& process, const BeamBuild& build, uint64_t bias)
      : process_(process),
        data_{(bias + build.places.data.address) & ~uint64_t{7}, build.places.data.size},
        words_(data_.size / 8) {
    vm_.release = build.release;
    vm_.code = {bias + build.places.code.address, build.places.code.size};
    settings_.export_mfa = build.release < 27 ? 56 : 64;
    if (process.Read(data_.address, words_.data(), 8 * words_.size())) return;
    // Segments may have gaps between them.
    for (size_t i = 0; i < words_.size();) {
      const size_t count = std::min(words_.size() - i, 512 - (data_.address / 8 + i) % 512);
      process.Read(data_.address + 8 * i, &words_[i], 8 * count);
      i += count;
    }
  }

  absl::StatusOr<BeamVm> Run() {
    const auto lacks = [](const char* what) { return absl::NotFoundError(what); };
    if (!Search(3 * 4, &Surveyor::TakeRanges)) return lacks("table of modules");
    if (!Search(3, &Surveyor::TakeDebuggerList)) return lacks("list of generated code");
    if (!ReadMainLoop()) return lacks("schedulers' loop");
    if (!Search(16, &Surveyor::TakeAtoms)) return lacks("table of atoms");
    if (!Search(3, &Surveyor::TakeProcesses)) return lacks("table of processes");
    if (!FindSchedulers() || reads_left_ < 0) return lacks("schedulers");
    return std::move(vm_);
  }

 private:
  bool Read(uint64_t address, void* out, size_t size) {
    return reads_left_ >= 0 && --reads_left_ >= 0 && process_.Read(address, out, size);
  }

  // Offers each run of so many words, with its address, until one is taken.
  bool Search(size_t count, bool (Surveyor::*take)(Words, uint64_t)) {
    for (size_t i = 0; i + count <= words_.size() && reads_left_ > 0; ++i) {
      if (words_[i] != 0 && (this->*take)({&words_[i], count}, data_.address + 8 * i)) return true;
    }
    return false;
  }

  // `r` in beam_ranges.c. Each table has its entries, their count, its room, and one of the
  // entries.
  bool TakeRanges(Words words, uint64_t address) {
    for (size_t i = 0; i < words.size(); i += 4) {
      if (!IsPointer(words[i]) || words[i + 1] > words[i + 2] || words[i + 2] > 1 << 20 ||
          words[i + 3] - words[i] >= 16 * words[i + 1]) {
        return false;
      }
    }
    // The members of a header from the tenth on vary. The first that points into the module is its
    // checksum, and its functions are the next but one.
    const uint64_t header = memory_.Get(words[0]);
    for (uint16_t offset = 80; offset < 256; offset += 8) {
      if (memory_.Get(header + offset) - header >= kLargestModule) continue;
      const auto first = memory_.Get<bz_beam_mfa>(memory_.Get(header + offset + 16) + 16);
      settings_.ranges = address;
      settings_.checksum = offset;
      if (bz_beam_is_mfa(&first)) return true;
    }
    return false;
  }

  // __jit_debug_descriptor, in beam_jit_metadata.cpp. Its oldest entries describe the fragments,
  // the stubs, and the VM itself.
  bool TakeDebuggerList(Words words, uint64_t /*address*/) {
    if (static_cast<uint32_t>(words[0]) != 1 || (words[0] >> 32) - 1 > 1 ||
        (words[1] != 0 && words[1] != words[2]) || !IsPointer(words[2])) {
      return false;
    }
    struct Entry {
      uint64_t next, previous, file, size;
    };
    std::array<Entry, 3> oldest = {Entry{.next = words[2]}};
    while (oldest[0].next != 0) {
      const uint64_t next = oldest[0].next;
      std::shift_right(oldest.begin(), oldest.end(), 1);
      if (!Read(next, oldest.data(), sizeof(Entry))) return false;
    }
    vm_.fragments.clear();
    settings_.normal_exit = memory_.Get(oldest[2].file + 16);
    const SymbolPlace fragments = ReadFragments(oldest[0].file, oldest[0].size, "global");
    const SymbolPlace stubs = ReadFragments(oldest[1].file, oldest[1].size, "erts_beamasm");
    settings_.fragments = fragments.address;
    settings_.fragments_size = fragments.size;
    settings_.stubs = stubs.address;
    settings_.stubs_size = stubs.size;
    return fragments.size != 0 && settings_.normal_exit - stubs.address < stubs.size;
  }

  SymbolPlace ReadFragments(uint64_t address, uint64_t size, absl::string_view module) {
    const std::string file = memory_.Bytes(address, std::min<uint64_t>(size, 64 << 10));
    if (StringAt(file, 26) != module) return {};
    const auto base = LoadAt<uint64_t>(file, 8);
    uint64_t at = 32 + module.size() + 1;
    for (auto left = LoadAt<uint32_t>(file, 16); left > 0 && at < file.size(); --left) {
      vm_.fragments.push_back({base + LoadAt<uint32_t>(file, at),
                               base + LoadAt<uint32_t>(file, at + 4),
                               Printable(StringAt(file, at + 14))});
      at += 16 + LoadAt<uint16_t>(file, at + 12);
    }
    return {base, LoadAt<uint32_t>(file, 20)};
  }

  bool ReadMainLoop() {
    constexpr const char* kRoles[BZ_BEAM_ROLES] = {
        "global::process_main",    "global::dispatch_return", "global::call_light_bif_shared",
        "global::call_bif_shared", "global::call_nif_shared", "global::garbage_collect"};
    for (size_t role = 0; role < BZ_BEAM_ROLES; ++role) {
      const auto found = std::ranges::find(vm_.fragments, kRoles[role], &BeamVm::Fragment::name);
      if (found == vm_.fragments.end() || found->end - found->start > 4096) return false;
      settings_.roles[role] = {static_cast<uint32_t>(found->start - settings_.fragments),
                               static_cast<uint32_t>(found->end - found->start)};
    }
    const auto [start, size] = settings_.roles[BZ_BEAM_MAIN];
    const std::optional<BeamMainLoop> loop =
        ReadBeamMainLoop(BZ_ELF_MACHINE, memory_.Bytes(settings_.fragments + start, size), data_);
    if (!loop || memory_.Get<uint32_t>(loop->active_index) >= BZ_BEAM_CODE_INDEXES) return false;
    settings_.active_index = loop->active_index;
    settings_.current = loop->current;
    settings_.state = loop->state;
    settings_.registers = loop->registers;
    vm_.resume = loop->resume;
    vm_.reductions = loop->resume + 24;
    return true;
  }

  // An IndexTable, which has its name, and ends in its size, limit, count and segments.
  bool TakeAtoms(Words words, uint64_t /*address*/) {
    const uint64_t size = words[13] >> 32, count = words[14] >> 32;
    if (words[0] - vm_.code.address >= vm_.code.size || size % 1024 != 0 || count - 1 >= size ||
        memory_.CString(words[8], 16) != "atom_tab") {
      return false;
    }
    vm_.atoms = words[15];
    return vm_.Atom(memory_, 0) == "false" && vm_.Atom(memory_, 1) == "true";
  }

  // Part of erts_proc. Only one process frees code, and it has to run several times for that, so
  // its count of reductions is the epoch. It is the second process, and neighbours lie a cache line
  // apart.
  bool TakeProcesses(Words words, uint64_t /*address*/) {
    const auto most = static_cast<uint32_t>(words[2]);
    if (!IsPointer(words[0]) || !IsPointer(words[1]) || most < 1024 || most > 1 << 27 ||
        !std::has_single_bit(most)) {
      return false;
    }
    const uint64_t purger = memory_.Get(words[0] + 64);
    const auto initial = memory_.Get<bz_beam_mfa>(purger + settings_.current - sizeof(bz_beam_mfa));
    if (!bz_beam_is_mfa(&initial) ||
        vm_.Atom(memory_, initial.module >> BZ_BEAM_ATOM_BITS) != "erts_code_purger") {
      return false;
    }
    vm_.processes = words[0];
    vm_.most_processes = most;
    settings_.epoch = purger + vm_.reductions;
    for (uint16_t offset = BZ_BEAM_PROCESS_STOP + 8; offset < vm_.resume; offset += 8) {
      const uint64_t end = memory_.Get(purger + offset);
      settings_.heap_end = offset;
      if (end - memory_.Get(purger + BZ_BEAM_PROCESS_STOP) < 4096 &&
          memory_.Get(end - 8) == settings_.normal_exit) {
        return true;
      }
    }
    return false;
  }

  enum SchedulerType : uint8_t { kNormal, kDirtyCpu, kDirtyIo, kTypes };

  bool IsScheduler(uint64_t data, uint32_t type, uint64_t number) {
    struct {
      uint64_t sleep_info, process;
      uint32_t type;
      uint64_t number, dirty_number;
    } own{};
    return Read(data + BZ_BEAM_SCHEDULER_PROCESS - 8, &own, sizeof own) &&
           IsPointer(own.sleep_info) && own.type == type &&
           own.number == (type == kNormal ? number : 0) &&
           own.dirty_number == (type == kNormal ? 0 : number);
  }

  // There is an array of the normal ones. Another has the dirty ones for CPU, and then for I/O.
  bool FindSchedulers() {
    constexpr uint64_t kMost = 1024, kLeastStride = 4096, kLargestStride = 1 << 20;
    std::array<uint64_t, kTypes> first{};
    for (const uint64_t word : words_) {
      if (!IsPointer(word) || word % 64 != 0 || word - data_.address < data_.size ||
          word - vm_.code.address < vm_.code.size) {
        continue;
      }
      for (uint32_t type = 0; type < kTypes; ++type) {
        if (first[type] == 0 && IsScheduler(word, type, 1)) first[type] = word;
      }
    }
    const uint64_t bytes = first[kDirtyIo] - first[kDirtyCpu];
    if (std::ranges::count(first, 0) > 0 || bytes > kMost * kLargestStride) return false;
    uint32_t for_cpu = std::min(kMost, bytes / kLeastStride);
    while (for_cpu > 0 && (bytes % (64 * uint64_t{for_cpu}) != 0 ||
                           !IsScheduler(first[kDirtyIo] - bytes / for_cpu, kDirtyCpu, for_cpu))) {
      --for_cpu;
    }
    if (for_cpu == 0) return false;
    const uint32_t stride = bytes / for_cpu;
    const auto count = [&](SchedulerType type) {
      uint32_t found = 1;
      while (found < kMost && IsScheduler(first[type] + uint64_t{found} * stride, type, found + 1))
        ++found;
      return found;
    };
    settings_.normal = {first[kNormal], count(kNormal), stride};
    settings_.dirty = {first[kDirtyCpu], for_cpu + count(kDirtyIo), stride};
    return true;
  }

  ProcessHandle& process_;
  int reads_left_ = kMostReads;
  RemoteMemory memory_{
      [this](uint64_t address, void* out, size_t size) { return Read(address, out, size); }};
  const SymbolPlace data_;
  std::vector<uint64_t> words_;
  BeamVm vm_;
  bz_beam_settings& settings_ = vm_.settings;
};

// The loop never returns, and the code after its call says so.
bool IsAfterMainLoop(RemoteMemory& memory, uint64_t pc) {
  return std::ranges::any_of(
      AddressesIn(BZ_ELF_MACHINE, memory.Bytes(pc, 48), pc), [&](uint64_t text) {
        return absl::StartsWith(memory.Bytes(text, 24), "Scheduler thread number");
      });
}

}  // namespace

absl::StatusOr<BeamVm> BeamVm::Survey(ProcessHandle& process, const BeamBuild& build,
                                      uint64_t bias) {
  return Surveyor(process, build, bias).Run();
}

std::string BeamVm::Atom(RemoteMemory& memory, uint64_t index) const {
  constexpr uint64_t kSegment = 1024, kLongest = 1020, kOnHeap = 64;
  const uint64_t atom = memory.Get(memory.Get(atoms + index / kSegment * 8) + index % kSegment * 8);
  const auto size = memory.Get<uint16_t>(atom + 24);
  if (memory.Get<uint32_t>(atom + 16) != index || size > kLongest) return "";
  uint64_t text = memory.Get(atom + 32);
  if (release >= 28) {  // it is a binary
    text &= ~uint64_t{7};
    text = size <= kOnHeap ? text + 16 : memory.Get(text + 8) & ~uint64_t{3};
  }
  return ValidUtf8(memory.Bytes(text, size));
}

std::vector<bz_frame> BeamVm::FindCallers(ProcessHandle& process, CodeMap& native) const {
  constexpr uint64_t kLeastRegisters = 16 << 10, kSearched = 1024, kMostBytes = 16 << 10;
  RemoteMemory& memory = process.memory();
  StackCopy stack = {.base =
                         (memory.Get(settings.normal.first) + kLeastRegisters) & ~(kSearched - 1)};
  for (std::string piece; stack.bytes.size() < kMostBytes; stack.bytes += piece) {
    piece = memory.Bytes(stack.base + stack.bytes.size(), kSearched);
    if (piece.empty()) break;
  }
  const auto word_at = [&](uint64_t offset) {
    const uint64_t word = bz_strip_signature(LoadAt<uint64_t>(stack.bytes, offset));
    return word - code.address < code.size ? word : 0;
  };
  // A function that jumps to the loop may have left a copy of its return address further down.
  uint64_t slot = 2 * kSearched;
  while (slot > 0 && (word_at(slot) == 0 || !IsAfterMainLoop(memory, word_at(slot)))) slot -= 8;
  // The loop does not save the frame pointer, which its caller may need. That one is called through
  // a pointer.
  for (uint64_t above = slot + 8; slot > 0 && above < slot + kSearched; above += 8) {
    if (word_at(above) == 0 || !FollowsCall(BZ_ELF_MACHINE, memory, word_at(above), 0)) continue;
    bz_walk walk = {.max_depth = 16};
    walk.regs[BZ_REG_FP] = stack.base + above - 8;
    bz_return_to(&walk, word_at(slot), stack.base + slot + 8, 1U << BZ_REG_FP);
    std::vector<bz_frame> frames;
    WalkOnHost(stack, native, walk, frames);
    if (walk.stop == BZ_STOP_ROOT) return frames;
  }
  return {};
}

}  // namespace brazier

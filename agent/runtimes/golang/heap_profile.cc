// The layouts are those of bucket and memRecord in Go's runtime/mprof.go.
#include "agent/runtimes/golang/heap_profile.h"

#include <elf.h>

#include <cmath>

#include "absl/strings/match.h"
#include "agent/elf/go_table.h"
#include "base/bytes.h"
#include "base/clock.h"

namespace brazier {
namespace {

constexpr uint64_t kDefaultRate = 512 << 10;
constexpr uint64_t kMaxDepth = 1024 + 16;
constexpr int kMaxBuckets = 200'000;
constexpr uint64_t kLongestNanoseconds = 2'000'000'000;
constexpr uint64_t kMaxFunctionBytes = 64 << 10;
constexpr int64_t kMaxTableWork = 1 << 30;

struct Bucket {
  uint64_t next_in_slot, next, type, hash, size, depth;
};
constexpr uint64_t kOfMemory = 1;

// The first of four is published. The others wait for collections to end.
struct Cycle {
  uint64_t allocations, frees, allocated_bytes, freed_bytes;
};

uint64_t HashOf(absl::Span<const uint64_t> stack, uint64_t size) {
  uint64_t hash = 0;
  const auto add = [&hash](uint64_t word) {
    hash += word;
    hash += hash << 10;
    hash ^= hash >> 6;
  };
  std::ranges::for_each(stack, add);
  add(size);
  hash += hash << 3;
  return hash ^ hash >> 11;
}

// Whether code that starts at `start` may read the word at `address`.
bool RefersTo(uint16_t machine, absl::string_view code, uint64_t start, uint64_t address) {
  for (size_t at = 0; at + 8 <= code.size(); at += machine == EM_X86_64 ? 1 : 4) {
    const auto word = LoadAt<int32_t>(code, at);
    if (machine == EM_X86_64) {
      // A displacement from the instruction's end, which an immediate may come before.
      const uint64_t immediate = address - (start + at + 4 + word);
      if (immediate == 0 || immediate == 1 || immediate == 4) return true;
    } else if ((word & 0x9f000000) == 0x90000000) {  // adrp, then add or ldr
      const int64_t pages = int64_t{word << 8 >> 13} * 4 + (word >> 29 & 3);
      const auto next = LoadAt<uint32_t>(code, at + 4);
      const uint64_t low = (next >> 10 & 0xfff) * (next >> 24 == 0x91 ? 1 : 8);
      if (((start + at) & ~0xfffULL) + pages * 4096 + low == address) return true;
    }
  }
  return false;
}

class GoHeap : public Heap {
 public:
  GoHeap(ProcessHandle& process, const GoProgram& program, const ElfFile& file)
      : process_(process), memory_(process.memory()), program_(program) {
    keeps_profile = true;
    if (const absl::StatusOr<GoLayout> layout = FindGoLayout(file); layout.ok())
      ReadFunctions(file, *layout);
    if (rate_ == 0)
      allocations =
          absl::UnimplementedError("it samples no allocations, or at a rate that was not found");
  }

  absl::Status ReadProfile(absl::FunctionRef<void(const HeapRecord&)> visit) override {
    RETURN_IF_ERROR(allocations);
    RETURN_IF_ERROR(process_.CheckAccess(rate_));
    memory_.Forget();
    const auto rate = memory_.Get<int64_t>(rate_);
    if (rate <= 0) {
      return absl::UnimplementedError(
          "it samples no allocations; the linker turns that off unless a program imports "
          "runtime/pprof or net/http/pprof");
    }
    if (list_ == 0) FindList();
    const uint64_t deadline = MonotonicNow() + kLongestNanoseconds;
    int count = 0;
    for (uint64_t at = list_ != 0 ? memory_.Get(list_) : 0; at != 0; at = bucket_.next) {
      if (++count > kMaxBuckets || MonotonicNow() > deadline || !ReadBucket(at))
        return absl::DataLossError("its heap profile is torn, or too large");
      Cycle cycles[4];
      memory_.Read(at + sizeof bucket_ + 8 * stack_.size(), cycles, sizeof cycles);
      if (cycles[0].allocated_bytes % std::max<uint64_t>(bucket_.size, 1) != 0)
        return absl::UnimplementedError("its heap profile has an unknown shape");
      visit(RecordOf(at, cycles, rate));
    }
    return absl::OkStatus();
  }

 private:
  // runtime.MemProfileRate is the variable with that first value which the sampler's code reads.
  void ReadFunctions(const ElfFile& file, const GoLayout& layout) {
    std::string data(std::min<uint64_t>(program_.data_bytes, 16 << 20), '\0');
    const uint64_t start = program_.data - program_.bias;
    file.ReadAddress(start, data.data(), data.size()).IgnoreError();
    std::vector<uint64_t> candidates;
    for (uint64_t at = -start % 8; at + 8 <= data.size(); at += 8) {
      if (LoadAt<uint64_t>(data, at) == kDefaultRate && candidates.size() < 256)
        candidates.push_back(start + at);
    }
    // Go 1.17 to 1.19 set it as they start.
    ScanWords(process_, program_.zeroed, program_.zeroed_bytes, 1,
              [&](uint64_t address, const uint64_t* word) {
                if (*word == kDefaultRate) candidates.push_back(address - program_.bias);
                return candidates.size() >= 512;
              });
    GoTable table(file, layout, kMaxTableWork);
    // The runtime's functions come nearly first, and together.
    for (uint64_t index = 0; index < layout.function_count && !table.exhausted(); ++index) {
      const std::optional<GoFunction> function = table.FunctionAt(index);
      const std::string name = function ? table.Name(*function) : "";
      if (absl::StartsWith(name, "runtime.")) {
        const auto [first, last] = std::pair(function->start, function->end);
        if (runtime_.empty() || runtime_.back().second != first) runtime_.emplace_back(first, last);
        runtime_.back().second = last;
      } else if (root_.second != 0 && function && function->start > root_.second + (1 << 20)) {
        break;
      }
      if (name == "runtime.goexit") root_ = {function->start, function->end};
      if (name != "runtime.nextSample" && name != "runtime.profilealloc" &&
          name != "runtime.mallocgc")
        continue;
      std::string code(std::min(function->end - function->start, kMaxFunctionBytes), '\0');
      file.ReadAddress(function->start, code.data(), code.size()).IgnoreError();
      for (const uint64_t address : candidates) {
        if (RefersTo(file.machine(), code, function->start, address))
          rate_ = address + program_.bias;
      }
    }
  }

  // A bucket holds the hash of its own stack.
  bool ReadBucket(uint64_t address) {
    if (!memory_.Read(address, &bucket_, sizeof bucket_) || bucket_.type != kOfMemory ||
        bucket_.depth > kMaxDepth)
      return false;
    stack_.resize(bucket_.depth);
    return memory_.Read(address + sizeof bucket_, stack_.data(), 8 * stack_.size()) &&
           bucket_.hash == HashOf(stack_, bucket_.size) && bucket_.size != 0;
  }

  // runtime.mbuckets is the only variable that points at one.
  void FindList() {
    ScanWords(process_, program_.zeroed, program_.zeroed_bytes, 1,
              [&](uint64_t address, const uint64_t* word) {
                if (*word >> 32 != 0 && *word >> 48 == 0 && *word % 8 == 0 && ReadBucket(*word))
                  list_ = address;
                return list_ != 0;
              });
  }

  HeapRecord RecordOf(uint64_t address, const Cycle (&cycles)[4], int64_t rate) {
    const auto within = [this](uint64_t pc, const std::pair<uint64_t, uint64_t>& range) {
      return pc - program_.bias >= range.first && pc - program_.bias < range.second;
    };
    for (uint64_t& pc : stack_) --pc;
    // As in Go's own profiles, the allocator's frames are left out unless they are all that there
    // is.
    auto first = std::ranges::find_if(stack_, [&](uint64_t pc) {
      return std::ranges::none_of(runtime_, [&](const auto& range) { return within(pc, range); });
    });
    if (first == stack_.end()) first = stack_.begin();
    // A block is sampled with this chance.
    const auto size = static_cast<double>(bucket_.size);
    const double each = rate == 1 ? size : size / -std::expm1(-size / static_cast<double>(rate));
    const auto bytes = [each](double count) {
      return static_cast<int64_t>(std::clamp(each * count, 0.0, 1e17));
    };
    double allocated = 0;
    for (const Cycle& cycle : cycles) allocated += static_cast<double>(cycle.allocations);
    const auto live = static_cast<int32_t>(cycles[0].allocations - cycles[0].frees);
    // Its depth is 32 before Go 1.23, and 128 since.
    const bool whole = stack_.size() < 32 || within(stack_.back(), root_);
    return {address,     absl::MakeSpan(stack_).subspan(first - stack_.begin()),
            whole,       bytes(allocated),
            bytes(live), bytes(1)};
  }

  ProcessHandle& process_;
  RemoteMemory& memory_;
  const GoProgram& program_;
  std::vector<std::pair<uint64_t, uint64_t>> runtime_;  // the code of that package
  std::pair<uint64_t, uint64_t> root_;
  uint64_t rate_ = 0, list_ = 0;  // the variables' addresses
  Bucket bucket_{};               // these two are the last that was read
  std::vector<uint64_t> stack_;
};

}  // namespace

std::unique_ptr<Heap> OpenGoHeap(ProcessHandle& process, const GoProgram& program,
                                 const ElfFile& file) {
  return std::make_unique<GoHeap>(process, program, file);
}

}  // namespace brazier

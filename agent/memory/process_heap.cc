#include "agent/memory/process_heap.h"

#include <elf.h>
#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "agent/memory/allocators.h"
#include "agent/memory/exits.h"
#include "agent/processes/process_table.h"
#include "agent/runtimes/table.h"
#include "base/clock.h"
#include "base/file.h"

namespace brazier {
namespace {

using Probes = ProcessHeap::Probes;

Probes::Kind KindOf(uint8_t action) {
  if (action >= BZ_ANNOUNCES) return Probes::kRare;
  if (action >= BZ_MAPS) return Probes::kMapping;
  if (action == BZ_TAKES_POOLED) return Probes::kPooled;
  return action == BZ_FREES ? Probes::kFreeing : Probes::kAllocating;
}

const ElfFile* FileOf(const Mapping& mapping) {
  const bool usable = !mapping.anonymous() && mapping.file != nullptr && mapping.file->elf;
  return usable ? &*mapping.file->elf : nullptr;
}

}  // namespace

ProgramKey ProgramOf(int pid) {
  struct stat file{};
  stat(ProcPath(pid, "exe").c_str(), &file);
  return {file.st_dev, file.st_ino};
}

absl::StatusOr<std::unique_ptr<ProcessHeap>> ProcessHeap::Open(int pid, Purpose purpose) {
  auto self = std::make_unique<ProcessHeap>();
  self->purpose_ = purpose;
  ASSIGN_OR_RETURN(self->image_, ReadImage(pid));
  self->process_.BeginSample(self->image_->task, MonotonicNow(), {});
  if (!self->image_->mappings.empty())
    RETURN_IF_ERROR(self->process_.CheckAccess(self->image_->mappings.front().start));
  for (const Runtime& runtime : Runtimes()) {
    if (purpose == Purpose::kProfiles && runtime.keeps_heap_profile == nullptr) continue;
    for (const Mapping& mapping : self->image_->mappings) {
      if (FileOf(mapping) == nullptr || !runtime.matches(mapping)) continue;
      const absl::Status added = self->AddRuntime(runtime, mapping);
      if (absl::IsUnavailable(added)) return added;
      if (!absl::IsNotFound(added)) break;
    }
  }
  // Where a runtime counts its own allocations, those of its native code would only be noise.
  const bool counts_its_own = std::ranges::any_of(self->heaps_, [](const OwnHeap& own) {
    return own.heap->allocations.ok() && !own.heap->is_allocator;
  });
  if (purpose == Purpose::kProfiles) {
    self->image_ = nullptr;
  } else if (purpose == Purpose::kSurvival || !counts_its_own) {
    self->AddAllocators();
  }
  return self;
}

absl::Status ProcessHeap::AddRuntime(const Runtime& runtime, const Mapping& mapping) {
  const ElfFile& file = *FileOf(mapping);
  const MemoryArea& area = *mapping.area;
  const std::optional<uint64_t> bias =
      file.LoadBias(area.start, area.end - area.start, area.offset);
  const LoadedRuntime binary = bias ? runtime.load(&file) : absl::NotFoundError("");
  if (absl::IsNotFound(binary.status())) return binary.status();
  keepers_[mapping.file.get()] = true;
  absl::Status status = binary.status();
  OwnHeap own;
  if (status.ok()) {
    own = {*binary, (*binary)->Attach({process_, *bias, runtime.stepper})};
    own.process->Refresh(*image_);
    status = own.process->status;
  }
  if (absl::IsUnavailable(status)) return status;
  if (status.ok()) own.heap = own.process->OpenHeap(file);
  if (own.heap == nullptr) status.Update(absl::UnimplementedError("we cannot read it"));
  if (status.ok()) status = own.heap->allocations;
  if (status.ok() && purpose_ == Purpose::kSurvival) status = own.heap->survival;
  explains_growth &= status.ok() && own.heap->is_allocator;
  if (status.ok()) {
    AddProbes(file, own.heap->probes);
    least_fixed = std::max(least_fixed, own.heap->least_fixed);
  } else {
    AddGap(absl::StrCat(runtime.name, "'s heap"), status.message());
  }
  if (own.heap != nullptr) heaps_.push_back(std::move(own));
  return status;
}

void ProcessHeap::AddAllocators() {
  std::set<const MappedFile*> seen;
  bool any = false;
  for (const Mapping& mapping : image_->mappings) {
    if (FileOf(mapping) == nullptr || !seen.insert(mapping.file.get()).second) continue;
    const std::vector<HeapProbe> found = FindAllocator(*FileOf(mapping));
    if (!found.empty()) keepers_[mapping.file.get()] = any = true;
    AddProbes(*FileOf(mapping), found);
  }
  // A library is looked at only if it turns out to map memory.
  const std::string program = ReadProcLink(image_->task, "exe");
  for (const Mapping& mapping : image_->mappings) {
    if (mapping.area->path == program) MapperOf({.origin = mapping.start});
  }
  if (!any && heaps_.empty() && gaps.empty())
    AddGap("the allocator of " + std::string(BaseName(program)), "it has no symbol for malloc");
}

void ProcessHeap::AddProbes(const ElfFile& file, const std::vector<HeapProbe>& found) {
  std::map<Probes::Kind, Probes> by_kind;
  for (const auto& [address, what] : found) {
    const Probes::Kind kind = KindOf(what.action);
    const bool for_survival =
        kind == Probes::kFreeing || kind == Probes::kMapping || what.action > BZ_ANNOUNCES;
    const std::optional<uint64_t> offset = file.FileOffset(
        what.action == BZ_ANNOUNCES ? FindCheapStart(file, address, 3) : address, PF_X);
    if (!offset || (for_survival && purpose_ != Purpose::kSurvival)) continue;
    Probes& group = by_kind.try_emplace(kind, Probes{kind, file.fd()}).first->second;
    group.offsets.push_back(*offset);
    group.meanings.push_back(what);
  }
  for (auto& [kind, group] : by_kind) probes.push_back(std::move(group));
}

void ProcessHeap::AddGap(const std::string& what, absl::string_view why) {
  gaps.push_back(absl::StrCat(what, " (", why, ")"));
  explains_growth = false;
}

Heap* ProcessHeap::profiled() const {
  const auto own =
      std::ranges::find_if(heaps_, [](const OwnHeap& each) { return each.heap->keeps_profile; });
  return own != heaps_.end() ? own->heap.get() : nullptr;
}

Heap::Look ProcessHeap::LookAt(const bz_live_block& block) {
  for (const OwnHeap& own : heaps_) {
    Heap::Look look = own.heap->LookAt(block);
    if (look.freed || !look.type.empty()) return look;
  }
  return {};
}

std::string ProcessHeap::ClassName(uint64_t klass) {
  std::string name;
  for (const OwnHeap& own : heaps_) name += own.heap->ClassName(klass);
  return name;
}

std::optional<int64_t> ProcessHeap::SurvivingBytes() {
  Forget();
  for (const OwnHeap& own : heaps_) {
    if (own.heap->survival.ok() && own.heap->SurvivingBytes()) return own.heap->SurvivingBytes();
  }
  return std::nullopt;
}

ProcessHeap::Mapper ProcessHeap::MapperOf(const bz_live_block& mapping) {
  const Mapping* caller = image_->Find(mapping.origin);
  if (caller == nullptr || FileOf(*caller) == nullptr) return Mapper::kProgram;
  const auto [keeps, added] = keepers_.try_emplace(caller->file.get());
  if (const std::string name = added ? GuessAllocator(*FileOf(*caller)) : ""; !name.empty()) {
    keeps->second = true;
    AddGap(absl::StrCat(name, " in ", BaseName(caller->area->path)), "we cannot probe it");
  }
  if (!keeps->second) return Mapper::kProgram;
  constexpr uint64_t kIsMapped = 2;  // in the size of a chunk, which follows one other word
  const uint64_t page = getpagesize();
  const bool alone = process_.memory().Get(mapping.address + 8) ==
                     ((mapping.size + page - 1) / page * page | kIsMapped);
  return alone ? Mapper::kOneBlock : Mapper::kAllocator;
}

}  // namespace brazier

#include "agent/pipeline/namer.h"

#include <malloc.h>

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "agent/pipeline/profile_builder.h"
#include "agent/runtimes/runtime.h"
#include "agent/runtimes/table.h"
#include "base/file.h"

namespace brazier {
namespace {

constexpr size_t kOrphanedBytesAllowed = 128 << 10;
constexpr uint64_t kFirstView = UINT64_MAX;
constexpr uint64_t kGiveBackNanoseconds = 30'000'000'000;
constexpr absl::Duration kWaitForDownloads = absl::Seconds(5);

std::string ModulePath(const Mapping& mapping) {
  return std::string(absl::StripSuffix(mapping.area->path, " (deleted)"));
}

NamedFrame Unnamed(absl::string_view module, uint64_t offset) {
  const absl::string_view name = absl::StripSuffix(absl::StripPrefix(BaseName(module), "["), "]");
  return {.name = absl::StrFormat("[%s+0x%x]", name, offset), .flags = Frame::kUnnamed};
}

SharedNames NameWithoutBinary(const LocatedFrame& frame) {
  const std::string module = ModulePath(*frame.mapping);
  return std::make_shared<NamedFrames>(NamedFrames{{Unnamed(module, frame.address)}, module});
}

SharedNames NameFromChain(const LocatedFrame& frame, const InlineChain& chain) {
  auto names = std::make_shared<NamedFrames>(NamedFrames{
      {}, ModulePath(*frame.mapping), frame.mapping->file->elf->build_id(), frame.address});
  names->frames.reserve(chain.size());
  for (const SourceFrame& source : chain) {
    const uint8_t flags = names->frames.empty() ? 0 : Frame::kInlined;
    names->frames.push_back(
        {source.name, source.file, source.line, source.start_line, FrameKind::kNative, flags});
  }
  if (chain.empty()) {
    const uint64_t start = frame.binary->table.FunctionStart(frame.address).value_or(frame.address);
    names->frames.push_back(Unnamed(names->module, start));
  }
  return names;
}

uint64_t ViewSerial(const ProcessImage& image) {
  return image.view != nullptr ? image.view->serial() : 0;
}

bool WantsDwarf(const Mapping& mapping) {
  return std::ranges::none_of(Runtimes(), [&](const Runtime& runtime) {
    return runtime.is_interpreter != nullptr && runtime.is_interpreter(mapping);
  });
}

// In these, a task has given up its old program, so the kernel's frames are its whole stack.
bool HasNoUserStack(const SharedNames& kernel_frame) {
  const absl::string_view name = kernel_frame->frames.front().name;
  return name == "do_exit" || name == "load_elf_binary";
}

}  // namespace

Namer::Namer(size_t budget, const Options& options)
    : symbolizer_({.memory_budget = budget / 8 * 7,
                   .debug_dirs = options.debug_dirs,
                   .long_lived = options.long_lived}),
      kernel_("/proc/kallsyms", options.ask_kernel),
      names_budget_(budget / 8),
      names_(names_budget_),
      kernel_functions_(1 << 20) {}

void Namer::Trim() {
  ++trims_;
  symbolizer_.Trim();
  std::erase_if(bytes_by_view_, [&](const auto& entry) {
    if (entry.first.expired()) orphaned_bytes_ += entry.second;
    return entry.first.expired();
  });
  // Names are quick to find again, so the cache is emptied rather than searched.
  const bool orphaned = orphaned_bytes_ > std::max(kOrphanedBytesAllowed, names_.bytes() / 4);
  if (orphaned || downloads_ != symbolizer_.downloads()) {
    downloads_ = symbolizer_.downloads();
    names_ = LruCache<Key, Known>(names_budget_);
    bytes_by_view_.clear();
    orphaned_bytes_ = 0;
  } else if (MonotonicNow() < next_give_back_) {
    return;
  }
  // glibc would keep what a capture or a burst has left free amid the heap.
  malloc_trim(0);
  next_give_back_ = MonotonicNow() + kGiveBackNanoseconds;
}

void Namer::RenameFromDownloads(Profile& profile) {
  symbolizer_.RenameFromDownloads(profile, kWaitForDownloads);
}

const SharedNames* Namer::Recall(const ProcessImage& image, const LocatedFrame& frame) {
  const Known* known = names_.Find({frame.binary->serial, kFirstView, frame.address});
  if (known == nullptr || known->view != ViewSerial(image))
    known = names_.Find({frame.binary->serial, ViewSerial(image), frame.address});
  return known != nullptr ? &known->names : nullptr;
}

// Containers of one image nearly always agree, and then keep one copy between them.
SharedNames Namer::Remember(const ProcessImage& image, const LocatedFrame& frame,
                            SharedNames names) {
  const Known* first = names_.Find({frame.binary->serial, kFirstView, frame.address});
  if (first != nullptr && *first->names == *names) names = first->names;
  const uint64_t view = ViewSerial(image);
  names_.Insert({frame.binary->serial, first != nullptr ? view : kFirstView, frame.address},
                {names, view}, names->bytes());
  bytes_by_view_[image.view] += names->bytes();
  return names;
}

// `frames` are all in one file.
void Namer::Resolve(const ProcessImage& image, const std::vector<LocatedFrame*>& frames) {
  std::vector<uint64_t> addresses;
  for (const LocatedFrame* frame : frames) addresses.push_back(frame->address);
  std::ranges::sort(addresses);
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());

  const LocatedFrame& first = *frames.front();
  const std::string path = ModulePath(*first.mapping);
  const auto open = [&](const std::string& inside) -> absl::StatusOr<UniqueFd> {
    if (image.view == nullptr) return absl::NotFoundError("its file system is gone");
    return image.view->Open(inside);
  };
  const std::vector<InlineChain> chains = symbolizer_.Resolve(
      {*first.mapping->file->elf, first.binary->id, path, open, ViewSerial(image),
       WantsDwarf(*first.mapping), first.mapping->file, image.container.get()},
      addresses);

  std::vector<SharedNames> named(addresses.size());
  for (LocatedFrame* frame : frames) {
    const size_t index = std::ranges::lower_bound(addresses, frame->address) - addresses.begin();
    if (named[index] == nullptr) {
      named[index] = Remember(image, *frame, NameFromChain(*frame, chains[index]));
    }
    frame->names = named[index];
  }
}

void Namer::NameUserFrames(SampleBatch& batch) {
  struct Wanted {
    const ProcessImage* image;
    std::vector<LocatedFrame*> frames;
  };
  // Containers may share a file, and not its debug files.
  std::map<std::pair<const MappedFile*, uint64_t>, Wanted> by_file;
  for (SampleInFlight& sample : batch) {
    for (LocatedFrame& frame : sample.frames) {
      if (frame.names != nullptr) continue;
      if (frame.binary == nullptr) {
        frame.names = NameWithoutBinary(frame);
      } else if (const SharedNames* known = Recall(*sample.image, frame)) {
        frame.names = *known;
      } else {
        Wanted& wanted = by_file[{frame.mapping->file.get(), ViewSerial(*sample.image)}];
        wanted.image = sample.image.get();
        wanted.frames.push_back(&frame);
      }
    }
  }
  for (const auto& [file, wanted] : by_file) Resolve(*wanted.image, wanted.frames);
}

// A kernel frame carries no address, which would give away where the kernel is loaded.
SharedNames Namer::NameKernelFrame(uint64_t address) {
  const Known* known = names_.Find({0, 0, address});
  if (known != nullptr && (known->view == 0 || known->view == trims_)) return known->names;
  const std::optional<KernelSymbol> symbol = kernel_.Find(address);
  const std::string key = symbol ? symbol->module + symbol->name : "";
  const SharedNames* shared = kernel_functions_.Find(key);
  if (shared == nullptr) {
    const SharedNames named =
        symbol ? std::make_shared<NamedFrames>(NamedFrames{
                     {{.name = symbol->name, .kind = FrameKind::kKernel}}, symbol->module})
               : Placeholder("[kernel]", FrameKind::kKernel, Frame::kUnnamed);
    shared = &kernel_functions_.Insert(key, named, named->bytes());
  }
  // Modules and BPF programs come and go, so their names hold only until the next Trim.
  const bool lasts = symbol && symbol->module == "[kernel]";
  names_.Insert({0, 0, address}, {*shared, lasts ? 0 : trims_}, 0);
  return *shared;
}

void Namer::Deliver(SampleBatch& batch) {
  NameUserFrames(batch);
  const int64_t boot_time = absl::GetCurrentTimeNanos() - static_cast<int64_t>(MonotonicNow());
  std::vector<SharedNames> stack;
  for (SampleInFlight& sample : batch) {
    stack.clear();
    for (const uint64_t address : sample.raw.kernel) {
      stack.push_back(NameKernelFrame(stack.empty() ? address : address - 1));
    }
    if (sample.raw.stop != BZ_STOP_ROOT && std::ranges::any_of(stack, HasNoUserStack)) {
      sample.frames.clear();
      sample.raw.stop = BZ_STOP_ROOT;
    }
    for (LocatedFrame& frame : sample.frames) stack.push_back(std::move(frame.names));
    sample.destination->Add(sample, boot_time + static_cast<int64_t>(sample.time), stack);
  }
}

}  // namespace brazier

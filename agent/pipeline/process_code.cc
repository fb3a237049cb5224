#include "agent/pipeline/process_code.h"

#include <algorithm>
#include <cstring>

#include "agent/runtimes/early_tables.h"
#include "agent/runtimes/generated_code.h"
#include "agent/runtimes/table.h"
#include "base/bytes.h"

namespace brazier {
namespace {

// The kernel learns of new code late; waking.h says by how much. Where code has just been replaced,
// it may be again, so such a mapping stays out of the kernel for this long and its stacks are
// copied.
constexpr uint64_t kSettleNanoseconds = 2'000'000'000;

constexpr uint64_t kMostEarlyBytes = 16 << 20;  // of one process's code

// Puts `top` over the sorted `mappings`.
void Overlay(std::vector<bz_mapping>& mappings, const bz_mapping& top) {
  std::vector<bz_mapping> result = {top};
  for (const bz_mapping& old : mappings) {
    if (old.start < top.start) result.emplace_back(old).end = std::min(old.end, top.start);
    if (old.end > top.end) result.emplace_back(old).start = std::max(old.start, top.end);
  }
  std::ranges::sort(result, {}, &bz_mapping::start);
  mappings = std::move(result);
}

}  // namespace

bool ProcessCode::Module::Covers(uint64_t address) const {
  return loaded != nullptr && address - bias >= loaded->binary->table.code_start() &&
         address - bias < loaded->binary->table.code_end();
}

ProcessCode::~ProcessCode() {
  if (published_block_ != nullptr) binaries_.kernel()->EraseProcess(pid_);
}

const ProcessCode::Module& ProcessCode::ModuleOf(const Mapping& mapping) {
  const auto [entry, added] = modules_.try_emplace(mapping.area.get());
  Module& module = entry->second;
  if (added) {
    const MemoryArea& area = *(module.area = mapping.area);
    module.loaded = binaries_.Load(*mapping.file);
    const auto bias = module.loaded != nullptr ? mapping.file->elf->LoadBias(
                                                     area.start, area.end - area.start, area.offset)
                                               : std::nullopt;
    module.bias = bias.value_or(0);
    if (!bias) module.loaded = nullptr;
  }
  if (module.loaded != nullptr) module.loaded->last_used = now_;
  return module;
}

void ProcessCode::TakeImage(const ProcessImage& image) {
  image_ = &image;
  if (std::exchange(version_, image.version) == image.version) return;
  replaced_at_ = 0;
  for (const Mapping& mapping : image.mappings) {
    if (mapping.replaces) replaced_at_ = std::max(replaced_at_, mapping.time);
  }
  // No image has these any more, so no sample can lie in them.
  absl::erase_if(modules_, [](const auto& entry) { return entry.second.area.use_count() == 1; });
  for (const Runtime& runtime : Runtimes()) {
    if (!runtime.only_inspected) Find(runtime, runtimes_);
  }
  binaries_.executables().Observe(image.mappings, runtimes_.empty());
}

void ProcessCode::Find(const Runtime& runtime, ProcessRuntimes& runtimes) {
  if (runtimes.Has(runtime)) return;
  for (const Mapping& mapping : image_->mappings) {
    // A runtime with a stepper is in an ELF file, and a JIT's process has hundreds of others.
    if (runtime.bpf_code != nullptr && mapping.file != nullptr && !mapping.file->elf) continue;
    if (!runtime.matches(mapping)) continue;
    if (mapping.anonymous()) {
      if (runtimes.Attach(runtime, runtime.load(nullptr), 0, binaries_.kernel())) return;
      continue;
    }
    if (mapping.file == nullptr || ModuleOf(mapping).loaded == nullptr) continue;
    const Module& module = ModuleOf(mapping);
    const auto& binary = module.loaded->AsRuntime(runtime, *mapping.file->elf);
    if (binary.ok()) binaries_.executables().Learn(image_->mappings, mapping, runtime, **binary);
    needs_tables_early_ |= binary.ok() && dynamic_cast<NeedsTablesEarly*>(binary->get()) != nullptr;
    if (runtimes.Attach(runtime, binary, module.bias, binaries_.kernel())) return;
  }
}

bool ProcessCode::Locate(bz_walk& walk, uint64_t address, bz_rule& rule) {
  walk.stepper = runtimes_.StepperAt(address);
  if (walk.stepper != BZ_STEPPER_NATIVE) return false;
  if (runtimes_.has_heap_frames()) steps_.push_back(walk);
  const Mapping* mapping = image_->Find(address);
  if (mapping == nullptr) {
    walk.stop = BZ_STOP_NO_MAPPING;
  } else if (IsGeneratedCode(*mapping)) {
    if (generated_ == nullptr) generated_ = std::make_unique<GeneratedFrames>(runtimes_, names_);
    rule = generated_->RuleAt(*image_, walk);
  } else if (mapping->anonymous()) {
    rule = {.kind = BZ_RULE_NONE};
  } else if (mapping->file == nullptr) {
    walk.stop = BZ_STOP_FILE_GONE;
  } else if (const Module& module = ModuleOf(*mapping);
             !module.Covers(address) ||
             !binaries_.FindRule(*module.loaded, *mapping->file, address - module.bias, rule)) {
    walk.stop = BZ_STOP_BAD_FILE;
  }
  return walk.stop == BZ_WALKING;
}

void ProcessCode::StepRuntime(bz_env& env, bz_walk& walk) { runtimes_.Step(env, walk); }

bool ProcessCode::ReadMemory(uint64_t address, void* out, size_t size) {
  return runtimes_.process().Read(address, out, size);
}

bool ProcessCode::IsRoot(const bz_frame& frame) {
  bz_walk walk = {};
  bz_rule rule = {};
  const size_t steps = steps_.size();
  const bool located = frame.kind == BZ_STEPPER_NATIVE && Locate(walk, frame.first, rule);
  steps_.resize(steps);
  return located && rule.kind == BZ_RULE_ROOT;
}

// After a false step, any zero on the stack would pass for a root.
void ProcessCode::ReviewGeneratedCode(RawSample& raw) {
  if (generated_ == nullptr) return;
  generated_->Review(*image_, raw.frames, raw.stop, [&] {
    const bz_frame& last = raw.frames.back();
    return raw.stop == BZ_STOP_ROOT && (last.kind != BZ_STEPPER_NATIVE || IsRoot(last));
  });
}

// Beyond code that was newer than the kernel's mappings, it stepped by the old code's rules.
void ProcessCode::CutAtReplacedCode(RawSample& raw) {
  if (replaced_at_ <= raw.as_of || raw.frames.empty()) return;
  const auto stale = std::ranges::find_if(raw.frames, [&](const bz_frame& frame) {
    const Mapping* mapping = frame.kind == BZ_STEPPER_NATIVE ? image_->Find(frame.first) : nullptr;
    return mapping != nullptr && mapping->replaces && mapping->time > raw.as_of;
  });
  if (stale == raw.frames.end()) {
    // One of those rules may have taken a return address for a planted one, and left no frame.
    if (raw.stop == BZ_STOP_ROOT && !IsRoot(raw.frames.back())) raw.stop = BZ_STOP_CODE_REPLACED;
    return;
  }
  raw.frames.erase(stale + 1, raw.frames.end());
  raw.stop = BZ_STOP_CODE_REPLACED;
  raw.unfinished = nullptr;
}

// A frame of that size keeps a frame pointer, below which there are only saved registers.
void ProcessCode::WalkLastingCallers(RawSample& raw) {
  if (steps_.empty() || raw.frames.empty() || !runtimes_.HasLastingCallers(steps_.back())) return;
  bz_walk walk = steps_.back();
  StackCopy top = {.base = (walk.regs[BZ_REG_FP] - 256) & ~(StackCopy::kPageBytes - 1)};
  for (char page[StackCopy::kPageBytes];
       top.bytes.size() < 2 * sizeof page &&
       ReadMemory(top.base + top.bytes.size(), page, sizeof page);) {
    top.bytes.append(page, sizeof page);
  }
  std::vector<bz_frame> frames;
  WalkOnHost(top, *this, walk, frames);
  if (walk.stop != BZ_STOP_ROOT || frames.empty() || frames[0].first != raw.frames.back().first)
    return;
  raw.frames.insert(raw.frames.end(), frames.begin() + 1, frames.end());
  raw.stop = BZ_STOP_ROOT;
}

LocatedFrame ProcessCode::LocateFrame(const bz_frame& frame) {
  const Mapping* mapping = frame.kind == BZ_STEPPER_NATIVE ? image_->Find(frame.first) : nullptr;
  if (mapping == nullptr || mapping->anonymous()) return {.names = runtimes_.Name(frame)};
  if (mapping->file != nullptr) {
    const Module& module = ModuleOf(*mapping);
    if (module.Covers(frame.first))
      return {mapping, module.loaded->binary, frame.first - module.bias};
  }
  return {mapping, nullptr, frame.first - mapping->area->start + mapping->area->offset};
}

void ProcessCode::Walk(SampleInFlight& sample) {
  now_ = sample.time;
  RawSample& raw = sample.raw;
  TakeImage(*sample.image);
  CutAtReplacedCode(raw);

  const std::unique_ptr<UnfinishedWalk> unfinished = std::move(raw.unfinished);
  const bool runtimes_changed = runtimes_.Refresh(
      *image_, now_,
      unfinished != nullptr ? SampledThread{sample.tid, &unfinished->stack, unfinished->walk,
                                            raw.frames.size(), &steps_}
                            : SampledThread{sample.tid});
  const bool publisher_changed = requests_->Refresh(*image_, raw.identity.start_time);
  requests_->Describe(raw);
  const bool kernel_stepped = KernelStepsGeneratedCode();
  if (unfinished != nullptr) {
    WalkOnHost(unfinished->stack, *this, unfinished->walk, raw.frames);
    raw.stop = unfinished->walk.stop;
    if (raw.stop == BZ_STOP_COPY_CUT) WalkLastingCallers(raw);
    // This one had waited, and must not have.
    if (!raw.urgent && raw.stop == BZ_STOP_FILE_GONE)
      binaries_.executables().Observe(image_->mappings, /*plain=*/false);
  }
  ReviewGeneratedCode(raw);
  runtimes_.Arrange(*image_, raw.frames, raw.stop);
  steps_ = std::vector<bz_walk>();
  sample.facts = runtimes_.facts();
  sample.frames.reserve(raw.frames.size());
  for (const bz_frame& frame : raw.frames) sample.frames.push_back(LocateFrame(frame));

  // A walk that could wait is a brief process's.
  if (binaries_.kernel() != nullptr &&
      ((unfinished != nullptr && raw.urgent) || runtimes_changed || publisher_changed ||
       kernel_stepped != KernelStepsGeneratedCode())) {
    Publish(raw.identity);
  }
  image_ = nullptr;
}

// While the walker reads one library, it cannot tell the kernel of any process's new code either.
void ProcessCode::LoadTablesEarly() {
  uint64_t left = kMostEarlyBytes;
  for (const Mapping& mapping : image_->mappings) {
    if (mapping.file == nullptr || !mapping.file->elf || mapping.end - mapping.start > left)
      continue;
    left -= mapping.end - mapping.start;
    const Module& module = ModuleOf(mapping);
    if (module.loaded == nullptr) continue;
    const UnwindTable& table = module.loaded->binary->table;
    bz_rule rule = {};
    for (uint64_t at = table.code_start(); at < table.code_end(); at += 1 << BZ_REGION_BITS) {
      if (module.bias + at >= mapping.end) break;
      binaries_.FindRule(*module.loaded, *mapping.file, at, rule);
    }
  }
}

void ProcessCode::Prepare(const ProcessImage& image, uint64_t time) {
  now_ = time;
  TakeImage(image);
  runtimes_.Refresh(image, time);
  if (needs_tables_early_ && binaries_.kernel() != nullptr) LoadTablesEarly();
  const bool has_publisher = requests_->Refresh(image, 0);
  // An entry without an identity would outlive an exec, so the executable's is better.
  if (binaries_.kernel() != nullptr &&
      (has_publisher ||
       (published_block_ == nullptr && binaries_.executables().Find(image.mappings) == nullptr))) {
    Publish(published_.identity);
  }
  image_ = nullptr;
}

Inspection ProcessCode::Inspect(const ProcessImage& image, uint64_t time,
                                std::vector<std::vector<LocatedFrame>>& stacks) {
  now_ = time;
  TakeImage(image);
  Inspection inspection(
      [this](const StackCopy& stack, bz_walk& walk, std::vector<bz_frame>& frames) {
        WalkOnHost(stack, *this, walk, frames);
        steps_.clear();
      },
      time);
  NameCache no_names(0);
  ProcessRuntimes others(no_names);
  for (const Runtime& runtime : Runtimes()) {
    if (runtime.only_inspected) Find(runtime, others);
  }
  for (ProcessRuntimes* each : {&others, &runtimes_}) each->Refresh(image, time);
  inspection.request_of_goroutine = [this](uint64_t g) { return requests_->OfGoroutine(g); };
  for (ProcessRuntimes* each : {&others, &runtimes_}) each->Inspect(inspection);
  for (const Inspection::Group& group : inspection.groups) {
    std::vector<LocatedFrame>& located = stacks.emplace_back();
    for (const bz_frame& frame : group.task.frames) located.push_back(LocateFrame(frame));
  }
  image_ = nullptr;
  return inspection;
}

// Code that is left out makes the kernel ask the host.
std::vector<bz_mapping> ProcessCode::KernelMappings() const {
  std::vector<bz_mapping> mappings;
  for (const Mapping& mapping : image_->mappings) {
    if (mapping.replaces && mapping.time + kSettleNanoseconds > now_) continue;
    bz_mapping entry = {.start = mapping.start, .end = mapping.end};
    const auto module = modules_.find(mapping.area.get());
    if (mapping.anonymous()) {
      // No directory: frame pointers.
      if (IsGeneratedCode(mapping) && !KernelStepsGeneratedCode()) continue;
    } else if (mapping.file == nullptr) {
      entry.stop = BZ_STOP_FILE_GONE;
    } else if (module == modules_.end()) {
      continue;
    } else if (const LoadedBinary* loaded = module->second.loaded.get(); loaded == nullptr) {
      entry.stop = BZ_STOP_BAD_FILE;
    } else {
      entry.base = module->second.bias + loaded->binary->table.code_start();
      entry.start = std::max(entry.start, entry.base);
      entry.end =
          std::min<uint64_t>(entry.end, module->second.bias + loaded->binary->table.code_end());
      if (loaded->directory == nullptr || entry.start >= entry.end) continue;
      entry.directory = loaded->directory->position();
    }
    mappings.push_back(entry);
  }
  const std::vector<bz_mapping> ranges = runtimes_.Ranges();
  for (auto range = ranges.rbegin(); range != ranges.rend(); ++range) Overlay(mappings, *range);
  mappings.resize(std::min<size_t>(mappings.size(), 1 << BZ_MAPPING_BITS));
  return mappings;
}

void ProcessCode::Publish(const bz_identity& identity) {
  std::vector<KernelRuntime> runtimes = runtimes_.ForKernel();
  // A runtime's library may be running before its mapping is known here.
  if (runtimes.empty()) {
    if (const KernelRuntime* expected = binaries_.executables().Find(image_->mappings))
      runtimes = {*expected};
  }
  std::ranges::stable_partition(
      runtimes, [](const KernelRuntime& each) { return (each.stepper & BZ_ON_HEAP) != 0; });
  const auto mappings = identity.start_time != 0 ? KernelMappings() : std::vector<bz_mapping>();
  bz_process process = {.identity = identity,
                        .mapping_count = static_cast<uint32_t>(mappings.size()),
                        .publisher = requests_->publisher};

  // One block: a unit of settings for each runtime, perhaps a stand-in, and then the mappings.
  std::vector<uint32_t> words;
  for (size_t i = 0; i < runtimes.size(); ++i) {
    process.steppers[i] = runtimes[i].stepper;
    words.insert(words.end(), runtimes[i].settings.begin(), runtimes[i].settings.end());
  }
  const size_t stand_in_at = words.size();
  const auto collected =
      std::ranges::find_if(runtimes, [](const auto& each) { return each.stand_in.has_value(); });
  if (collected != runtimes.end())
    words.insert(words.end(), collected->stand_in->begin(), collected->stand_in->end());
  const size_t settings_words = words.size();
  words.resize(settings_words + mappings.size() * sizeof(bz_mapping) / 4);
  std::ranges::copy(mappings, reinterpret_cast<bz_mapping*>(words.data() + settings_words));
  process.as_of = replaced_at_;
  if (published_block_ != nullptr && words == published_words_ &&
      BytesOf(process) == BytesOf(published_))
    return;

  std::unique_ptr<ArenaBlock> block = binaries_.kernel()->Store(words);
  if (block == nullptr) return;
  bz_process placed = process;
  placed.runtime_settings = block->position();
  if (collected != runtimes.end()) placed.stand_in = block->position() + stand_in_at;
  placed.mappings = block->position() + settings_words;
  if (!binaries_.kernel()->SetProcess(pid_, placed)) return;
  published_words_ = std::move(words);
  published_ = process;
  published_block_ = std::move(block);
}

}  // namespace brazier

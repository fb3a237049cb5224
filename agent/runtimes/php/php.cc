// PHP. docs/php.md says what it gives and how.
#include <bit>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "agent/bpf/executable.h"
#include "agent/processes/program_files.h"
#include "agent/runtimes/generated_code.h"
#include "agent/runtimes/php/build.h"
#include "agent/runtimes/php/generated.h"
#include "agent/runtimes/php/late_frames.h"
#include "agent/runtimes/php/names.h"
#include "agent/runtimes/php/opcache.h"
#include "agent/runtimes/php/placement.h"
#include "agent/runtimes/php/wait_rules.h"
#include "agent/runtimes/thread_local.h"
#include "base/file.h"

BRAZIER_BPF_CODE(PhpCode, php)

namespace brazier {
namespace {

static_assert(sizeof(bz_php_settings) / 4 <= BZ_EXECUTABLE_WORD);
static_assert(std::has_unique_object_representations_v<bz_php_settings>, "they are compared");

// Finding opcache takes as long as it would save in about this many samples.
constexpr uint64_t kBriefSamples = 16;

absl::Status Starting() { return absl::UnavailableError("the interpreter is starting"); }

bz_php_settings Relocated(bz_php_settings settings, uint64_t bias) {
  settings.globals += bias;
  settings.interpreter.start += bias;
  if (settings.globals_id != 0) settings.globals_id += bias;
  if (settings.frameless != 0) settings.frameless += bias;
  return settings;
}

const ElfFile* ElfOf(const Mapping* mapping) {
  return mapping != nullptr && mapping->file != nullptr && mapping->file->elf ? &*mapping->file->elf
                                                                              : nullptr;
}

class PhpProcess : public RuntimeProcess {
 public:
  PhpProcess(const RuntimeSite& site, const PhpBuild& build)
      : RuntimeProcess(site),
        build_(build),
        bias_(site.bias),
        settings_(Relocated(build.settings, site.bias)) {
    layout.Set(settings_);
    facts.notes["PHP"] = build.version;
    if (thread_safe() && build.is_library) status = Starting();
  }

  bool Refresh(const ProcessImage& image) override {
    if (checked_) ++samples_;  // opcache has started by the first request
    const bool has_lasted = samples_ == kBriefSamples;
    if (checked_ && version_ == image.version && !has_lasted) return false;
    const RuntimeLayout old_layout = layout;
    const absl::Status old_status = status;
    if (runner_ == 0) Meet(image);
    if (!checked_) status = Check(image);
    checked_ |= !status.ok() && !absl::IsUnavailable(status);
    if (has_lasted && status.ok()) settings_.opcache = FindOpcache(process_, image.task);
    if (std::exchange(version_, image.version) != image.version) ClaimGeneratedCode(image);
    layout.Set(settings_);
    return layout != old_layout || status != old_status;
  }

  void Step(bz_env& env, bz_walk& walk) override {
    bz_php_step_generated(&env, &settings_, &walk, bz_code_address(&walk));
  }

  void PlaceHeapFrames(std::vector<bz_frame>& heap, std::vector<bz_frame>& frames,
                       uint8_t& stop) override {
    // The kernel's settings for an executable are a guess.
    if (!heap.empty() && bz_untagged(heap.back().first) != settings_.globals) heap.clear();
    // The kernel does not send these again, so they count even if their frames do not.
    for (const SentTexts& sent : TakeSentTexts(heap)) names_.Learn(sent);
    if (!status.ok()) heap.clear();
    const std::vector<uint64_t>& calls = placement_.FindCalls(frames);
    // Without thread safety there is one chain, whichever thread is sampled.
    const SampledThread& thread = process_.thread();
    if (!calls.empty()) runner_ = thread.tid;
    if (calls.empty() && (stop == BZ_STOP_ROOT || (!thread_safe() && thread.tid != runner_)))
      return;

    bool exact = true;
    if (heap.empty() && status.ok() && thread.stack != nullptr) {
      LatePhpFrames late =
          ReadLatePhpFrames(process_, settings_, calls, stop == BZ_STOP_ROOT, kind_ | BZ_ON_HEAP);
      heap = std::move(late.heap);
      exact = late.exact;
    }
    placement_.Place(heap, frames, stop);
    if (!exact && !heap.empty()) MarkReadLate(stop);
  }

  SharedNames Name(const bz_frame& frame) override {
    static const SharedNames unknown =
        Placeholder("[unknown PHP code]", FrameKind::kPhp, Frame::kUnnamed);
    static const SharedNames pattern =
        Placeholder("[regular expression]", FrameKind::kJit, Frame::kCompiled);
    if (frame.kind == kind_) return pattern;
    SharedNames names = names_.Name(frame);
    return names != nullptr ? names : unknown;
  }

 private:
  bool thread_safe() const { return settings_.globals_id != 0; }

  void Meet(const ProcessImage& image) {
    runner_ = image.pid != 0 ? image.pid : -1;
    names_.ShareWith(image.view != nullptr ? image.view->serial() : ~image.serial);
    if (!build_.is_library) return;
    // A program that embeds PHP and uses one of its variables may have been linked with a copy,
    // which is then the one in use.
    for (const Mapping& mapping : image.mappings) {
      for (const auto& [symbol, setting] : kPhpVariables) {
        const ElfFile* elf = ElfOf(&mapping);
        if (elf == nullptr || !IsProgram(*elf) || !mapping.Exports(symbol)) continue;
        const MemoryArea& area = *mapping.area;
        const auto bias = elf->LoadBias(area.start, area.end - area.start, area.offset);
        if (bias) settings_.*setting = *bias + FindSymbols(*elf, {symbol})[symbol].address;
      }
    }
  }

  absl::Status Check(const ProcessImage& image) {
    const absl::Status access = process_.CheckAccess(settings_.globals);
    // A version that we know is trusted until it can be checked.
    if (!access.ok()) return absl::IsUnavailable(access) ? status : access;
    if (thread_safe()) return FindLocals(image);
    // The size of the VM stack's pages comes just before the chain. The first request sets it.
    process_.memory().Forget();
    const uint64_t page = process_.memory().Get(settings_.globals + settings_.at.current_call - 8);
    checked_ = page != 0;
    if (page == 0 || (std::has_single_bit(page) && page >= 4096)) return absl::OkStatus();
    return absl::UnimplementedError(absl::StrCat(
        "PHP ", build_.version, " is not supported: its structures have an unknown shape"));
  }

  absl::Status FindLocals(const ProcessImage& image) {
    if (build_.is_library) {
      const ElfFile* elf = ElfOf(image.Find(settings_.interpreter.start));
      const auto locals =
          elf != nullptr ? FindThreadLocal(process_, image, *elf, bias_, 0) : std::nullopt;
      if (!locals) return Starting();
      settings_.locals = *locals;
    }
    checked_ = true;
    return absl::OkStatus();
  }

  // opcache's buffer is the executable part of the memory that workers share. Patterns lie
  // anywhere.
  void ClaimGeneratedCode(const ProcessImage& image) {
    layout.ranges = GeneratedRanges(image);
    settings_.jit_start = settings_.jit_size = 0;
    uint64_t buffer = 0;  // its inode
    for (const Mapping& mapping : image.mappings) {
      const MemoryArea& area = *mapping.area;
      if (!IsGeneratedCode(mapping)) continue;
      if (buffer == 0 && area.inode != 0 && !absl::StartsWith(area.path, "/memfd:")) {
        buffer = area.inode;
        settings_.jit_start = mapping.start;
      }
      if (buffer != 0 && area.inode == buffer)
        settings_.jit_size = mapping.end - settings_.jit_start;
    }
  }

  const PhpBuild& build_;
  const uint64_t bias_;
  bz_php_settings settings_;
  PhpPlacement placement_{settings_.interpreter, kind_};
  PhpNames names_{process_, settings_};
  uint64_t version_ = 0;  // of the image
  uint64_t samples_ = 0;
  bool checked_ = false;
  int runner_ = 0;  // the thread that was last seen in the interpreter, and at first the main one
};

bool Matches(const Mapping& mapping) { return mapping.Exports("zend_execute"); }

// Under another name, it may hold a program's own code too.
bool IsInterpreter(const Mapping& mapping) {
  return absl::StartsWith(absl::StripPrefix(BaseName(mapping.area->path), "lib"), "php") &&
         Matches(mapping);
}

}  // namespace

std::unique_ptr<RuntimeProcess> PhpBuild::Attach(const RuntimeSite& site) const {
  return std::make_unique<PhpProcess>(site, *this);
}

BRAZIER_RUNTIME(php) {
  return {.name = "PHP",
          .bpf_code = PhpCode,
          .hides_frames = true,
          .frames_on_heap = true,
          .matches = Matches,
          .is_interpreter = IsInterpreter,
          .load = PhpBuild::Load,
          .wait_rules = kPhpWaitRules};
}

}  // namespace brazier

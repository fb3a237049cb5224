// Python on CPython. docs/languages.md says what it gives and how.
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "agent/bpf/executable.h"
#include "agent/runtimes/cpython/build.h"
#include "agent/runtimes/cpython/code.h"
#include "agent/runtimes/cpython/late_frames.h"
#include "agent/runtimes/cpython/pools.h"
#include "agent/runtimes/cpython/tasks.h"
#include "agent/runtimes/cpython/trial.h"
#include "agent/runtimes/cpython/wait_rules.h"
#include "agent/runtimes/placement.h"
#include "agent/runtimes/sent_texts.h"
#include "base/file.h"

BRAZIER_BPF_CODE(CPythonCode, cpython)

namespace brazier {
namespace {

static_assert(sizeof(bz_py_settings) / 4 <= BZ_EXECUTABLE_WORD);
static_assert(std::has_unique_object_representations_v<bz_py_settings>, "they are hashed");

constexpr int kMostFailedTrials = 50;

absl::Status Starting() { return absl::UnavailableError("the interpreter is starting"); }

bz_py_settings Relocated(bz_py_settings settings, uint64_t bias) {
  settings.runtime += bias;
  return settings;
}

class CPythonProcess : public RuntimeProcess {
 public:
  CPythonProcess(const RuntimeSite& site, const PythonBuild& build)
      : RuntimeProcess(site),
        build_(build),
        python_(Relocated(build.settings, site.bias)),
        placement_({build.interpreter.address + site.bias, build.interpreter.size},
                   python_.minor >= 11) {
    layout.Set(python_);
    facts.notes["Python"] = "CPython " + build.version;
    if (build.later) status = Starting();
  }

  bool Refresh(const ProcessImage&) override {
    if (checked_) return false;
    status = Check();
    checked_ |= !status.ok() && !absl::IsUnavailable(status);
    return checked_;
  }

  void PlaceHeapFrames(std::vector<bz_frame>& heap, std::vector<bz_frame>& frames,
                       uint8_t& stop) override {
    // The kernel's settings for an executable are a guess.
    if (!heap.empty() && (!status.ok() || bz_untagged(heap.back().first) != settings_hash_))
      heap.clear();
    for (SentTexts& sent : TakeSentTexts(heap)) {
      if (sent.texts.size() != 2 || sent.texts[0].empty() || sent.texts[1].empty()) continue;
      CodeOf(sent.frame, PythonCode(sent.texts[0], sent.texts[1], static_cast<int32_t>(sent.own)));
    }
    bool exact = true;
    if (heap.empty() && status.ok() && process_.thread().stack != nullptr) {
      if (const auto chain = late_frames_.Find(frames, stop, exact))
        heap = chain->Pushed(kind_ | BZ_ON_HEAP);
    }
    // Nothing has shown that a later version's threads can be found, so a miss is to be marked.
    if (build_.later && heap.size() == 1 && bz_tag_of(heap[0].first) == BZ_HEAP_END) heap.clear();
    placement_.Place(heap, frames, stop);
    if (!exact && !heap.empty()) MarkReadLate(stop);
  }

  SharedNames Name(const bz_frame& frame) override {
    static const SharedNames unknown =
        Placeholder("[unknown Python code]", FrameKind::kPython, Frame::kUnnamed);
    // Both keys hold the stamp, so an entry is right even when the code is gone.
    const Key place(frame.first, frame.second);
    if (const SharedNames* known = names_.Find(place)) return *known;
    const PythonCode* code = CodeOf(frame);
    if (code == nullptr) return unknown;
    const auto names = std::make_shared<NamedFrames>(code->At(static_cast<int32_t>(frame.second)));
    return names_.Insert(place, names, names->bytes());
  }

  void Inspect(Inspection& inspection) override {
    if (!build_.later && !build_.free_threaded)
      return ListAsyncioTasks(process_, python_, kind_, inspection);
    inspection.notes["asyncio tasks"] = "not listed on CPython " + build_.version;
  }

  std::unique_ptr<Heap> OpenHeap(const ElfFile& file) override {
    return build_.free_threaded ? nullptr : OpenPythonHeap(process_, python_, file);
  }

 private:
  using Key = std::pair<uint64_t, uint64_t>;

  // The frame's code from the process, which has its lines, or else as the kernel `sent` it.
  const PythonCode* CodeOf(const bz_frame& frame, std::optional<PythonCode> sent = std::nullopt) {
    const Key object(frame.first, frame.second >> 32);
    if (const PythonCode* known = code_.Find(object)) return known;
    std::optional<PythonCode> code =
        PythonCode::Read(process_, python_, object.first, object.second);
    if (!code || (sent && !code->HasNamesOf(*sent))) code = std::move(sent);
    return code ? &code_.Insert(object, *code, code->bytes()) : nullptr;
  }

  // A build with other options may have other offsets than its version's. Its threads then do not
  // point back at their interpreter. A thread that is just ending may not either, so it looks
  // again.
  absl::Status Check() {
    const absl::Status access = process_.CheckAccess(python_.runtime);
    // A version that we know is trusted until it can be checked.
    const absl::Status too_early = build_.later ? Starting() : absl::OkStatus();
    if (!access.ok()) return absl::IsUnavailable(access) ? too_early : access;
    RemoteMemory& memory = process_.memory();
    for (int look = 0; look < 3; ++look) {
      memory.Forget();
      const uint64_t interpreter = memory.Get(python_.runtime + python_.at.runtime_interpreters);
      const uint64_t thread = memory.Get(interpreter + python_.at.interpreter_threads);
      if (interpreter == 0 || thread == 0) return too_early;
      if (memory.Get(thread + python_.at.thread_interpreter) != interpreter) continue;
      const std::optional<bool> passed = build_.later ? TryPythonLayout(process_, python_) : true;
      checked_ = passed == true;
      if (checked_) return absl::OkStatus();
      if (!passed || ++failed_trials_ < kMostFailedTrials) return too_early;
    }
    return UnknownPythonShape(build_.version);
  }

  const PythonBuild& build_;
  const bz_py_settings python_;
  const uint64_t settings_hash_ = bz_py_hash_settings(&python_);
  HeapPlacement placement_;
  LatePythonFrames late_frames_{process_, python_, placement_};
  bool checked_ = false;
  int failed_trials_ = 0;
  NameCache::Table<PythonCode> code_{process_.cache()};
  NameCache::Table<SharedNames> names_{process_.cache()};
};

// The name is for a file that cannot be opened, and the section, from 3.10, for a program that
// embeds the interpreter and exports nothing.
bool Matches(const Mapping& mapping) {
  const absl::string_view name = BaseName(mapping.area->path);
  return absl::StartsWith(name, "python") || absl::StartsWith(name, "libpython") ||
         (mapping.file != nullptr && mapping.file->elf &&
          mapping.file->elf->FindSection(".PyRuntime") != nullptr) ||
         mapping.Exports("PyEval_EvalCode");
}

// Under another name, it may hold a program's own code too.
bool IsInterpreter(const Mapping& mapping) {
  const absl::string_view name = absl::StripPrefix(BaseName(mapping.area->path), "lib");
  return name == "python" || absl::StartsWith(name, "python3");
}

}  // namespace

std::unique_ptr<RuntimeProcess> PythonBuild::Attach(const RuntimeSite& site) const {
  return std::make_unique<CPythonProcess>(site, *this);
}

BRAZIER_RUNTIME(cpython) {
  return {.name = "Python",
          .bpf_code = CPythonCode,
          .hides_frames = true,
          .frames_on_heap = true,
          .matches = Matches,
          .is_interpreter = IsInterpreter,
          .load = PythonBuild::Load,
          .wait_rules = kPythonWaitRules};
}

}  // namespace brazier

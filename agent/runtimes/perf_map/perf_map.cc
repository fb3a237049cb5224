// Names the generated code of any runtime that writes a perf map or a jitdump file. It has no
// stepper: agent/pipeline/generated_frames.h walks such code.
#include <sys/stat.h>
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "agent/containers/inner_ids.h"
#include "agent/elf/refusals.h"
#include "agent/runtimes/code_list.h"
#include "agent/runtimes/generated_code.h"
#include "agent/runtimes/runtime.h"
#include "agent/symbols/jit/jitdump_reader.h"
#include "agent/symbols/jit/perf_map_reader.h"
#include "base/clock.h"
#include "base/file.h"
#include "profile/quality.h"

namespace brazier {
namespace {

constexpr absl::Duration kClockSlack = absl::Seconds(2);

absl::Duration ClockNow(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return absl::DurationFromTimespec(now);
}

std::vector<int64_t> Numbers(absl::string_view text) {
  std::vector<int64_t> numbers;
  for (const absl::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, &numbers.emplace_back())) numbers.back() = -1;
  }
  return numbers;
}

// What tells a process's own map from one that another user or an earlier process left in /tmp.
struct Owner {
  explicit Owner(const ProcessImage& image) : inner_pid(InnerId(image.pid) ?: image.pid) {
    const std::string status = ReadFile(ProcPath(image.task, "status")).value_or("");
    for (absl::string_view line : absl::StrSplit(status, '\n')) {
      if (absl::ConsumePrefix(&line, "Uid:")) users = Numbers(line);
    }
    constexpr size_t kStartTimeField = 19;  // after the name, in ticks since boot
    const std::string stat = ReadFile(ProcPath(image.pid, "stat")).value_or("");
    const std::vector<int64_t> fields = Numbers(stat.substr(stat.rfind(')') + 1));
    if (fields.size() > kStartTimeField) {
      started = absl::Now() - ClockNow(CLOCK_BOOTTIME) +
                absl::Seconds(fields[kStartTimeField]) / sysconf(_SC_CLK_TCK);
    }
  }

  bool CouldHaveWritten(int fd) const {
    struct stat file;
    return fstat(fd, &file) == 0 &&
           (file.st_uid == 0 || file.st_uid == geteuid() ||
            std::ranges::count(users, file.st_uid) > 0) &&
           absl::TimeFromTimespec(file.st_mtim) + kClockSlack >= started;
  }

  int64_t inner_pid;
  std::vector<int64_t> users;
  absl::Time started = absl::InfinitePast();
};

class PerfMapProcess : public RuntimeProcess, public CodeList, NameCache::Part {
 public:
  explicit PerfMapProcess(const RuntimeSite& site)
      : RuntimeProcess(site), Part(site.process.cache(), true) {}

  bool Refresh(const ProcessImage& image) override {
    const bool noted = NoteGaps();
    if (std::exchange(version_, image.version) == image.version) return noted;
    if (!owner_) owner_.emplace(image);
    view_ = image.view;
    // A runtime announces its jitdump file by mapping it as code.
    for (const Mapping& mapping : image.mappings) {
      const absl::string_view name = BaseName(mapping.area->path);
      if (absl::StartsWith(name, "jit-") && absl::EndsWith(name, ".dump")) {
        jitdump_path_ = mapping.area->path;
      }
    }
    return noted;
  }

  SharedNames Name(const bz_frame& frame) override {
    const Known* known = Find(frame.first);
    return known != nullptr ? known->names : nullptr;
  }

  Function FunctionAt(uint64_t address) override {
    const Known* known = Find(address);
    return known != nullptr ? known->function : Function();
  }

 private:
  struct Known {
    SharedNames names;
    Function function;
    uint64_t version;
  };

  const Known* Find(uint64_t address) {
    // Code is listed before it runs, so what was read after the sample has it.
    if (process_.time() >= read_at_) Read();
    if (const Known* known = jitdump_path_.empty() ? nullptr : FindIn(jitdump_, address))
      return known;
    return map_.bytes() > 0 ? FindIn(map_, address) : nullptr;
  }

  // True if the note has changed.
  bool NoteGaps() {
    const char* gap = map_.shrunk() || jitdump_.shrunk()
                          ? "its oldest entries are left out; raise --memory-limit"
                      : doubted_ ? "it reuses addresses, so samples near a change have no name"
                                 : nullptr;
    if (std::exchange(gap_, gap) == gap) return false;
    facts.notes[kPerfMapNote] = gap;
    return true;
  }

  const Known* FindIn(const CodeLog& log, uint64_t address) {
    const std::pair<uint64_t, uint64_t> key(address, &log == &map_);
    Known* known = addresses_.Find(key);
    if (known == nullptr || log.ChangedSince(known->version, address)) {
      const CodeLog::Found found = log.Find(address);
      known = &addresses_.Insert(key, {Intern(found.name), {found.start, found.size, found.since}});
    }
    known->version = log.version();
    if (known->names == nullptr) return nullptr;
    if (known->function.entry <= log.LengthAt(process_.time())) return known;
    doubted_ = true;
    return nullptr;
  }

  SharedNames Intern(const std::string& name) {
    if (name.empty()) return nullptr;
    if (const SharedNames* known = names_.Find(name)) return *known;
    const NamedFrames named{{{.name = name, .kind = FrameKind::kJit, .flags = Frame::kCompiled}}};
    return names_.Insert(name, std::make_shared<NamedFrames>(named),
                         named.bytes() + 2 * name.size());
  }

  void Read() {
    read_at_ = MonotonicNow();
    if (!owner_) return;
    map_.Update(Open(absl::StrCat("/tmp/perf-", owner_->inner_pid, ".map")));
    jitdump_.Update(Open(jitdump_path_));
    SetBytes(map_.bytes() + jitdump_.bytes());
  }

  void ShrinkTo(size_t bytes) override {
    jitdump_.ShrinkTo(bytes);
    map_.ShrinkTo(bytes - jitdump_.bytes());
    SetBytes(map_.bytes() + jitdump_.bytes());
  }

  UniqueFd Open(const std::string& path) {
    if (view_ == nullptr || path.empty()) return {};
    absl::StatusOr<UniqueFd> file = view_->Open(path);
    if (file.ok() && owner_->CouldHaveWritten(file->get())) return *std::move(file);
    if (!absl::IsNotFound(file.status()) && !std::exchange(refused_, true)) {
      const absl::string_view why = file.ok() ? "not this process's" : file.status().message();
      Refuse(Refusal::kPerfMapFile, absl::StrCat(path, ": ", why));
    }
    return {};
  }

  std::optional<Owner> owner_;
  std::optional<uint64_t> version_;
  std::shared_ptr<FileView> view_;
  std::string jitdump_path_;
  uint64_t read_at_ = 0;
  PerfMapReader map_{process_.cache().budget()};
  JitdumpReader jitdump_{process_.cache().budget()};
  bool refused_ = false;  // counted already
  bool doubted_ = false;
  const char* gap_ = nullptr;
  NameCache::Table<Known> addresses_{process_.cache()};
  NameCache::Table<SharedNames, std::string> names_{process_.cache()};
};

struct PerfMapBinary : RuntimeBinary {
  std::unique_ptr<RuntimeProcess> Attach(const RuntimeSite& site) const override {
    return std::make_unique<PerfMapProcess>(site);
  }
};

}  // namespace

BRAZIER_RUNTIME(perf_map) {
  return {
      .name = "perf map", .matches = IsGeneratedCode, .load = [](const ElfFile*) -> LoadedRuntime {
        return std::make_shared<PerfMapBinary>();
      }};
}

}  // namespace brazier

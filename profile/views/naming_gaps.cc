#include "profile/views/naming_gaps.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "profile/fold.h"
#include "profile/quality.h"

namespace brazier {
namespace {

constexpr double kMuchInRuntime = 0.1;  // of the weight
constexpr double kMuchUnnamed = 0.2;    // of the innermost frames, or of all frames
constexpr size_t kMaxModules = 3;

struct OtherRuntime {
  const char* name;
  std::array<const char*, 3> files;  // without "lib", and without a version or an extension
  // How the names of its own functions start, for a runtime that is renamed or linked in.
  std::array<const char*, 3> functions;
  const char* cure;
};

constexpr OtherRuntime kRuntimes[] = {
    {"Mono", {"mono", "monosgen"}, {"mono_runtime_invoke"}, "Start it with --jitmap"},
    {"LuaJIT", {}, {"lj_BC_", "lj_vm_"}, "Link it with -rdynamic, or use its own profiler, -jp"},
    {"Lua",
     {"lua"},
     {"luaV_execute", "lua_pcall", "lua_resume"},
     "Use a profiler that is built on debug.sethook"},
    {"Julia", {"julia"}, {"ijl_apply_generic"}, "Use its own Profile module"},
    {"R", {"R"}, {"Rf_eval"}, "Use its own Rprof"},
    {"PyPy", {"pypy"}, {"pypy_main_startup"}, "Use vmprof"},
    {"Tcl", {"tcl"}, {"TclNRRunCallbacks"}, "Use tcllib's profiler"},
    {"OpenJ9", {"j9vm", "j9jit"}, {}, "Start it with -Xjit:perfTool"},
};

// "lua" is liblua5.4.so.0 and lua5.4, but not luarocks.
bool IsFileOf(const OtherRuntime& runtime, absl::string_view path) {
  const absl::string_view file = absl::StripPrefix(BaseName(path), "lib");
  return std::ranges::any_of(runtime.files, [file](const char* stem) {
    absl::string_view rest = file;
    if (stem == nullptr || !absl::ConsumePrefix(&rest, stem)) return false;
    absl::ConsumePrefix(&rest, "-");
    return rest.empty() || absl::ascii_isdigit(rest[0]) || absl::StartsWith(rest, ".s");
  });
}

const OtherRuntime* RuntimeOfFile(absl::string_view path) {
  const auto* found =
      std::ranges::find_if(kRuntimes, [&](auto& one) { return IsFileOf(one, path); });
  return found != std::end(kRuntimes) ? found : nullptr;
}

const OtherRuntime* RuntimeOf(const Profile& profile, const Frame& frame) {
  if (frame.kind != FrameKind::kNative) return nullptr;
  if (const OtherRuntime* runtime = RuntimeOfFile(profile.string(frame.module))) return runtime;
  for (const OtherRuntime& runtime : kRuntimes) {
    // LuaJIT has Lua's functions too. If it was found, its own note says whether it is followed.
    if (absl::StartsWith(runtime.name, "Lua") && profile.notes.contains("LuaJIT")) continue;
    for (const char* start : runtime.functions) {
      if (start != nullptr && absl::StartsWith(profile.string(frame.name), start)) return &runtime;
    }
  }
  return nullptr;
}

std::string NotFollowed(const OtherRuntime& runtime, absl::string_view where) {
  return absl::StrCat(runtime.name, " is not followed", where,
                      ": stacks show the runtime's functions, not yours. ", runtime.cure);
}

// Weights of what has no name, for one kind of frame.
struct Unnamed {
  double innermost = 0;
  double frames = 0;
  std::map<absl::string_view, double> by_module;
};

class Tally {
 public:
  explicit Tally(const Profile& profile) : profile_(profile) {
    for (uint32_t i = 0; i < profile.frame_count(); ++i) {
      runtime_of_.push_back(RuntimeOf(profile, profile.frame(FrameId{i})));
    }
  }

  void Add(StackId stack, double weight) {
    weight_ += weight;
    const OtherRuntime* runtime = nullptr;
    bool in_perf_map = false;
    for (const FrameId id : profile_.stack(stack)) {
      const Frame& frame = profile_.frame(id);
      if (runtime_of_[Index(id)] != nullptr) runtime = runtime_of_[Index(id)];
      in_perf_map |= frame.kind == FrameKind::kJit && !(frame.flags & Frame::kUnnamed);
    }
    if (runtime != nullptr && !in_perf_map) runtimes_[runtime] += weight;

    const Frame* innermost = nullptr;
    for (const FrameId id : profile_.stack(stack)) {
      const Frame& frame = profile_.frame(id);
      if (frame.kind == FrameKind::kIncomplete || frame.kind == FrameKind::kState) continue;
      frames_ += weight;
      // Such a runtime's own line has the cure for the code that it generates.
      const bool explained = runtime != nullptr && frame.kind == FrameKind::kJit;
      innermost = (frame.flags & Frame::kUnnamed) && !explained ? &frame : nullptr;
      if (innermost == nullptr) continue;
      unnamed_[frame.kind].frames += weight;
      unnamed_[frame.kind].by_module[BaseName(profile_.string(frame.module))] += weight;
    }
    if (innermost != nullptr) unnamed_[innermost->kind].innermost += weight;
  }

  std::vector<std::string> Lines() const {
    std::vector<std::string> lines;
    for (const auto& [runtime, weight] : runtimes_) {
      if (weight < kMuchInRuntime * weight_) continue;
      lines.push_back(
          NotFollowed(*runtime, absl::StrFormat(" (%.0f%% of samples)", 100 * weight / weight_)));
    }
    for (const auto& [kind, unnamed] : unnamed_) {
      if (unnamed.innermost < kMuchUnnamed * weight_ && unnamed.frames < kMuchUnnamed * frames_) {
        continue;
      }
      if (kind == FrameKind::kNative) {
        lines.push_back(absl::StrCat("Much is unnamed, in ", Modules(unnamed),
                                     ". Install debug symbols, pass --debug-dir, or set "
                                     "DEBUGINFOD_URLS"));
      } else if (kind == FrameKind::kJit && !profile_.notes.contains(kPerfMapNote)) {
        lines.emplace_back("Much is unnamed, in generated code. Have its runtime write a perf map");
      } else if (kind == FrameKind::kKernel) {
        lines.emplace_back(
            "Much is unnamed, in the kernel. Its names need CAP_SYSLOG, and kernel.kptr_restrict "
            "below 2");
      }
    }
    return lines;
  }

 private:
  // Those that hold a tenth of it or more, the largest first.
  static std::string Modules(const Unnamed& unnamed) {
    std::vector<std::pair<double, absl::string_view>> sorted;
    for (const auto& [name, weight] : unnamed.by_module) sorted.emplace_back(weight, name);
    std::ranges::sort(sorted, std::greater());
    std::vector<absl::string_view> names;
    for (const auto& [weight, name] : sorted) {
      if (names.size() == kMaxModules || (!names.empty() && weight < unnamed.frames / 10)) break;
      names.push_back(name.empty() ? "unknown code" : name);
    }
    return absl::StrJoin(names, ", ");
  }

  const Profile& profile_;
  std::vector<const OtherRuntime*> runtime_of_;  // by frame
  double weight_ = 0;
  double frames_ = 0;
  std::map<const OtherRuntime*, double> runtimes_;
  std::map<FrameKind, Unnamed> unnamed_;
};

}  // namespace

std::vector<std::string> NamingGaps(const Profile& profile) {
  const Counting counting(profile, "");
  std::vector<double> weights(profile.stack_count());
  for (const Sample& sample : profile.samples) {
    weights[Index(sample.stack)] += static_cast<double>(counting.Weight(sample));
  }
  Tally tally(profile);
  for (uint32_t i = 0; i < weights.size(); ++i) {
    if (weights[i] > 0) tally.Add(StackId{i}, weights[i]);
  }
  return tally.Lines();
}

std::string UnfollowedRuntime(absl::string_view path) {
  const OtherRuntime* runtime = RuntimeOfFile(path);
  return runtime != nullptr ? NotFollowed(*runtime, "") : "";
}

}  // namespace brazier

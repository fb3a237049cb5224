// LuaJIT. docs/luajit.md says what it gives and how.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "agent/runtimes/frame_tag.h"
#include "agent/runtimes/generated_code.h"
#include "agent/runtimes/late_reader.h"
#include "agent/runtimes/luajit/build.h"
#include "agent/runtimes/luajit/names.h"
#include "agent/runtimes/luajit/snapshots.h"
#include "agent/runtimes/luajit/step.h"
#include "agent/runtimes/luajit/wait_rules.h"
#include "base/file.h"

BRAZIER_BPF_CODE(LuaCode, luajit)

namespace brazier {
namespace {

static_assert(std::has_unique_object_representations_v<bz_lua_settings>, "they are compared");

constexpr size_t kMostPossible = 3;  // names in one frame

SharedNames Note(const char* name, uint8_t flags = 0) {
  return Placeholder(name, FrameKind::kLua, flags);
}

const SharedNames& Unknown() {
  static const SharedNames unknown = Note("[unknown Lua code]", Frame::kUnnamed);
  return unknown;
}

// What the VM does for itself, whose native frames have no names in a stripped build.
SharedNames NameOfState(int32_t state) {
  static const SharedNames collector = Note("[garbage collection]"), exit = Note("[trace exit]"),
                           compiler = Note("[JIT compiler]");
  if (state == BZ_LUA_COLLECTING) return collector;
  if (state == BZ_LUA_EXITING) return exit;
  return state <= BZ_LUA_RECORDING && state >= BZ_LUA_ASSEMBLING ? compiler : nullptr;
}

class LuaProcess : public RuntimeProcess {
 public:
  LuaProcess(const RuntimeSite& site, const LuaBuild& build) : RuntimeProcess(site) {
    settings_ = build.settings;
    settings_.start += site.bias;
    layout.Set(settings_);
    facts.notes["LuaJIT"] = build.version;
    status = build.refusal;
  }

  bool Refresh(const ProcessImage& image) override {
    walked_ = false;
    if (std::exchange(version_, image.version) == image.version || absl::IsUnimplemented(status))
      return false;
    const absl::Status old_status = std::exchange(status, process_.CheckAccess(settings_.start));
    if (absl::IsUnavailable(status)) status = absl::OkStatus();
    const auto old_ranges = std::exchange(layout.ranges, FindRanges(image));
    return layout.ranges != old_ranges || status != old_status;
  }

  void BeginWalk(bz_env&) override {
    process_.memory().Forget();
    bz_lua_begin(&lua_);
    lua_.is_late = !process_.thread().HasNotRun();
    walked_ = true;
  }

  void Step(bz_env& env, bz_walk& walk) override {
    if (lua_.base != 0) return bz_lua_step_frame(&env, &lua_, &walk);
    const uint64_t address = bz_code_address(&walk);
    const auto range = std::ranges::find_if(layout.ranges, [&](const auto& each) {
      return address >= each.start && address < each.end;
    });
    const auto part = range != layout.ranges.end() ? bz_lua_part(range->part) : BZ_LUA_OTHER_CODE;
    lua_.trace_frame = part == BZ_LUA_TRACES && lua_.is_late ? TraceFrameBytes(walk) : 0;
    bz_lua_enter(&env, &lua_, &walk, part);
  }

  // Names all its frames, since a trace's depend on those around it. Each becomes an index.
  void Review(std::vector<bz_frame>& frames, uint8_t& stop) override {
    named_.clear();
    if (!status.ok()) return MarkUnfollowed(frames, stop);
    const auto is_own = [&](const bz_frame& frame) { return frame.kind == kind_; };
    const auto outermost = std::find_if(frames.rbegin(), frames.rend(), is_own);
    if (outermost == frames.rend()) return;
    // The step out of a pattern is a search, which only a walk that gets somewhere bears out.
    if (TagOf(*outermost) == BZ_LUA_PATTERN && stop != BZ_STOP_ROOT)
      frames.erase(outermost.base(), frames.end());
    process_.memory().Forget();
    const bool has_run = walked_ && (lua_.is_late || !process_.thread().HasNotRun());
    reviewed_.clear();
    is_missing_ = is_late_ = false;
    for (size_t end = frames.size(); end > 0;) {
      size_t start = end - 1;
      while (is_own(frames[start]) && TagOf(frames[start]) != BZ_LUA_VM && start > 0 &&
             is_own(frames[start - 1]))
        --start;
      if (is_own(frames[start])) {
        AddCall(absl::MakeSpan(frames).subspan(start, end - start),
                has_run && start >= process_.thread().first_late);
      } else {
        reviewed_.push_back(frames[start]);
      }
      end = start;
    }
    frames.assign(reviewed_.rbegin(), reviewed_.rend());
    if (is_missing_ && stop == BZ_STOP_ROOT) stop = BZ_STOP_FRAMES_ON_HEAP;
    if (is_late_) MarkReadLate(stop);
  }

  SharedNames Name(const bz_frame& frame) override {
    const bool is_named = frame.first == BZ_LUA_NAMED && frame.second < named_.size();
    return is_named ? named_[frame.second] : Unknown();
  }

 private:
  struct Stretch {
    std::vector<bz_frame> frames;
    SharedNames note;
    std::optional<LuaFunctionKey> entered;
    bool is_read = false;
  };

  void MarkUnfollowed(const std::vector<bz_frame>& frames, uint8_t& stop) const {
    const auto interprets = [&](const bz_frame& frame) {
      return frame.kind == BZ_STEPPER_NATIVE && bz_lua_interprets(&lua_, frame.first);
    };
    if (stop == BZ_STOP_TOO_DEEP || std::ranges::none_of(frames, interprets)) return;
    stop = absl::IsPermissionDenied(status) ? BZ_STOP_RUNTIME_UNREADABLE : BZ_STOP_UNKNOWN_RUNTIME;
  }

  // LuaJIT starts each area with a link to the one before, and its size. An area that has just been
  // flushed cannot be read.
  bool HoldsTraces(const Mapping& mapping) const {
    uint64_t head[2] = {};
    return !process_.Read(mapping.start, head, sizeof head) ||
           (head[0] % 4096 == 0 && head[1] % 4096 == 0 && head[1] - 1 < 1 << 30);
  }

  std::vector<RuntimeLayout::Range> FindRanges(const ProcessImage& image) const {
    if (!status.ok()) return {};
    // Shared memory has neither traces nor patterns, and may be another runtime's.
    auto ranges = GeneratedRanges(
        image, [&](const Mapping& each) { return each.area->inode == 0 && HoldsTraces(each); });
    const auto others = GeneratedRanges(image, [&](const Mapping& each) {
      return each.area->inode == 0 && !Covers(ranges, each.start);
    });
    for (RuntimeLayout::Range& range : ranges) range.part = BZ_LUA_TRACES;
    for (const RuntimeLayout::Range& range : others)
      ranges.push_back({range.start, range.end, BZ_LUA_OTHER_CODE});
    ranges.push_back({settings_.start, settings_.start + settings_.size, BZ_LUA_INTERPRETER});
    return ranges;
  }

  // By now the VM may be in another coroutine, but the trace still says how large its frame is.
  uint64_t TraceFrameBytes([[maybe_unused]] const bz_walk& walk) {
#ifdef BZ_X86_64
    const uint64_t global = bz_lua_register(&walk, BZ_LUA_DISPATCH) - settings_.dispatch;
    const uint64_t address = bz_code_address(&walk);
    if (const auto trace = traces_.Find(global, address)) return 16 + trace->stack_bytes;
#endif
    return 0;
  }

  void Add(SharedNames names) {
    if (names == nullptr) return;
    reviewed_.push_back({BZ_LUA_NAMED, kind_, named_.size()});
    named_.push_back(std::move(names));
  }

  void AddFunction(const bz_frame& frame, uint64_t global, bool is_late) {
    const bool is_lua = TagOf(frame) != BZ_LUA_C_FUNCTION;
    const SharedNames names = names_.Name(frame, global);
    const bool is_proved =
        !is_late || !is_lua ||
        process_.WasThereAtSample(bz_untagged(frame.first), frame.second >> BZ_LUA_PLACE_BITS);
    // A function in C that has no name shows by its native frames.
    Add(names != nullptr && is_proved ? names : is_lua ? Unknown() : nullptr);
  }

  // The frames of one call of the interpreter, innermost first.
  void AddCall(absl::Span<const bz_frame> frames, bool is_late) {
    static const SharedNames pattern =
        Placeholder("[regular expression]", FrameKind::kJit, Frame::kCompiled);
    const bool has_vm = TagOf(frames[0]) == BZ_LUA_VM;
    const uint64_t global = has_vm ? bz_untagged(frames[0].first) : 0;
    const auto state = static_cast<int32_t>(has_vm ? frames[0].second : 0);
    frames.remove_prefix(has_vm);
    const bz_frame* trace =
        !frames.empty() && TagOf(frames[0]) == BZ_LUA_IN_TRACE ? &frames[0] : nullptr;
    frames.remove_prefix(trace != nullptr);
    const bz_frame* entered =
        trace != nullptr && !frames.empty() && TagOf(frames[0]) != BZ_LUA_MISSING ? &frames[0]
                                                                                  : nullptr;
    const size_t callers_at = reviewed_.size();
    for (size_t i = frames.size(); i-- > (entered != nullptr ? 1 : 0);) {
      const uint64_t tag = TagOf(frames[i]);
      is_missing_ |= tag == BZ_LUA_MISSING;
      if (tag == BZ_LUA_PATTERN) Add(pattern);
      if (tag == BZ_LUA_FUNCTION || tag == BZ_LUA_C_FUNCTION)
        AddFunction(frames[i], global, is_late);
    }
    is_late_ |= is_late && has_vm;
    if (trace != nullptr) AddTrace(*trace, entered, global, is_late, callers_at);
    Add(NameOfState(state));
  }

  // `entered` is the frame that the trace runs in, if that was found.
  void AddTrace(const bz_frame& trace, const bz_frame* entered, uint64_t global, bool is_late,
                size_t callers_at) {
    const auto retagged = [](bz_frame frame, bz_lua_tag tag) {
      if (TagOf(frame) == BZ_LUA_FUNCTION) frame.first = bz_tagged(tag, frame.first);
      return frame;
    };
    // It may define those that are inlined.
    if (entered != nullptr) names_.ShortName(*entered, global);
    const Stretch stretch = FindStretch(trace, entered, global);
    const bool fits = entered != nullptr && stretch.is_read &&
                      (stretch.entered ? stretch.entered == LuaKeyOf(*entered) : !is_late);
    if (is_late && !fits) {
      // The coroutine has moved on, and only the trace says where it was.
      reviewed_.resize(callers_at);
      is_missing_ = true;
    } else if (!fits && entered != nullptr) {
      // At its very end a trace has stored its frames, and the next one is about to run in the
      // last.
      AddFunction(retagged(*entered, BZ_LUA_COMPILED), global, false);
      if (!stretch.is_read) Add(stretch.note);
      return;
    }
    for (size_t i = 0; i < stretch.frames.size(); ++i)
      AddFunction(retagged(stretch.frames[i], i == 0 ? BZ_LUA_COMPILED : BZ_LUA_INLINED), global,
                  is_late);
    Add(stretch.note);
  }

  Stretch FindStretch(const bz_frame& frame, const bz_frame* entered, uint64_t global) {
    const uint64_t address = bz_untagged(frame.first);
    const uint64_t stamp = entered != nullptr ? LuaKeyOf(*entered).second : 0;
    const std::pair key(address, bz_mix(frame.second, stamp));
    if (const Stretch* known = stretches_.Find(key)) return *known;
    const std::optional<LuaTrace> trace = traces_.Find(global, address);
    auto read = trace ? ReadLuaStretch(process_.memory(), *trace, address) : std::nullopt;
    process_.memory().Forget();
    if (bz_lua_hash_code(process_.env(), address) != frame.second ||
        (trace && (!read || !traces_.Find(global, address))))
      return {.note = Unknown()};
    // It is an exit's stub, or the trace has been collected and has left its code behind.
    if (!trace) return stretches_.Insert(key, {.note = Unknown()});
    Stretch stretch = {read->frames, NoteOf(*read, global), read->entered, true};
    return stretches_.Insert(key, stretch,
                             stretch.frames.size() * sizeof(bz_frame) +
                                 (stretch.note != nullptr ? stretch.note->bytes() : 0));
  }

  SharedNames NoteOf(const LuaStretch& stretch, uint64_t global) {
    for (const bz_frame& frame : stretch.frames) names_.ShortName(frame, global);
    std::vector<std::string> names;
    const auto add = [&](const std::string& name) {
      const std::string shown = name.empty() ? "<function>" : name;
      if (std::ranges::count(names, shown) == 0) names.push_back(shown);
    };
    for (const bz_frame& frame : stretch.possible_frames) add(names_.ShortName(frame, global));
    std::ranges::for_each(stretch.possible_callees, add);
    if (names.empty()) return nullptr;
    if (names.size() > kMostPossible) {
      names.resize(kMostPossible);
      names.emplace_back("...");
    }
    return Note(absl::StrCat("[or inlined: ", absl::StrJoin(names, ", "), "]").c_str());
  }

  bz_lua lua_{};
  bz_lua_settings& settings_ = lua_.settings;
  uint64_t version_ = 0;  // of the image
  LuaNames names_{process_, settings_};
  LuaTraces traces_{process_.memory(), process_.cache(), settings_};
  NameCache::Table<Stretch> stretches_{process_.cache()};

  // Of the sample in hand.
  bool walked_ = false;  // by the host
  bool is_missing_ = false;
  bool is_late_ = false;
  std::vector<bz_frame> reviewed_;  // outermost first
  std::vector<SharedNames> named_;
};

bool Matches(const Mapping& mapping) { return mapping.Exports("luaJIT_setmode"); }

// Under another name, it holds a program's own code too.
bool IsInterpreter(const Mapping& mapping) {
  return absl::StartsWith(absl::StripPrefix(BaseName(mapping.area->path), "lib"), "luajit") &&
         Matches(mapping);
}

}  // namespace

std::unique_ptr<RuntimeProcess> LuaBuild::Attach(const RuntimeSite& site) const {
  return std::make_unique<LuaProcess>(site, *this);
}

BRAZIER_RUNTIME(luajit) {
  return {.name = "LuaJIT",
          .bpf_code = LuaCode,
          .matches = Matches,
          .is_interpreter = IsInterpreter,
          .load = LuaBuild::Load,
          .wait_rules = kLuaWaitRules};
}

}  // namespace brazier

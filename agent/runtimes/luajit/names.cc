#include "agent/runtimes/luajit/names.h"

#include "absl/strings/strip.h"
#include "agent/runtimes/frame_tag.h"
#include "agent/runtimes/script_names.h"
#include "base/clock.h"
#include "base/cpu_clock.h"

namespace brazier {
namespace {

// Each kind of search of a process takes a thousandth of the time, after an advance.
constexpr uint64_t kSearchShare = 1000;
constexpr uint64_t kAdvanceNanoseconds = 200'000'000;

// A chunk's name is "@" and a path, or "=" and a description. Any other is the source itself,
// unless it was given as a name.
NamedFrame Describe(const LuaPrototype& prototype, std::string name, absl::string_view chunk) {
  const uint32_t line = prototype.header().first_line;
  if (prototype.is_built_in()) return {.name = name.empty() ? "[built-in]" : name};
  const bool is_path = absl::ConsumePrefix(&chunk, "@");
  if (!is_path && !absl::ConsumePrefix(&chunk, "=") && chunk.find_first_of(" \n(=") != chunk.npos)
    chunk = "<string>";
  if (name.empty()) name = line != 0 ? absl::StrCat("<function:", line, ">") : "<function>";
  return {.name = ScriptFrameName(name, is_path ? BaseName(chunk) : chunk),
          .file = chunk,
          .start_line = line};
}

}  // namespace

bool LuaNames::Budget::HasRoom() const {
  return paid_until_ < MonotonicNow() + kAdvanceNanoseconds * kSearchShare;
}

LuaStoredNames LuaNames::Budget::Spend(absl::FunctionRef<LuaStoredNames()> search) {
  if (!HasRoom()) return {};
  const uint64_t start = MonotonicNow(), before = ThreadCpuTime();
  LuaStoredNames names = search();
  paid_until_ = std::max(paid_until_, start) + (ThreadCpuTime() - before) * kSearchShare;
  return names;
}

// The first name stays, or a function would have two in one profile.
void LuaNames::Remember(const LuaStoredNames& names) {
  for (const auto& [key, name] : names) {
    if (stored_.Find(key) == nullptr) stored_.Insert(key, name, name.size());
  }
}

// Nothing if a search has to wait.
std::optional<std::string> LuaNames::StoredName(const LuaFunctionKey& key, uint64_t global) {
  if (const std::string* name = stored_.Find(key)) return *name;
  // One that began after the sample has found all that it can.
  if (searched_at_ > process_.time() && searched_global_ == global) return "";
  if (!for_tables_.HasRoom()) return std::nullopt;
  searched_at_ = MonotonicNow();
  searched_global_ = global;
  const LuaStoredNames names =
      for_tables_.Spend([&] { return FindStoredNames(process_.memory(), settings_, global); });
  Remember(names);
  const auto found = names.find(key);
  return found != names.end() ? found->second : "";
}

const LuaNames::Function* LuaNames::Find(const bz_frame& frame, uint64_t global) {
  const bool is_c = TagOf(frame) == BZ_LUA_C_FUNCTION;
  const LuaFunctionKey key = LuaKeyOf(frame);
  const Function* known = functions_.Find(key);
  if (known != nullptr && (known->is_final || (stored_.Find(key) == nullptr &&
                                               (known->was_sought || !for_tables_.HasRoom()))))
    return known;

  Function function;
  std::optional<std::string> name;
  if (is_c) {
    name = StoredName(key, global);
    function.frame.name = name.value_or("");
  } else {
    RemoteMemory& memory = process_.memory();
    const auto prototype = LuaPrototype::Read(memory, key.first);
    if (!prototype || prototype->stamp() != key.second) return known;
    function.lines = prototype->Lines();
    const std::string chunk = ReadLuaString(memory, prototype->header().chunk);
    const LuaStoredNames defined =
        for_definitions_.Spend([&] { return FindDefinedNames(memory, *prototype); });
    // It may have been freed while it was read.
    memory.Forget();
    const auto again = LuaPrototype::Read(memory, key.first);
    if (!again || again->stamp() != key.second) return known;
    Remember(defined);
    name = prototype->is_main_chunk() ? "<main>" : StoredName(key, global);
    function.frame = Describe(*prototype, name.value_or(""), chunk);
  }
  function.frame.kind = FrameKind::kLua;
  function.was_sought = name.has_value();
  function.is_final = !name.value_or("").empty() || stored_.Find(key) != nullptr;
  function.short_name = name.value_or("");
  const size_t bytes =
      4 * function.lines.size() + 2 * function.frame.name.size() + function.frame.file.size();
  return &functions_.Insert(key, std::move(function), bytes);
}

std::string LuaNames::ShortName(const bz_frame& frame, uint64_t global) {
  const Function* function = Find(frame, global);
  return function != nullptr ? function->short_name : "";
}

SharedNames LuaNames::Name(const bz_frame& frame, uint64_t global) {
  std::pair key(uint64_t{frame.first}, uint64_t{frame.second});
  if (const SharedNames* known = frames_.Find(key)) return *known;
  const Function* function = Find(frame, global);
  if (function == nullptr || function->frame.name.empty()) return nullptr;
  if (!function->is_final) {
    key.first = ~key.first;
    if (const SharedNames* known = frames_.Find(key)) return *known;
  }
  NamedFrame named = function->frame;
  const uint64_t tag = TagOf(frame);
  const uint64_t index = frame.second % (1 << BZ_LUA_PLACE_BITS) - 1;
  if (index < function->lines.size()) named.line = function->lines[index];
  if (tag == BZ_LUA_COMPILED) named.flags = Frame::kCompiled;
  if (tag == BZ_LUA_INLINED) named.flags = Frame::kCompiled | Frame::kInlined;
  const auto names = std::make_shared<const NamedFrames>(NamedFrames{{std::move(named)}});
  return frames_.Insert(key, names, names->bytes());
}

}  // namespace brazier

#include "agent/runtimes/ruby/build.h"

#include <elf.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "agent/processes/program_files.h"
#include "agent/runtimes/ruby/machine_code.h"
#include "agent/runtimes/thread_local.h"
#include "base/text.h"

namespace brazier {
namespace {

// From vm_core.h, ractor_core.h, id.h and internal/class.h.
constexpr RubyLayout kLayouts[] = {
    {31, 64, 40, 512, 120, 169, 1 << 12, 0, 0},     {32, 64, 48, 512, 112, 169, 1 << 12, 0, 0},
    {33, 56, 48, 376, 112, 169, 1 << 12, 152, 128}, {34, 56, 48, 376, 112, 170, 1 << 13, 152, 128},
    {40, 56, 48, 304, 112, 171, 1 << 13, 152, 136},
};

using Symbols = std::map<std::string, SymbolPlace>;

SymbolPlace Segment(const ElfFile& elf, uint32_t type, uint32_t flags, uint64_t holding) {
  for (const ElfSegment& each : elf.segments()) {
    if (each.type == type && (each.flags & flags) == flags &&
        (holding == 0 || holding - each.address < each.memory_size)) {
      return {each.address, each.memory_size};
    }
  }
  return {};
}

absl::Status ReadVersion(const ElfFile& elf, Symbols& symbols, RubyBuild& build) {
  int32_t patch_level = 0;
  char text[16] = {};
  RETURN_IF_ERROR(elf.ReadAddress(symbols["ruby_patchlevel"].address, &patch_level, 4));
  RETURN_IF_ERROR(elf.ReadAddress(symbols["ruby_version"].address, text,
                                  std::min(symbols["ruby_version"].size, sizeof text - 1)));
  // Structures change until a series is released.
  build.version =
      absl::StrFormat("%s%s", Printable(text), patch_level < 0 ? " before its release" : "");
  const auto* known = std::ranges::find_if(kLayouts, [&](const RubyLayout& each) {
    return absl::StartsWith(text, absl::StrFormat("%d.%d.", each.version / 10, each.version % 10));
  });
  if (known == std::end(kLayouts) || patch_level < 0) {
    return absl::UnimplementedError(
        absl::StrFormat("Ruby %s is not supported, only 3.1 to 4.0", build.version));
  }
  build.layout = *known;
  return absl::OkStatus();
}

// Most programs have no thread-local storage, and link to libruby first.
bz_thread_local GuessLocals(const ElfFile& elf, uint64_t first) {
  if (IsProgram(elf)) {
    NameCache no_names(0);
    ProcessHandle no_process(no_names);
    return FindThreadLocal(no_process, {}, elf, 0, first).value_or(bz_thread_local{});
  }
  const bool musl = std::ranges::any_of(NeededLibraries(elf), [](const std::string& name) {
    return absl::StrContains(name, "musl");
  });
  return {static_cast<int64_t>(first), 1, musl ? 1U : 0U};
}

}  // namespace

absl::Status UnknownRubyShape(const std::string& version) {
  return absl::UnimplementedError(
      absl::StrFormat("Ruby %s is not supported: its structures have an unknown shape", version));
}

LoadedRuntime RubyBuild::Load(const ElfFile* file) {
  if (file == nullptr) return absl::NotFoundError("not a file");
  const ElfFile& elf = *file;
  // A stripped build lacks those from ruby_current_vm_ptr on, or some of them.
  Symbols symbols = FindSymbols(
      elf, {"ruby_version", "ruby_patchlevel", "rb_iseq_eval", "rb_during_gc", "rb_gc_count",
            "rb_cObject", "rb_cThread", "ruby_current_vm_ptr", "ruby_current_ec",
            "ruby_global_symbols", "rb_vm_exec", "vm_exec_core", "garbage_collect*", "gc_start*",
            "gc_continue*", "gc_rest*", "gc_mark*", "gc_sweep*"});
  if (!symbols.contains("ruby_version") || !symbols.contains("rb_iseq_eval"))
    return absl::NotFoundError("it has no interpreter");
  RubyBuild build;
  RETURN_IF_ERROR(ReadVersion(elf, symbols, build));

  for (const auto& [name, place] : symbols) {
    if (name.starts_with("gc_") || name.starts_with("garbage_")) build.collector.push_back(place);
  }
  Places& places = build.places;
  places = {.code = Segment(elf, PT_LOAD, PF_X, symbols["rb_iseq_eval"].address),
            .entry = symbols["rb_vm_exec"],
            .loop = symbols["vm_exec_core"],
            .symbols = symbols["ruby_global_symbols"],
            .object_class = symbols["rb_cObject"].address,
            .thread_class = symbols["rb_cThread"].address,
            .vm = symbols["ruby_current_vm_ptr"].address};
  if (places.loop.size == 0 || places.entry.size == 0)
    std::tie(places.entry, places.loop) =
        FindRubyInterpreter(elf, symbols["rb_iseq_eval"], places.entry);
  if (places.symbols.size == 0) places.symbols = Segment(elf, PT_LOAD, PF_W, places.object_class);
  const SymbolPlace locals = symbols.contains("ruby_current_ec")
                                 ? symbols["ruby_current_ec"]
                                 : SymbolPlace{0, Segment(elf, PT_TLS, 0, 0).size};
  places.first_local = locals.address;
  if (places.loop.size == 0 || locals.size < 8 || locals.size / 8 > BZ_RB_MAX_LOCALS) {
    return absl::UnimplementedError(absl::StrFormat(
        "Ruby %s is not supported: its interpreter was not found in this build", build.version));
  }

  build.settings = {
      .locals = GuessLocals(elf, locals.address),
      .collector = FindRubyCollector(elf, symbols["rb_during_gc"], symbols["rb_gc_count"]),
      .local_words = static_cast<uint16_t>(locals.size / 8),
      .thread_context = build.layout.thread_context,
      .ractor_running = build.layout.ractor_running,
      .version = build.layout.version,
      .frame_bytes = build.layout.frame_bytes};
  return std::make_shared<RubyBuild>(build);
}

}  // namespace brazier

#include "agent/runtimes/perl/build.h"

#include <elf.h>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"

namespace brazier {
namespace {

constexpr int kOldest = 32, kNewest = 44;

}  // namespace

LoadedRuntime PerlBuild::Load(const ElfFile* file) {
  if (file == nullptr) return absl::NotFoundError("not a file");
  const ElfFile& elf = *file;
  // Modules link to these, so a stripped build has them too.
  std::map<std::string, SymbolPlace> symbols = FindSymbols(
      elf, {"PL_version", "PL_subversion", "PL_bincompat_options", "PL_curinterp", "PL_curcop",
            "PL_curstackinfo", "PL_current_context", "Perl_runops_standard", "Perl_runops_debug",
            "Perl_call_sv", "Perl_eval_sv", "Perl_amagic_call", "perl_run"});
  if (!symbols.contains("Perl_runops_standard"))
    return absl::NotFoundError("it has no interpreter");
  const auto read = [&](const char* name) {
    std::string bytes(std::min<uint64_t>(symbols[name].size, 1024), '\0');
    return elf.ReadAddress(symbols[name].address, bytes.data(), bytes.size()).ok() ? bytes : "";
  };
  const int minor = static_cast<uint8_t>(read("PL_version")[0]);
  PerlBuild build;
  build.version = absl::StrFormat("5.%d.%d", minor, static_cast<uint8_t>(read("PL_subversion")[0]));
  // An odd number is a series in development, whose structures change.
  if (minor < kOldest || minor > kNewest || minor % 2 != 0) {
    return absl::UnimplementedError(
        absl::StrFormat("Perl %s is not supported, only the stable releases from 5.%d to 5.%d",
                        build.version, kOldest, kNewest));
  }

  const std::string options = read("PL_bincompat_options");
  const auto has = [&](const char* option) { return absl::StrContains(options, option); };
  bz_pl_settings& settings = build.settings;
  settings = {.statement = symbols["PL_curcop"].address,
              .stack = symbols["PL_curstackinfo"].address,
              .has_threads = has("USE_ITHREADS"),
              .name_follows_buckets = minor < 36,
              .glob_package = static_cast<uint8_t>(has("USE_LONG_DOUBLE") ? 48 : 40)};
  if (has("USE_QUADMATH")) settings.glob_package = 48;
  if (has("MULTIPLICITY")) {  // from intrpvar.h
    settings.first_interpreter = symbols["PL_curinterp"].address;
    settings.statement = minor < 34 ? 224 : 208;
    settings.stack = settings.statement + 16;
  }
  if (options.empty() || (has("MULTIPLICITY") ? settings.first_interpreter : settings.stack) == 0) {
    return absl::UnimplementedError(absl::StrFormat(
        "Perl %s is not supported: this build does not export its variables", build.version));
  }
  if (settings.has_threads != 0) build.version += " with threads";

  Places& places = build.places;
  places = {
      .loops = {symbols["Perl_runops_standard"], symbols["Perl_runops_debug"]},
      .callers = {symbols["Perl_call_sv"], symbols["Perl_eval_sv"], symbols["Perl_amagic_call"]},
      .run = symbols["perl_run"],
      .current = symbols["PL_current_context"]};
  for (const ElfSegment& each : elf.segments()) {
    if (each.type == PT_LOAD && places.loops[0].address - each.address < each.memory_size)
      places.code = {each.address, each.memory_size};
  }
  return std::make_shared<PerlBuild>(build);
}

}  // namespace brazier

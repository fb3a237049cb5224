#include "agent/symbols/source_maps/source_map.h"

#include <algorithm>

namespace brazier {
namespace {

// An engine calls a function without a name after what it is assigned to, such as "a.prototype.b".
absl::string_view LastPart(absl::string_view name) { return name.substr(name.rfind('.') + 1); }

}  // namespace

std::optional<SourceFrame> SourceMap::Find(const ScriptFunction& function) const {
  // A segment lasts until the next, but tools do not mark where their own code starts. So only the
  // segments within a function speak for it.
  const auto first = std::ranges::partition_point(
      runs, [&](const Run& run) { return run.start + run.reach < function.start; });
  if (first == runs.end() || first->start >= function.end) return std::nullopt;
  SourceFrame frame = {function.name, sources[first->source], 0, first->line};

  const auto run_at = [&](uint32_t place) {
    const auto after = std::ranges::upper_bound(runs, place, {}, &Run::start);
    return after > first ? &after[-1] : nullptr;
  };
  const Run* here = function.position ? run_at(*function.position) : nullptr;

  // A bundle's top level, and the wrappers that a bundler adds, hold the top levels of many files.
  if (function.name.empty() && (function.start == 0 || first->start > function.start)) {
    const bool has_many = run_at(function.end - 1)->source != first->source;
    if (has_many && here == nullptr) return std::nullopt;
    if (has_many) return SourceFrame{"", sources[here->source], here->line, 1};
    if (function.start == 0) frame.start_line = 1;
  }
  if (here != nullptr && here->source == first->source) frame.line = here->line;
  for (const Renaming& each :
       std::ranges::equal_range(renamings, function.start, {}, &Renaming::start)) {
    const absl::string_view now = &names[each.now];
    // A minifier may assign it to a variable from elsewhere, such as a parameter that it was for.
    if (each.line != 0 && first->line - each.line > 1) continue;
    if (now.empty() || now == LastPart(function.name)) frame.name = &names[each.before];
  }
  return frame;
}

size_t SourceMap::bytes() const {
  size_t total = runs.size() * sizeof(Run) + renamings.size() * sizeof(Renaming) + names.size();
  for (const std::string& source : sources) total += sizeof(std::string) + source.size();
  return total;
}

}  // namespace brazier

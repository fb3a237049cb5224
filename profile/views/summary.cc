#include "profile/views/summary.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/fold.h"
#include "profile/memory.h"
#include "profile/views/naming_gaps.h"
#include "profile/views/wait_summary.h"
#include "profile/waits.h"

namespace brazier {
namespace {

bool IsCode(const Frame& frame) {
  return frame.kind != FrameKind::kIncomplete && frame.kind != FrameKind::kState;
}

void CountStack(const Profile& profile, StackId stack, int64_t samples, Summary& summary) {
  const auto add = [samples](int64_t& sum) { sum = SaturatingAdd(sum, samples); };
  bool whole = true;
  for (const FrameId id : profile.stack(stack)) {
    const Frame& frame = profile.frame(id);
    if (frame.kind == FrameKind::kIncomplete && std::exchange(whole, false)) {
      const absl::string_view name = profile.string(frame.name);
      add(summary.incomplete[std::string(
          absl::StripSuffix(absl::StripPrefix(name, "[incomplete: "), "]"))]);
    }
    if (!IsCode(frame)) continue;
    add(summary.frames);
    if (!(frame.flags & Frame::kUnnamed)) add(summary.named_frames);
  }
  add(summary.samples);
  if (profile.stack(stack).empty()) {
    add(summary.incomplete["no stack"]);
  } else if (whole) {
    add(summary.whole);
  }
}

// An allocation is its caller's, and under a runtime the program's own.
FrameId Requester(const Profile& profile, absl::Span<const FrameId> stack) {
  const auto is_own = [&](FrameId id) {
    const FrameKind kind = profile.frame(id).kind;
    return IsCode(profile.frame(id)) && kind != FrameKind::kNative && kind != FrameKind::kJit;
  };
  const auto is_caller = [&](FrameId id) {
    const Frame& frame = profile.frame(id);
    const std::string text = absl::AsciiStrToLower(
        absl::StrCat(profile.string(frame.name), BaseName(profile.string(frame.module))));
    constexpr absl::string_view kWords[] = {"alloc", "memalign", "mmap", "mremap", "operator new"};
    return IsCode(frame) && !(frame.flags & Frame::kUnnamed) &&
           std::ranges::none_of(kWords, [&](auto word) { return absl::StrContains(text, word); });
  };
  auto found = std::find_if(stack.rbegin(), stack.rend(), is_own);
  if (found == stack.rend()) found = std::find_if(stack.rbegin(), stack.rend(), is_caller);
  return found != stack.rend() ? *found : FrameId{};
}

std::vector<Summary::Function> TopFunctions(const Profile& profile, const Counting& counting,
                                            size_t limit, const Filter& view) {
  std::vector<double> weights(profile.stack_count());
  double all = 0;
  for (const Sample& sample : profile.samples) {
    const auto weight = static_cast<double>(counting.Weight(sample));
    weights[Index(sample.stack)] += weight;
    all += weight;
  }
  if (all <= 0) return {};

  const bool allocates = std::ranges::count(kMemoryEvents, counting.event()) > 0;
  std::vector<Summary::Function> functions;
  absl::flat_hash_map<std::pair<StringId, bool>, size_t> by_name;  // the kernel's are apart
  std::vector<size_t> by_frame(profile.frame_count(), SIZE_MAX);
  std::vector<uint32_t> last_stack;  // so that recursion counts once
  ShownFrames shown(profile, view);
  for (uint32_t stack = 1; stack < weights.size(); ++stack) {
    if (weights[stack] == 0) continue;
    const absl::Span<const FrameId> frames = shown.Of(StackId{stack});
    size_t innermost = SIZE_MAX, requester = SIZE_MAX;
    const FrameId last = allocates ? Requester(profile, frames) : FrameId{};
    for (const FrameId id : frames) {
      if (!IsCode(profile.frame(id))) continue;
      size_t& index = by_frame[Index(id)];
      if (index == SIZE_MAX) {
        const Frame& frame = profile.frame(id);
        const auto [entry, added] =
            by_name.try_emplace({frame.name, frame.kind == FrameKind::kKernel}, functions.size());
        if (added) functions.emplace_back();
        last_stack.resize(functions.size());
        index = entry->second;
        // It is marked as inlined only if it always was.
        if (added || !(frame.flags & Frame::kInlined))
          functions[index].name = FoldedName(profile, frame);
      }
      if (std::exchange(last_stack[index], stack) != stack)
        functions[index].total += weights[stack] / all;
      innermost = index;
      if (id == last) requester = index;
    }
    if (requester != SIZE_MAX) innermost = requester;
    if (innermost != SIZE_MAX) functions[innermost].self += weights[stack] / all;
  }
  std::erase_if(functions, [](const Summary::Function& function) { return function.self <= 0; });
  std::ranges::sort(functions, [](const Summary::Function& a, const Summary::Function& b) {
    return std::tie(b.self, a.name) < std::tie(a.self, b.name);
  });
  functions.resize(std::min(functions.size(), limit));
  return functions;
}

// " (ring full: 10, throttled: 2)", the largest first.
template <typename Spell>
std::string Reasons(const std::map<std::string, int64_t>& counts, Spell spell) {
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int64_t>::second);
  std::vector<std::string> parts;
  for (const auto& [reason, count] : sorted)
    parts.push_back(Printable(reason) + ": " + spell(count));
  return parts.empty() ? "" : absl::StrCat(" (", absl::StrJoin(parts, ", "), ")");
}

std::string FormatQuality(const Summary& summary) {
  if (summary.samples == 0) return "";
  const auto share = [&](int64_t count) { return FormatShare(count, summary.samples); };
  return absl::StrCat("Whole stacks: ", share(summary.whole), Reasons(summary.incomplete, share),
                      "\nNamed frames: ", FormatShare(summary.named_frames, summary.frames), "\n");
}

std::string FormatTop(const Profile& profile, const Summary& summary) {
  if (IsWaitEvent(summary.event)) return FormatWaits(profile, summary.event);
  constexpr size_t kMaxName = 160;
  std::string text = summary.top.empty() ? "" : "\n   Self   Total  Function\n";
  for (const Summary::Function& function : summary.top) {
    absl::StrAppendFormat(&text, "%6.1f%% %6.1f%%  %s%s\n", 100 * function.self,
                          100 * function.total, Printable(function.name.substr(0, kMaxName)),
                          function.name.size() > kMaxName ? "..." : "");
  }
  return text;
}

}  // namespace

Summary Summarize(const Profile& profile, size_t top_functions, absl::string_view event,
                  const Filter& view) {
  const Counting counting(profile, event);
  Summary summary = {.event = counting.event()};
  std::vector<int64_t> samples(profile.stack_count());
  for (const Sample& sample : profile.samples) {
    if (!counting.Includes(sample)) continue;
    samples[Index(sample.stack)] = SaturatingAdd(samples[Index(sample.stack)], sample.count);
  }
  for (uint32_t i = 0; i < samples.size(); ++i) {
    if (samples[i] > 0) CountStack(profile, StackId{i}, samples[i], summary);
  }
  for (const auto& [reason, count] : profile.drops) {
    if (count <= 0) continue;
    summary.drops[reason] = count;
    summary.lost = SaturatingAdd(summary.lost, count);
  }
  if (profile.start_time > 0 && profile.end_time > profile.start_time) {
    summary.nanoseconds = profile.end_time - profile.start_time;
  }
  summary.notes = profile.notes;
  if (top_functions > 0) summary.top = TopFunctions(profile, counting, top_functions, view);
  return summary;
}

std::string FormatShare(int64_t part, int64_t whole) {
  if (part <= 0 || whole <= 0) return "0%";
  if (part >= whole) return "100%";
  const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
  return absl::StrFormat("%.1f%%", std::clamp(percent, 0.1, 99.9));
}

std::string SamplesTaken(const Summary& summary) {
  std::string text = FormatCount(summary.samples) + (summary.samples == 1 ? " sample" : " samples");
  const absl::Duration length = absl::Nanoseconds(summary.nanoseconds);
  if (length < absl::Milliseconds(1)) return text;
  const absl::Duration unit = absl::Milliseconds(length < absl::Seconds(1) ? 1 : 100);
  return absl::StrCat(text, " in ", absl::FormatDuration(absl::Trunc(length + unit / 2, unit)));
}

std::string FormatSummary(const Profile& profile, const std::vector<std::string>& events,
                          const Filter& view) {
  const bool several = events.size() > 1;
  Summary all = Summarize(profile, several ? 0 : 10, "", view);
  std::string parts;
  if (several) {
    all.samples = 0;
    for (const std::string& event : events) {
      Summary one = Summarize(profile, 10, event, view);
      all.samples = SaturatingAdd(all.samples, one.samples);
      one.nanoseconds = 0;
      absl::StrAppend(&parts, "\n", Printable(event), ": ", SamplesTaken(one), "\n",
                      FormatQuality(one), FormatTop(profile, one));
    }
  }
  std::string text = absl::StrCat(SamplesTaken(all), ", ", FormatCount(all.lost), " lost",
                                  Reasons(all.drops, FormatCount), "\n");
  if (!several) text += FormatQuality(all);
  for (const auto& [name, note] : all.notes) {
    absl::StrAppend(&text, Printable(name), ": ", Printable(note), "\n");
  }
  for (const std::string& gap : NamingGaps(profile)) absl::StrAppend(&text, Printable(gap), "\n");
  return absl::StrCat(text, several ? "" : FormatTop(profile, all), parts);
}

}  // namespace brazier

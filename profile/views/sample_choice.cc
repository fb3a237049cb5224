#include "profile/views/sample_choice.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "profile/fold.h"

namespace brazier {
namespace {

bool Allows(const std::vector<std::string>& names, absl::string_view name) {
  return names.empty() || std::ranges::count(names, name) > 0;
}

// A double cannot hold a Unix time's nanoseconds.
std::optional<int64_t> Seconds(absl::string_view text, int64_t if_empty) {
  if (text.empty()) return if_empty;
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('.', 1));
  if (parts.second.size() > 9) return std::nullopt;
  const std::string digits = parts.first + parts.second + std::string(9 - parts.second.size(), '0');
  int64_t nanoseconds = 0;
  const bool valid =
      std::ranges::all_of(digits, absl::ascii_isdigit) && absl::SimpleAtoi(digits, &nanoseconds);
  return valid ? std::optional(nanoseconds) : std::nullopt;
}

std::optional<std::pair<double, double>> Percents(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits('%', 1));
  absl::string_view rest = parts.second;
  double from = 0, until = 0;
  int slice = 1;
  if (!absl::SimpleAtod(parts.first, &from)) return std::nullopt;
  if (absl::ConsumePrefix(&rest, "-")) {
    if (!absl::ConsumeSuffix(&rest, "%") || !absl::SimpleAtod(rest, &until)) return std::nullopt;
  } else if (rest.empty() || (absl::ConsumePrefix(&rest, "/") && absl::SimpleAtoi(rest, &slice))) {
    until = from * slice;
    from = until - from;
  }
  return from >= 0 && from < until && until <= 100 ? std::optional(std::pair(from, until))
                                                   : std::nullopt;
}

}  // namespace

size_t OwnDepth(const Profile& profile, absl::Span<const FrameId> stack) {
  size_t depth = stack.size() - 1;
  while (depth > 0 && ((profile.frame(stack[depth]).flags & Frame::kInlined) != 0 ||
                       profile.frame(stack[depth]).kind == FrameKind::kState))
    --depth;
  return depth;
}

std::string SharedObjectOf(const Profile& profile, const Frame& frame) {
  const absl::string_view module = profile.string(frame.module);
  const bool is_runtimes = frame.kind != FrameKind::kNative && frame.kind != FrameKind::kKernel &&
                           frame.kind != FrameKind::kIncomplete && frame.kind != FrameKind::kState;
  return module.empty() && is_runtimes ? absl::StrCat("[", NamesOf(frame.kind).id, "]")
                                       : std::string(module);
}

bool SampleChoice::Takes(const Profile& profile, ThreadId id, const Frame& frame) const {
  const Thread& thread = profile.thread(id);
  const std::string module = SharedObjectOf(profile, frame);
  // We call it [kernel], and perf [kernel.kallsyms] or [kernel.vmlinux].
  const auto is_kernel = [](absl::string_view name) { return absl::StartsWith(name, "[kernel"); };
  return Allows(comms, profile.string(thread.name)) &&
         Allows(pids, absl::AlphaNum(thread.pid).Piece()) &&
         Allows(tids, absl::AlphaNum(thread.tid).Piece()) &&
         Allows(symbols, profile.string(frame.name)) &&
         (Allows(dsos, module) || Allows(dsos, BaseName(module)) ||
          (is_kernel(module) && std::ranges::any_of(dsos, is_kernel)));
}

bool SampleChoice::Takes(const Profile& profile, const Sample& sample) const {
  const absl::Span<const FrameId> stack = profile.stack(sample.stack);
  return Takes(profile, sample.thread,
               profile.frame(stack.empty() ? FrameId{} : stack[OwnDepth(profile, stack)]));
}

absl::StatusOr<TimeRanges> TimeRanges::Parse(absl::string_view text) {
  TimeRanges ranges;
  const bool in_percent = absl::StrContains(text, '%');
  bool valid = true;
  for (const absl::string_view range :
       absl::StrSplit(text, absl::ByAnyChar(in_percent ? ", " : " "), absl::SkipEmpty())) {
    if (in_percent) {
      const auto percents = Percents(range);
      if (percents) ranges.percents_.push_back(*percents);
      valid &= percents && absl::StrContains(range, '%');
      continue;
    }
    const std::pair<absl::string_view, absl::string_view> ends =
        absl::StrSplit(range, absl::MaxSplits(',', 1));
    const auto from = Seconds(ends.first, 0), until = Seconds(ends.second, INT64_MAX);
    valid &= from && until && *from <= *until;
    ranges.nanoseconds_.emplace_back(from.value_or(0), until.value_or(0));
  }
  if (valid && ranges.nanoseconds_.size() + ranges.percents_.size() > 0) return ranges;
  return absl::InvalidArgumentError(absl::StrCat(
      "'", text,
      "' is none of START,STOP in the seconds that 'brazier script' prints, 10%-20% and ",
      "10%/2"));
}

absl::Status TimeRanges::Keep(Profile& profile) const {
  int64_t first = INT64_MAX, last = 0;
  for (const Sample& sample : profile.samples) {
    if (sample.time > 0) first = std::min(first, sample.time);
    last = std::max(last, sample.time);
  }
  if (profile.samples.empty()) return absl::OkStatus();
  if (last == 0) return absl::FailedPreconditionError("--time: this profile's samples have none");
  std::vector<std::pair<int64_t, int64_t>> ranges = nanoseconds_;
  const auto at = [&](double percent) {
    const double offset = std::min(static_cast<double>(last - first) * percent / 100, 9e18);
    return percent == 100 ? INT64_MAX : SaturatingAdd(first, static_cast<int64_t>(offset));
  };
  for (const auto& [from, until] : percents_) ranges.emplace_back(at(from), at(until) - 1);
  std::erase_if(profile.samples, [&](const Sample& sample) {
    return sample.time <= 0 || std::ranges::none_of(ranges, [&](const auto& range) {
             return range.first <= sample.time && sample.time <= range.second;
           });
  });
  if (!profile.samples.empty()) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat("--time takes no sample; they are from ",
                                          FormatDecimal(first, 9), " to ", FormatDecimal(last, 9)));
}

}  // namespace brazier

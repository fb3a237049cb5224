#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/file.h"
#include "base/pieces.h"
#include "profile/formats/perf/perf_names.h"
#include "profile/formats/perf/perf_script.h"
#include "profile/views/sample_choice.h"

namespace brazier {
namespace {

std::string OneLine(absl::string_view text) {
  return absl::StrReplaceAll(text, {{"\n", " "}, {"\r", " "}});
}

// Readers of this text tell a frame's kind by its module.
std::string ModuleOf(const Profile& profile, const Frame& frame) {
  const absl::string_view module = profile.string(frame.module);
  if (frame.flags & Frame::kInlined) return "inlined";
  if (frame.kind == FrameKind::kKernel) {
    return module == "[kernel]" || !IsKernelModule(module) ? "[kernel.kallsyms]" : OneLine(module);
  }
  if (frame.kind == FrameKind::kJit || frame.flags & Frame::kCompiled) return "/tmp/perf-0.map";
  return module.empty() ? "[unknown]" : OneLine(module);
}

std::string EventOf(const Series& series) {
  if (series.event.empty()) return "samples";
  if (series.event == "cpu" && series.unit == "nanoseconds") return "cpu-clock";
  return absl::StrReplaceAll(OneLine(series.event), {{" ", "_"}});
}

int64_t PeriodOf(const Sample& sample, const Series& series) {
  int64_t scale = 1;
  for (int i = 0; i < std::min(series.decimals, kMaxDecimals); ++i) scale *= 10;
  return SaturatingAdd(sample.weight, scale / 2) / scale;
}

void AppendHeading(const Profile& profile, const Sample& sample, const std::string& comm,
                   const ScriptLayout& layout, std::string& out) {
  constexpr size_t kLongestComm = 128;
  const Thread& thread = profile.thread(sample.thread);
  const Series& series = profile.series(sample.series);
  const int64_t time = std::max<int64_t>(sample.time, 0);
  if (layout.comm)
    absl::StrAppend(&out, comm.empty() ? "[unknown]" : comm.substr(0, kLongestComm), " ");
  if (layout.pid && layout.tid) {
    absl::StrAppendFormat(&out, "%5d/%-5d ", thread.pid, thread.tid);
  } else if (layout.pid || layout.tid) {
    absl::StrAppendFormat(&out, "%5d ", layout.pid ? thread.pid : thread.tid);
  }
  if (layout.time) {
    absl::StrAppendFormat(&out, "%5d.%0*d: ", time / 1'000'000'000, layout.nanoseconds ? 9 : 6,
                          time % 1'000'000'000 / (layout.nanoseconds ? 1 : 1000));
  }
  if (layout.period) absl::StrAppendFormat(&out, "%10d ", PeriodOf(sample, series));
  if (layout.event) absl::StrAppend(&out, EventOf(series), ":");
}

std::string FrameLine(const Profile& profile, const Frame& frame, const ScriptLayout& layout) {
  std::string line = absl::StrFormat("%c%16x", layout.call_graph ? '\t' : ' ', frame.address);
  if (layout.sym) absl::StrAppend(&line, " ", OneLine(profile.string(frame.name)));
  if (layout.dso) absl::StrAppend(&line, " (", ModuleOf(profile, frame), ")");
  if (layout.srcline && frame.line != 0)
    absl::StrAppend(&line, "\n  ", OneLine(BaseName(profile.string(frame.file))), ":", frame.line);
  return line + "\n";
}

}  // namespace

absl::Status StreamPerfScript(const Profile& profile,
                              const std::function<absl::Status(absl::string_view)>& sink,
                              const ScriptLayout& layout) {
  constexpr size_t kPiece = 128 << 10;
  constexpr size_t kLongestKept = 256;  // many frames may share one long name
  std::vector<Sample> samples = profile.samples;
  std::ranges::stable_sort(samples, {}, &Sample::time);
  // Readers keep the first event that they meet.
  const Counting first(profile, "");
  const auto leader =
      std::ranges::find_if(samples, [&](const Sample& s) { return first.Includes(s); });
  if (leader != samples.end()) std::rotate(samples.begin(), leader, leader + 1);

  std::vector<std::string> lines(profile.frame_count());
  std::string out;
  const auto flush = [&] {
    if (out.size() < kPiece) return absl::OkStatus();
    RETURN_IF_ERROR(sink(out));
    out.clear();
    return absl::OkStatus();
  };
  for (const Sample& sample : samples) {
    if (sample.weight < 0) continue;
    absl::Span<const FrameId> stack = profile.stack(sample.stack);
    std::string comm = OneLine(profile.string(profile.thread(sample.thread).name));
    // In folded stacks the thread is the first frame.
    if (sample.thread == ThreadId{} && !stack.empty()) {
      comm = FoldedName(profile, profile.frame(stack[0]));
      stack.remove_prefix(1);
    }
    AppendHeading(profile, sample, comm, layout, out);
    if (!layout.ip || (!layout.call_graph && stack.empty())) {
      stack = {};
      out += '\n';
    } else if (!layout.call_graph) {
      stack = stack.subspan(OwnDepth(profile, stack), 1);
    } else {
      out += '\n';
    }
    int64_t left = layout.max_stack > 0 ? layout.max_stack : INT64_MAX;
    for (auto id = stack.rbegin(); id != stack.rend() && left > 0; ++id) {
      const Frame& frame = profile.frame(*id);
      if (!layout.inlined && layout.call_graph && frame.flags & Frame::kInlined) continue;
      --left;
      std::string& line = lines[Index(*id)];
      if (line.empty()) line = FrameLine(profile, frame, layout);
      out += line;
      if (line.size() > kLongestKept) line.erase().shrink_to_fit();
      RETURN_IF_ERROR(flush());
    }
    if (layout.ip && layout.call_graph) out += '\n';
    RETURN_IF_ERROR(flush());
  }
  return sink(out);
}

}  // namespace brazier

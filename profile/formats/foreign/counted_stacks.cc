// The text of bcc's tools and of DTrace: an indented line for each frame, innermost first, and
// under them the stack's count.
#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "profile/formats/common/reader.h"
#include "profile/formats/foreign/foreign.h"
#include "profile/names.h"
#include "profile/waits.h"

namespace brazier {
namespace {

std::optional<int64_t> AsCount(absl::string_view text) {
  int64_t count = 0;
  const bool digits = std::ranges::all_of(text, absl::ascii_isdigit);
  return digits && absl::SimpleAtoi(text, &count) ? std::optional(count) : std::nullopt;
}

absl::string_view WithoutOffset(absl::string_view name) {
  const size_t plus = name.rfind("+0x");
  const bool is_offset =
      plus != name.npos && std::ranges::all_of(name.substr(plus + 3), absl::ascii_isxdigit);
  return is_offset && plus > 0 ? name.substr(0, plus) : name;
}

class CountedStacksReader {
 public:
  CountedStacksReader(const ReadOptions& options, Profile& profile)
      : options_(options), profile_(profile), sink_(profile, options) {}
  virtual ~CountedStacksReader() = default;

  absl::Status Read(Input& input, absl::string_view expected) {
    int64_t filled = 0;
    for (absl::string_view line; input.NextLine(line);) {
      ++number_;
      line = absl::StripTrailingAsciiWhitespace(line);
      const absl::string_view text = absl::StripLeadingAsciiWhitespace(line);
      if (text.empty()) continue;
      ++filled;
      const size_t indent = line[0] == '\t' ? 8 : line.size() - text.size();
      if (indent > 0) {
        RETURN_IF_ERROR(TakeIndented(text, indent));
      } else if (!TakeHeading(absl::StripPrefix(text, "^C")) && text != "^C" && text[0] != '#') {
        Skip(text);
      }
      RETURN_IF_ERROR(CheckSize(profile_, options_, frames_.size()));
    }
    if (!frames_.empty())
      RETURN_IF_ERROR(Tolerate(options_, "it is cut short, before its last stack's count"));
    return skipped_.Report(options_, expected, filled - skipped_.count());
  }

 protected:
  virtual bool TakeHeading(absl::string_view line) = 0;  // false if it is none of the tool's
  virtual absl::Status TakeIndented(absl::string_view text, size_t indent) = 0;

  void Skip(absl::string_view line) { skipped_.Add(number_, line); }

  void AddFrame(absl::string_view function, absl::string_view module, char suffix) {
    Frame frame = FrameFromName(profile_, CleanNativeName(WithoutOffset(function)), suffix);
    frame.module = profile_.AddString(module);
    frames_.push_back(frame);
  }

  absl::Status EndStack(const Sample& sample) {
    std::vector<FrameId> stack(frames_.size());
    std::transform(frames_.rbegin(), frames_.rend(), stack.begin(),
                   [&](const Frame& frame) { return profile_.AddFrame(frame); });
    frames_.clear();
    return sink_.Add(sample, stack);
  }

  const ReadOptions& options_;
  Profile& profile_;
  std::vector<Frame> frames_;  // innermost first

 private:
  SampleSink sink_;
  SkippedLines skipped_;
  uint64_t number_ = 0;
};

// Of profile and offcputime, in Python or with libbpf. The kernel's frames come first, and
// "-  NAME (ID)" last.
class BccReader : public CountedStacksReader {
 public:
  using CountedStacksReader::CountedStacksReader;

 private:
  bool TakeHeading(absl::string_view line) override {
    if (absl::StartsWith(line, "Tracing off-CPU time (us)")) {
      series_ = OffCpu();
    } else if (absl::ConsumePrefix(&line, "Sampling at ")) {
      const int64_t rate = AsCount(line.substr(0, line.find(" Hertz"))).value_or(0);
      const int64_t period = rate > 0 ? 1'000'000'000 / rate : 0;
      series_ = {"cpu", period > 0 ? "nanoseconds" : "", period};
    } else {
      return false;
    }
    only_kernel_ = absl::StrContains(line, " by kernel ");
    return true;
  }

  absl::Status TakeIndented(absl::string_view text, size_t) override {
    if (thread_) {
      const Thread thread = *std::exchange(thread_, std::nullopt);
      if (const std::optional<int64_t> count = AsCount(text)) return AddSample(thread, *count);
      Skip(text);
      Forget();
    } else if (text == "--") {
      kernel_frames_ = frames_.size();
    } else if (text.size() > 2 && text[0] == '-' && absl::ascii_isspace(text[1])) {
      TakeThread(absl::StripLeadingAsciiWhitespace(text.substr(1)));
    } else if (AsCount(text)) {
      Skip(text);
      Forget();
    } else {
      TakeFrame(text);
    }
    return absl::OkStatus();
  }

  static Series OffCpu() { return {"off-cpu", "nanoseconds"}; }

  // Without -d or -a, only its name tells the kernel's outermost frame.
  static bool IsKernelEntry(absl::string_view name) {
    for (const char* start :
         {"entry_SYS", "entry_INT80", "asm_sysvec_", "asm_exc_", "asm_common_interrupt",
          "ret_from_fork", "ret_from_intr", "el0t_", "el0_sync", "secondary_startup",
          "common_startup_64", "__secondary_switched", "[Missed Kernel Stack]"}) {
      if (absl::StartsWith(name, start)) return true;
    }
    return false;
  }

  void TakeFrame(absl::string_view text) {
    absl::string_view module;
    if (text[0] == '#') {  // with -v: "#3  0x7f01 read+0x1d (libc.so.6+0xf81d)"
      const std::vector<absl::string_view> words = absl::StrSplit(text, absl::MaxSplits(" 0x", 1));
      const size_t space = words.back().find(' ');
      text = space == text.npos ? "[unknown]" : words.back().substr(space + 1);
      if (const size_t open = text.rfind('('); open != text.npos && absl::EndsWith(text, ")")) {
        module = WithoutOffset(text.substr(open + 1, text.size() - open - 2));
        text = open == 0 ? "[unknown]" : absl::StripTrailingAsciiWhitespace(text.substr(0, open));
      }
    }
    // libbpf's offcputime prints no heading, but its own program is in each stack.
    if (series_.event.empty() && absl::StartsWith(text, "bpf_prog_") &&
        absl::EndsWith(WithoutOffset(text), "_sched_switch")) {
      series_ = OffCpu();
    }
    const bool kernel = ConsumeFoldedSuffix(text) == 'k' || only_kernel_ || IsKernelEntry(text);
    if (text == "[Missed Kernel Stack]") text = "[unknown]";
    if (text == "[Missed User Stack]") text = "[incomplete: missed by bcc]";
    AddFrame(text, module, 0);
    if (kernel) kernel_frames_ = frames_.size();
  }

  void TakeThread(absl::string_view text) {
    const size_t open = text.rfind('(');
    int32_t id = 0;
    if (open == text.npos || !absl::SimpleAtoi(absl::StripSuffix(text.substr(open + 1), ")"), &id))
      id = 0;
    thread_ = {.name =
                   profile_.AddString(absl::StripTrailingAsciiWhitespace(text.substr(0, open)))};
    (IsWaitEvent(series_.event) ? thread_->tid : thread_->pid) = id;
  }

  absl::Status AddSample(const Thread& thread, int64_t count) {
    for (size_t i = 0; i < kernel_frames_ && options_.mark_kernel; ++i)
      frames_[i].kind = FrameKind::kKernel;
    kernel_frames_ = 0;
    const bool waits = IsWaitEvent(series_.event);
    if (waits) {  // it does not say whether the thread slept or was preempted
      frames_.insert(frames_.begin(),
                     {.name = profile_.AddString("[waiting]"), .kind = FrameKind::kState});
    }
    Sample sample = {.count = waits ? 1 : count,
                     .thread = profile_.AddThread(thread),
                     .series = profile_.AddSeries(series_)};
    const int64_t each = waits ? 1000 : std::max<int64_t>(series_.period, 1);
    if (__builtin_mul_overflow(count, each, &sample.weight))
      return absl::OutOfRangeError("a count is more nanoseconds than 63 bits can hold");
    return EndStack(sample);
  }

  void Forget() {
    frames_.clear();
    kernel_frames_ = 0;
  }

  Series series_;
  bool only_kernel_ = false;
  size_t kernel_frames_ = 0;
  std::optional<Thread> thread_;  // from the line before
};

// An aggregation of stack(), ustack() or jstack(), whose frames are "MODULE`FUNCTION+OFFSET". Its
// other keys are indented less, and become root frames.
class DtraceReader : public CountedStacksReader {
 public:
  using CountedStacksReader::CountedStacksReader;

 private:
  static constexpr size_t kKeyIndent = 2;

  bool TakeHeading(absl::string_view line) override {
    return absl::EndsWith(line, " FUNCTION:NAME") || absl::StartsWith(line, "dtrace: ") ||
           IsProbe(line);
  }

  absl::Status TakeIndented(absl::string_view text, size_t indent) override {
    if (absl::StartsWith(text, "value ") && absl::StrContains(text, "- Distribution -")) {
      return absl::InvalidArgumentError(
          "it has DTrace's histograms; aggregate the stacks with count() or sum()");
    }
    if (const std::optional<int64_t> count = AsCount(text)) return AddSample(*count);
    const size_t tick = text.find('`');
    if (tick != text.npos) {
      AddFrames(text.substr(tick + 1), text.substr(0, tick));
    } else if (frames_.empty() && TakeHeading(text)) {
      keys_.clear();
    } else if (indent > kKeyIndent || absl::StartsWith(text, "0x")) {
      AddFrames(text, "");
    } else {
      return TakeKeys(text);
    }
    return absl::OkStatus();
  }

  // "0  64091  :tick-60s"
  static bool IsProbe(absl::string_view line) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line.substr(0, 256), ' ', absl::SkipEmpty());
    return words.size() >= 3 && AsCount(words[0]) && AsCount(words[1]) &&
           absl::StrContains(words[2], ':');
  }

  void AddFrames(absl::string_view function, absl::string_view module) {
    function = function.substr(0, function.find(" (.llvm."));
    // "a->b" is b inlined into a.
    for (size_t arrow = 0; (arrow = function.rfind("->")) != function.npos &&
                           !absl::EndsWith(function.substr(0, arrow), "operator") &&
                           frames_.size() <= kMaxFramesRead;) {
      AddFrame(function.substr(arrow + 2), module, 'i');
      function = function.substr(0, arrow);
    }
    AddFrame(function, module, 0);
  }

  absl::Status TakeKeys(absl::string_view text) {
    // Keys without a stack after them were a row of some other table.
    if (frames_.empty() && !keys_.empty()) {
      Skip(profile_.string(std::exchange(keys_, {})[0].name));
    }
    // Keys after the stack share a line with the count.
    const size_t last = text.rfind("  ");
    const std::optional<int64_t> count =
        frames_.empty() || last == text.npos ? std::nullopt : AsCount(text.substr(last + 2));
    for (const absl::string_view key :
         absl::StrSplit(count ? text.substr(0, last) : text, "  ", absl::SkipWhitespace())) {
      keys_.push_back({.name = profile_.AddString(absl::StripAsciiWhitespace(key))});
      RETURN_IF_ERROR(CheckSize(profile_, options_, keys_.size()));
    }
    return count ? AddSample(*count) : absl::OkStatus();
  }

  absl::Status AddSample(int64_t count) {
    frames_.insert(frames_.end(), keys_.rbegin(), keys_.rend());
    keys_.clear();
    return EndStack({.weight = count, .count = count});
  }

  std::vector<Frame> keys_;
};

}  // namespace

absl::Status ReadBcc(Input& input, const ReadOptions& options, Profile& profile) {
  return BccReader(options, profile).Read(input, "part of bcc's stacks");
}

absl::Status ReadDtrace(Input& input, const ReadOptions& options, Profile& profile) {
  return DtraceReader(options, profile).Read(input, "part of DTrace's stacks");
}

}  // namespace brazier

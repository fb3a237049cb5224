#include "cli/support/sampling_flags.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/units.h"

namespace brazier {
namespace {

void AddNumber(Flags& flags, const std::string& names, const std::string& value, int64_t* number,
               int64_t most, std::string help) {
  const auto parse = [=](const std::string& text) {
    if (absl::SimpleAtoi(text, number) && *number >= 1 && *number <= most) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("'", text, "' is not a whole number from 1 to ", FormatCount(most)));
  };
  if (*number != 0) absl::StrAppend(&help, " (default ", *number, ")");
  flags.AddParsed(names, value, parse, help);
}

}  // namespace

void AddPipelineFlags(Flags& flags, PipelineOptions* options) {
  const auto parse = [options](const std::string& name) {
    if (name != "auto" && name != "bpf" && name != "perf") {
      return absl::InvalidArgumentError("'" + name + "' is not auto, bpf or perf");
    }
    using enum SamplerChoice;
    options->sampler = name == "bpf" ? kBpf : name == "perf" ? kPerf : kAuto;
    return absl::OkStatus();
  };
  flags.AddParsed("--sampler", "auto|bpf|perf", parse, "How to take stacks (default auto)");
  flags.AddSize("--memory-limit", &options->memory_limit, "Memory to stay within, with BPF maps");
  flags.Add("--debug-dir", "DIR", &options->debug_dirs, "Also look here for debug files");
  const auto keep = [options](const std::string& key) {
    KeptAttributes& kept = options->attributes;
    kept.all = false;
    if (!key.empty()) kept.keys.push_back(key);
    if (kept.keys.size() <= KeptAttributes::kMaxOthers) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("at most ", KeptAttributes::kMaxOthers, " can be kept"));
  };
  flags.AddRepeated("--attribute", "KEY", keep,
                    options->attributes.all
                        ? "Keep only these of a request's attributes, beside its endpoint and ids"
                        : "Keep this attribute of requests, beside their endpoints and ids");
}

void AddRecordingFlags(Flags& flags, RecordingOptions* options) {
  AddNumber(flags, "-F,--freq", "HZ", &options->frequency, 1'000'000,
            "Samples a second (default 99; every hit of a tracepoint, probe or software event)");
  AddNumber(flags, "-c,--count", "PERIOD", &options->period, 1'000'000'000'000,
            "Sample once in so many events, in place of -F");
  AddNumber(flags, "--max-stack", "N", &options->max_stack, 1024, "Keep the innermost N frames");
  static bool ignored_switch;
  flags.Add("-g", &ignored_switch, "Accepted for perf's sake; stacks are always taken");
  flags.AddRepeated(
      "--call-graph", "MODE", [](const std::string&) { return absl::OkStatus(); },
      "Accepted for perf's sake; there is one mode");
}

void AddDurationFlag(Flags& flags, absl::Duration* duration) {
  const auto parse = [duration](const std::string& text) {
    const absl::StatusOr<absl::Duration> parsed = ParseDuration(text);
    if (parsed.ok()) *duration = *parsed;
    if (parsed.ok() || (!text.empty() && absl::ascii_isdigit(text[0]))) return parsed.status();
    return absl::InvalidArgumentError(
        absl::StrCat(parsed.status().message(),
                     ". Here -d is the duration; perf record's data addresses are not taken"));
  };
  flags.AddParsed("-d,--duration", "TIME", parse, "Stop after this long, such as 30s");
}

void TakeSleepAsDuration(std::vector<std::string>& command, absl::Duration& duration) {
  if (command.size() != 2 || BaseName(command[0]) != "sleep") return;
  absl::StatusOr<absl::Duration> length = ParseDuration(command[1]);
  if (!length.ok()) length = ParseDuration(command[1] + "s");
  if (!length.ok()) return;
  duration = std::min(duration, *length);
  command.clear();
}

}  // namespace brazier

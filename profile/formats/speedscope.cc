#include "profile/formats/speedscope.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "profile/formats/common/json.h"
#include "profile/formats/common/reader.h"

namespace brazier {
namespace {

using Json = nlohmann::json;

constexpr char kName[] = "speedscope";

absl::Status Invalid(absl::string_view why) { return InvalidFile(kName, why); }

class SpeedscopeReader {
 public:
  SpeedscopeReader(const ReadOptions& options, Profile& profile, bool cut)
      : options_(options), profile_(profile), sink_(profile, options), cut_(cut) {}

  absl::Status Read(const Json& file) {
    for (const Json& entry : file.at("shared").at("frames")) {
      absl::string_view name = entry.at("name").get_ref<const std::string&>();
      const char suffix = ConsumeFoldedSuffix(name);
      Frame frame = FrameFromName(profile_, name, suffix);
      if (const auto path = entry.find("file"); path != entry.end() && path->is_string()) {
        frame.file = profile_.AddString(path->get_ref<const std::string&>());
      }
      if (const auto line = entry.find("line"); line != entry.end() && line->is_number_unsigned()) {
        frame.line = line->get<uint32_t>();
      }
      frames_.push_back(profile_.AddFrame(frame));
    }
    const Json& profiles = file.at("profiles");
    for (const Json& entry : profiles) {
      SetUnit(entry.value("unit", "none"));
      if (profiles.size() > 1) {
        thread_ = profile_.AddThread({.name = profile_.AddString(entry.value("name", ""))});
      }
      if (entry.contains("events")) {
        RETURN_IF_ERROR(ReadEvents(entry.at("events")));
      } else if (!cut_ || entry.contains("weights")) {
        RETURN_IF_ERROR(ReadSamples(entry.at("samples"), entry.at("weights")));
      }
    }
    return absl::OkStatus();
  }

 private:
  void SetUnit(const std::string& unit) {
    scale_ = unit == "seconds"        ? 1e9
             : unit == "milliseconds" ? 1e6
             : unit == "microseconds" ? 1e3
                                      : 1;
    unit_ = absl::EndsWith(unit, "seconds") ? "nanoseconds" : unit == "bytes" ? "bytes" : "";
  }

  absl::StatusOr<FrameId> FrameAt(const Json& index) const {
    const auto at = index.get<double>();
    if (at >= 0 && at < static_cast<double>(frames_.size()) && at == std::floor(at))
      return frames_[static_cast<size_t>(at)];
    return Invalid("a frame's index is out of range");
  }

  absl::Status Add(const Json& weight, double time, StackId stack) {
    Sample sample{.stack = stack, .thread = thread_};
    double value = weight.get<double>() * scale_;
    if (!(value >= 0 && value < 9.2e18 && std::abs(time * scale_) < 9e18)) {
      return Invalid("a weight or time is out of range, or time runs backwards");
    }
    int decimals = 0;
    while (unit_.empty() && decimals < kMaxDecimals && std::abs(value - std::round(value)) > 1e-6) {
      value *= 10;
      ++decimals;
    }
    // A double cannot hold every 64-bit count.
    sample.weight =
        weight.is_number_integer() && scale_ == 1 ? weight.get<int64_t>() : std::llround(value);
    if (sample.weight == 0) return absl::OkStatus();
    if (unit_.empty() && decimals == 0) sample.count = sample.weight;
    sample.time = std::llround(time * scale_);
    sample.series = profile_.AddSeries({.unit = unit_, .decimals = decimals});
    return sink_.Add(sample);
  }

  absl::Status ReadSamples(const Json& samples, const Json& weights) {
    if (!cut_ && samples.size() != weights.size())
      return Invalid("samples and weights do not pair up");
    std::vector<FrameId> stack;
    for (size_t i = 0; i < std::min(samples.size(), weights.size()); ++i) {
      stack.clear();
      for (const Json& index : samples.at(i)) {
        ASSIGN_OR_RETURN(stack.emplace_back(), FrameAt(index));
      }
      RETURN_IF_ERROR(CheckSize(profile_, options_, stack.size()));
      RETURN_IF_ERROR(Add(weights.at(i), 0, profile_.AddStack(stack)));
    }
    return absl::OkStatus();
  }

  absl::Status ReadEvents(const Json& events) {
    // The call tree, so that a stack that comes again costs nothing, however deep it is.
    absl::flat_hash_map<std::pair<size_t, FrameId>, size_t> children;
    std::vector<StackId> stacks(1);  // by node
    std::vector<size_t> path = {0};
    std::vector<FrameId> open;
    double since = 0;
    for (const Json& event : events) {
      const auto at = event.at("at").get<double>();
      if (!open.empty() && at != since) {
        StackId& stack = stacks[path.back()];
        if (stack == StackId{}) stack = profile_.AddStack(open);
        RETURN_IF_ERROR(Add(at - since, since, stack));
      }
      since = at;
      ASSIGN_OR_RETURN(const FrameId frame, FrameAt(event.at("frame")));
      if (event.at("type") == "O") {
        path.push_back(children.try_emplace({path.back(), frame}, stacks.size()).first->second);
        stacks.resize(children.size() + 1);
        open.push_back(frame);
        RETURN_IF_ERROR(CheckSize(profile_, options_, open.size()));
      } else {
        if (open.empty() || open.back() != frame) return Invalid("a frame closes out of turn");
        open.pop_back();
        path.pop_back();
      }
    }
    return absl::OkStatus();
  }

  const ReadOptions& options_;
  Profile& profile_;
  SampleSink sink_;
  const bool cut_;
  std::vector<FrameId> frames_;
  ThreadId thread_{};
  std::string unit_;
  double scale_ = 1;
};

}  // namespace

bool IsSpeedscope(absl::string_view start) {
  if (absl::StrContains(start, "\"https://www.speedscope.app/")) return true;
  if (!absl::StartsWith(absl::StripLeadingAsciiWhitespace(start), "{")) return false;
  return absl::StrContains(start, "\"shared\"") || absl::StrContains(start, "\"profiles\"");
}

absl::Status ReadSpeedscope(Input& input, const ReadOptions& options, Profile& profile) {
  return ReadJson(input, options, profile, kName, [&](const Json& file, bool cut) {
    return SpeedscopeReader(options, profile, cut).Read(file);
  });
}

std::string WriteSpeedscope(const Profile& profile, const WriteOptions& options) {
  FoldedStacks stacks = Fold(
      profile, {.group_by = options.group_by, .event = options.event, .order = StackOrder::kTime});
  std::erase_if(stacks.lines, [](const FoldedStacks::Line& line) { return line.count <= 0; });
  // Threads ran side by side, and speedscope has one line of time, so each gets its own stretch.
  if (profile.thread_count() > 1 && options.group_by.thread) {
    std::ranges::stable_sort(stacks.lines, {},
                             [&](const auto& line) { return stacks.stack(line)[0]; });
    stacks.Merge(StackOrder::kTime);
  }
  std::string frames, samples, weights;
  for (const std::string& name : stacks.names) {
    absl::StrAppend(&frames, frames.empty() ? "" : ",\n", "{\"name\":", JsonQuoted(name), "}");
  }
  int64_t total = 0;
  for (const FoldedStacks::Line& line : stacks.lines) {
    absl::StrAppend(&samples, samples.empty() ? "[" : ",\n[",
                    absl::StrJoin(stacks.stack(line), ","), "]");
    absl::StrAppend(&weights, weights.empty() ? "" : ",",
                    FormatDecimal(line.count, stacks.decimals));
    total = SaturatingAdd(total, line.count);
  }
  const std::string& unit = stacks.count_name;
  const bool known = unit == "nanoseconds" || unit == "microseconds" || unit == "bytes";
  const std::string name = JsonQuoted(options.title.empty() ? "Profile" : options.title);
  // The weights come before the samples, so that a file that is cut short is still of use.
  return absl::StrCat(
      R"({"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"brazier",)",
      "\"name\":", name, ",\n\"shared\":{\"frames\":[\n", frames, "]},\n",
      R"("profiles":[{"type":"sampled","name":)", name,
      ",\"unit\":", JsonQuoted(known ? unit : "none"), R"(,"startValue":0,"endValue":)",
      FormatDecimal(total, stacks.decimals), ",\n\"weights\":[", weights, "],\n\"samples\":[\n",
      samples, "]}]}\n");
}

}  // namespace brazier

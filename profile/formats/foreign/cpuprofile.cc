// The Profile of the DevTools protocol: a tree of calls, and for each sample its node and the
// microseconds since the last.
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/http/escapes.h"
#include "profile/formats/common/json.h"
#include "profile/formats/common/reader.h"
#include "profile/formats/foreign/foreign.h"
#include "profile/waits.h"

namespace brazier {
namespace {

using Json = nlohmann::json;

constexpr char kName[] = ".cpuprofile";
// The engine keeps the innermost 255 frames without saying so, and then drops its own among them.
constexpr size_t kMayBeCut = 240;
constexpr size_t kMaxDepth = 4096;

absl::Status Invalid(absl::string_view why) { return InvalidFile(kName, why); }

int64_t Whole(const Json& number, double scale = 1) {
  return std::llround(std::clamp(number.get<double>() * scale, -9e18, 9e18));
}

const Json& ArrayOf(const Json& object, const char* key) {
  static const Json none = Json::array();
  const auto found = object.find(key);
  return found != object.end() && found->is_array() ? *found : none;
}

class CpuProfileReader {
 public:
  CpuProfileReader(const ReadOptions& options, Profile& profile)
      : profile_(profile), sink_(profile, options) {}

  absl::Status Read(const Json& file, bool cut) {
    if (!file.contains("nodes")) {
      return absl::InvalidArgumentError(
          "it is a trace or a heap profile of DevTools; of those files, only .cpuprofile is read");
    }
    ReadNodes(file.at("nodes"));
    const Json &samples = ArrayOf(file, "samples"), &deltas = ArrayOf(file, "timeDeltas");
    if (cut && samples.empty()) return absl::OkStatus();
    const bool timed = deltas.size() == samples.size() && !samples.empty();
    if (!timed && !cut && !deltas.empty()) return Invalid("samples and times do not pair up");
    const int64_t start = Whole(file.value("startTime", Json(0)), 1000);
    const int64_t end = Whole(file.value("endTime", Json(0)), 1000);

    // Files of the old inspector, and those that were cut short, have only the nodes' counts.
    if (!timed) {
      int64_t total = 0;
      for (const Json& node : file.at("nodes")) total = SaturatingAdd(total, Hits(node));
      SetPeriod(start, end, total);
      for (const Json& node : file.at("nodes")) {
        if (Hits(node) > 0) RETURN_IF_ERROR(Add(Whole(node.at("id")), 0, Hits(node)));
      }
      if (total > 0 || samples.empty()) return Finish(start, end);
    }
    std::vector<int64_t> times(samples.size());
    for (size_t i = 0; timed && i < times.size(); ++i)
      times[i] = SaturatingAdd(i == 0 ? start : times[i - 1], Whole(deltas[i], 1000));
    // The first sample comes late, after the profiler has started up.
    if (timed && times.size() > 1) {
      SetPeriod(times.front(), times.back(), std::ssize(times) - 1);
    } else {
      SetPeriod(start, end, std::ssize(times));
    }
    for (size_t i = 0; i < times.size(); ++i)
      RETURN_IF_ERROR(Add(Whole(samples[i]), std::max<int64_t>(times[i], 0), 1));
    return Finish(start, end);
  }

 private:
  struct Node {
    const Json* call = nullptr;
    std::optional<int64_t> parent;
    FrameId frame{};
    std::optional<StackId> stack;
  };

  static int64_t Hits(const Json& node) {
    return std::clamp<int64_t>(Whole(node.value("hitCount", Json(0))), 0, INT32_MAX);
  }

  void ReadNodes(const Json& nodes) {
    for (const Json& node : nodes) {
      const int64_t id = Whole(node.at("id"));
      nodes_[id].call = &node.at("callFrame");
      if (node.contains("parent")) nodes_[id].parent = Whole(node.at("parent"));
      for (const Json& child : ArrayOf(node, "children")) nodes_[Whole(child)].parent = id;
    }
  }

  // The file does not say what interval was asked for, so every sample gets the mean.
  void SetPeriod(int64_t from, int64_t until, int64_t samples) {
    const int64_t length = from >= 0 && until > from ? until - from : 0;
    period_ = std::min<int64_t>(length / std::max<int64_t>(samples, 1), INT32_MAX);
    const std::string unit = period_ > 0 ? "nanoseconds" : "";
    busy_ = profile_.AddSeries({"cpu", unit, period_});
    idle_ = profile_.AddSeries({"off-cpu", unit, period_});
  }

  // Named as the agent names the function.
  FrameId FrameOf(const Json& call) {
    const std::string name = call.value("functionName", ""), url = call.value("url", "");
    if (url.empty() && absl::StartsWith(name, "("))  // "(garbage collector)", "(program)"
      return profile_.AddFrame({.name = profile_.AddString(name)});
    absl::string_view path = url;
    const std::string file = absl::ConsumePrefix(&path, "file://") ? PercentDecode(path) : url;
    const auto line = static_cast<uint32_t>(
        std::clamp<int64_t>(Whole(call.value("lineNumber", Json(-1))) + 1, 0, UINT32_MAX));
    std::string place(absl::StartsWith(file, "node:") ? absl::string_view(file) : BaseName(file));
    if (name.empty() && !place.empty() && line != 0) absl::StrAppend(&place, ":", line);
    std::string whole = name.empty() ? "(anonymous)" : name;
    if (!place.empty()) absl::StrAppend(&whole, " (", place, ")");
    return profile_.AddFrame({.name = profile_.AddString(whole),
                              .file = profile_.AddString(file),
                              .start_line = line,
                              .kind = FrameKind::kJavascript});
  }

  absl::StatusOr<StackId> StackOf(int64_t leaf) {
    std::vector<FrameId> stack;
    for (std::optional<int64_t> id = leaf; id;) {
      const auto found = nodes_.find(*id);
      if (found == nodes_.end() || found->second.call == nullptr)
        return Invalid("a node is missing");
      Node& node = found->second;
      if (stack.empty() && node.stack) return *node.stack;
      if (stack.size() == kMaxDepth)
        return Invalid("its calls form a loop, or are over 4,096 deep");
      if (node.frame == FrameId{}) node.frame = FrameOf(*node.call);
      stack.push_back(node.frame);
      id = node.parent;
    }
    const auto is = [&](FrameId id, absl::string_view name) {
      return profile_.string(profile_.frame(id).name) == name;
    };
    const auto named = [&](absl::string_view name, FrameKind kind) {
      return profile_.AddFrame({.name = profile_.AddString(name), .kind = kind});
    };
    if (is(stack.back(), "(root)")) stack.pop_back();
    if (stack.size() >= kMayBeCut)
      stack.push_back(named("[incomplete: stack too deep]", FrameKind::kIncomplete));
    std::ranges::reverse(stack);
    if (stack.size() != 1 || !is(stack[0], "(idle)"))
      return *(nodes_[leaf].stack = profile_.AddStack(stack));
    idle_stack_ = profile_.AddStack({named(ReasonFrame(WaitReason::kWork), FrameKind::kState),
                                     named(kSleeping, FrameKind::kState)});
    return *(nodes_[leaf].stack = idle_stack_);
  }

  absl::Status Add(int64_t node, int64_t time, int64_t count) {
    ASSIGN_OR_RETURN(const StackId stack, StackOf(node));
    return sink_.Add({.time = time,
                      .weight = count * std::max<int64_t>(period_, 1),
                      .count = count,
                      .stack = stack,
                      .series = stack == idle_stack_ ? idle_ : busy_});
  }

  absl::Status Finish(int64_t start, int64_t end) {
    if (start > 0 && end > start) {
      if (profile_.start_time == 0 || start < profile_.start_time) profile_.start_time = start;
      profile_.end_time = std::max(profile_.end_time, end);
    }
    // Readers take the event of the first sample.
    std::vector<Sample>& samples = profile_.samples;
    const auto first = std::ranges::find(samples, busy_, &Sample::series);
    if (first != samples.end()) std::rotate(samples.begin(), first, first + 1);
    return absl::OkStatus();
  }

  Profile& profile_;
  SampleSink sink_;
  absl::flat_hash_map<int64_t, Node> nodes_;
  int64_t period_ = 0;
  SeriesId busy_{}, idle_{};
  std::optional<StackId> idle_stack_;
};

}  // namespace

absl::Status ReadCpuProfile(Input& input, const ReadOptions& options, Profile& profile) {
  return ReadJson(input, options, profile, kName, [&](const Json& file, bool cut) {
    // The inspector's answer to Profiler.stop has it one level down.
    return CpuProfileReader(options, profile)
        .Read(file.contains("profile") ? file.at("profile") : file, cut);
  });
}

}  // namespace brazier

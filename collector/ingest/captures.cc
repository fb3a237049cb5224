#include "collector/ingest/captures.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "collector/ingest/admission.h"
#include "collector/ingest/capture_relay.h"
#include "profile/dump.h"
#include "profile/fold.h"
#include "profile/memory.h"
#include "profile/waits.h"

namespace brazier {
namespace {

using State = CapturePart::State;

constexpr int64_t kMaxFrequency = 999;
constexpr Millis kMaxLength = 5 * kMinute;
constexpr size_t kMaxRunning = 16;
constexpr size_t kMaxRunningOnNode = 3;
constexpr size_t kMaxNodes = 64;
constexpr Millis kResultPatience = kMinute;

CombinedCapture Combine(std::vector<CapturePart>& parts, Millis now) {
  std::ranges::sort(parts, {}, &CapturePart::node);
  CombinedCapture capture = {parts.front()};
  capture.samples = 0;
  bool running = false, done = false;
  std::vector<std::string> errors;
  for (CapturePart& part : parts) {
    if (part.error == kStopping) {
      part.state = State::kRunning;
      part.error.clear();
      capture.stopping = true;
    }
    if (part.state == State::kRequested && now > part.range.from + 2 * kRelayPatience) {
      part.state = State::kFailed;
      part.error = "its agent is not connected";
    } else if (part.state < State::kFailed && now > part.range.until + kResultPatience) {
      part.state = State::kFailed;
      part.error = "no result came; the agent may have stopped, or lost its link";
    }
    running = running || part.state < State::kFailed;
    if (part.state == State::kDone && part.samples > 0) {
      if (capture.samples == 0 || !done) capture.labels = part.labels;
      std::erase_if(capture.labels, [&](const auto& label) {
        return LabelValue(part.labels, label.first) != label.second;
      });
    }
    done = done || part.state == State::kDone;
    capture.samples = SaturatingAdd(capture.samples, part.samples);
    capture.range = {std::min(capture.range.from, part.range.from),
                     std::max(capture.range.until, part.range.until)};
    if (!part.node.empty()) capture.nodes.push_back(part.node);
    if (!part.error.empty())
      errors.push_back(absl::StrCat(part.node, part.node.empty() ? "" : ": ", part.error));
  }
  capture.state = running ? State::kRunning : done ? State::kDone : State::kFailed;
  capture.error = absl::StrJoin(errors, "; ");
  return capture;
}

absl::Status CheckOrder(const CaptureOrder& order) {
  if (order.selector.Matches({})) {
    return absl::InvalidArgumentError(
        "a capture's query must name something, as {namespace=\"shop\",pod=\"cart-0\"} does");
  }
  if (order.frequency < 1 || order.frequency > kMaxFrequency) {
    return absl::InvalidArgumentError(
        absl::StrCat("the frequency must be from 1 to ", kMaxFrequency));
  }
  if (order.length < 100 || order.length > kMaxLength) {
    return absl::InvalidArgumentError(
        absl::StrCat("a capture must last from 0.1 to ", kMaxLength / kSecond, " seconds"));
  }
  if (order.event.empty() || order.event.size() > 128 ||
      order.event.find('/') != std::string::npos) {
    return absl::InvalidArgumentError("the event must be a short name, without a path");
  }
  return absl::OkStatus();
}

absl::Status CheckRoom(const std::vector<CombinedCapture>& recent,
                       const std::vector<std::string>& nodes) {
  size_t running = 0;
  std::map<std::string, size_t> by_node;
  for (const CombinedCapture& capture : recent) {
    if (capture.state != State::kRunning || capture.origin != CapturePart::Origin::kRequest)
      continue;
    ++running;
    for (const std::string& node : capture.nodes) ++by_node[node];
  }
  if (running >= kMaxRunning) {
    return absl::FailedPreconditionError(
        absl::StrCat(running, " captures are running; wait for one to end"));
  }
  for (const std::string& node : nodes) {
    if (by_node[node] < kMaxRunningOnNode) continue;
    return absl::FailedPreconditionError(
        absl::StrCat(by_node[node], " captures are running on ", node, "; wait for one to end"));
  }
  return absl::OkStatus();
}

}  // namespace

Labels CombinedCapture::KnownLabels() const {
  Labels known = labels;
  const Selector parsed = Selector::Parse(selector).value_or(Selector());
  for (const Selector::Matcher& matcher : parsed.matchers()) {
    if (!matcher.negated && !matcher.regular) known.try_emplace(matcher.name, matcher.value);
  }
  return known;
}

absl::StatusOr<std::vector<CombinedCapture>> ListCaptures(Reader& reader, const std::string& id,
                                                          TimeRange range, Millis now) {
  ASSIGN_OR_RETURN(std::vector<CapturePart> parts, reader.Captures(id, range));
  std::map<std::string, std::vector<CapturePart>> by_id;
  for (CapturePart& part : parts) by_id[part.id].push_back(std::move(part));
  std::vector<CombinedCapture> captures;
  for (auto& [key, its_parts] : by_id) captures.push_back(Combine(its_parts, now));
  std::ranges::sort(captures, {},
                    [](const CombinedCapture& capture) { return -capture.range.from; });
  return captures;
}

absl::StatusOr<std::vector<std::string>> CaptureDispatcher::ChooseNodes(Reader& reader,
                                                                        const CaptureOrder& order,
                                                                        Millis now) {
  const Selector& selector = order.selector;
  // An agent that has just written is connected too, perhaps to another collector.
  ASSIGN_OR_RETURN(const SeriesGroups writing,
                   reader.FindSeries({.range = {now - kMinute}}, {{"node"}}));
  std::set<std::string> connected;
  for (const Series& group : writing.groups) connected.insert(LabelValue(group.labels, "node"));
  for (const AgentState& agent : agents_.List()) {
    if (agent.connected) connected.insert(agent.node);
  }
  std::erase_if(connected, [&](const std::string& node) {
    return node.empty() ||
           std::ranges::any_of(selector.matchers(), [&](const Selector::Matcher& matcher) {
             return matcher.name == "node" && !matcher.Matches(node);
           });
  });
  const auto nodes_since = [&](Millis from) -> absl::StatusOr<std::vector<std::string>> {
    ASSIGN_OR_RETURN(const SeriesGroups found,
                     reader.FindSeries({.selector = selector, .range = {from}}, {{"node"}}));
    std::set<std::string> nodes;
    for (const Series& group : found.groups) {
      const std::string& node = LabelValue(group.labels, "node");
      if (connected.contains(node)) nodes.insert(node);
    }
    return std::vector(nodes.begin(), nodes.end());
  };
  ASSIGN_OR_RETURN(std::vector<std::string> nodes, nodes_since(now - 2 * kMinute));
  // A replica that is stuck has no recent samples, and may be just what a capture of waits is for.
  if (nodes.empty() || IsWaitEvent(order.event) || order.event == kDumpEvent ||
      order.event == kInUse) {
    ASSIGN_OR_RETURN(std::vector<std::string> ever, nodes_since(0));
    if (nodes.empty() || ever.size() <= kMaxNodes) nodes = std::move(ever);
  }
  if (nodes.size() > kMaxNodes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the query spans ", nodes.size(), " nodes, and the limit is ", kMaxNodes, "; name a pod"));
  }
  if (!nodes.empty()) return nodes;
  if (!connected.empty() && connected.size() <= kMaxNodes) {
    return std::vector(connected.begin(), connected.end());
  }
  return absl::NotFoundError(
      absl::StrCat("no connected agent has reported ", selector.ToString(),
                   "; check the names, add node=\"NAME\", or see /api/v1/agents"));
}

absl::StatusOr<std::string> CaptureDispatcher::Start(const CaptureOrder& order,
                                                     const Budget& budget) {
  RETURN_IF_ERROR(CheckOrder(order));
  const std::lock_guard lock(starting_);
  const Millis now = NowMillis();
  ASSIGN_OR_RETURN(std::unique_ptr<Reader> reader, store_.Read(budget));
  ASSIGN_OR_RETURN(const std::vector<std::string> nodes, ChooseNodes(*reader, order, now));
  ASSIGN_OR_RETURN(const std::vector<CombinedCapture> recent,
                   ListCaptures(*reader, "", {now - kResultPatience}, now));
  RETURN_IF_ERROR(CheckRoom(recent, nodes));
  reader.reset();

  CapturePart part = {.id = NewCaptureId(),
                      .selector = order.selector.ToString(),
                      .event = order.event,
                      .frequency = order.frequency,
                      .range = {now, now + order.length}};
  RETURN_IF_ERROR(queue_.Run(0, [&](Transaction& transaction, Millis) {
    for (const std::string& node : nodes) {
      part.node = node;
      RETURN_IF_ERROR(transaction.PutCapture(part));
    }
    return absl::OkStatus();
  }));
  return part.id;
}

absl::Status CaptureDispatcher::Stop(const std::string& id, const Budget& budget) {
  ASSIGN_OR_RETURN(std::unique_ptr<Reader> reader, store_.Read(budget));
  ASSIGN_OR_RETURN(const std::vector<CapturePart> parts, reader->Captures(id, {}));
  reader.reset();
  return queue_.Run(0, [&](Transaction& transaction, Millis) {
    for (CapturePart part : parts) {
      if (part.state >= State::kFailed) continue;
      part.error = part.state == State::kRequested ? kCancelled : kStopping;
      part.state = State::kFailed;
      RETURN_IF_ERROR(transaction.PutCapture(part));
    }
    return absl::OkStatus();
  });
}

}  // namespace brazier

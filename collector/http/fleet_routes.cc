// The routes about labels, agents and captures.
#include <algorithm>
#include <set>

#include "base/version.h"
#include "collector/http/call.h"
#include "collector/http/json.h"
#include "collector/query/attribute_step.h"
#include "collector/store/ledger.h"
#include "profile/levels.h"

namespace brazier {
namespace {

constexpr size_t kMaxOrderBytes = 32 << 10;
constexpr Millis kUsualWindow = 10 * kSecond;

Json CaptureJson(const CombinedCapture& capture, Millis now) {
  using enum CapturePart::State;
  using enum CapturePart::Origin;
  const TimeRange range = capture.range;
  const double elapsed = Seconds(now - range.from) / Seconds(range.until - range.from);
  Json json = {{"id", capture.id},
               {"origin", capture.origin == kRequest   ? "request"
                          : capture.origin == kTrigger ? "trigger"
                                                       : "upload"},
               {"state", capture.state == kDone     ? "done"
                         : capture.state == kFailed ? "failed"
                                                    : "running"},
               {"query", capture.selector},
               {"event", capture.event},
               {"frequency", capture.frequency},
               {"from", Seconds(range.from)},
               {"until", Seconds(range.until)},
               {"progress", capture.state == kRunning ? std::clamp(elapsed, 0.0, 0.99) : 1},
               {"samples", capture.samples},
               {"timed", capture.timed},
               {"dated", capture.dated},
               {"stopping", capture.stopping},
               {"nodes", capture.nodes},
               {"labels", capture.KnownLabels()}};
  if (!capture.reason.empty()) json["reason"] = capture.reason;
  if (capture.IsOomKill()) json["oom"] = true;
  if (!capture.error.empty()) json["error"] = capture.error;
  return json;
}

absl::StatusOr<CaptureOrder> ParseOrder(const std::string& body) {
  const Json json = body.size() <= kMaxOrderBytes ? Json::parse(body, nullptr, false) : Json();
  if (!json.is_object() || !json.contains("query")) {
    return absl::InvalidArgumentError(
        R"(the body must be JSON, such as {"query":"{pod=\"cart-0\"}","seconds":30})");
  }
  CaptureOrder order;
  for (const auto& [key, value] : json.items()) {
    if (key == "query" && value.is_string()) {
      ASSIGN_OR_RETURN(order.selector, Selector::Parse(value.get<std::string>()));
    } else if (key == "event" && value.is_string()) {
      order.event = value;
    } else if (key == "frequency" && value.is_number()) {
      order.frequency = static_cast<int64_t>(std::clamp(value.get<double>(), -1.0, 1e9));
    } else if (key == "seconds" && value.is_number()) {
      order.length = static_cast<Millis>(std::clamp(value.get<double>(), -1.0, 1e9) * kSecond);
    } else {
      return BadParameter(
          key,
          "a capture takes the strings query and event, and the numbers frequency and seconds");
    }
  }
  return order;
}

}  // namespace

Answer GetStatus(Call& call) {
  ASSIGN_OR_RETURN(const SeriesFilter filter, call.ListingFilter());
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const SeriesGroups found, reader->FindSeries(filter, {{"namespace"}}));
  ASSIGN_OR_RETURN(const bool everywhere, call.user.Has(Right::kCapture, ""));
  bool somewhere = everywhere;
  for (size_t i = 0; i < found.groups.size() && !somewhere; ++i) {
    ASSIGN_OR_RETURN(
        somewhere, call.user.Has(Right::kCapture, LabelValue(found.groups[i].labels, "namespace")));
  }
  const auto& port = call.options.agent_port;
  return JsonResponse(
      {{"version", Version()},
       {"mode", call.options.view ? "view" : "collector"},
       {"now", Seconds(call.now)},
       {"oldest", Seconds(found.range.from)},
       {"newest", Seconds(std::min(found.range.until, call.now))},
       {"agents", std::ranges::count(call.backend.agents.List(), true, &AgentState::connected)},
       {"agent_port", {{"number", port.number}, {"token", port.token}, {"tls", port.tls}}},
       {"can_capture", somewhere && !call.options.view},
       {"can_upload", everywhere}});
}

Answer GetEvents(Call& call) {
  ASSIGN_OR_RETURN(SeriesFilter filter, call.ListingFilter());
  filter.event.clear();
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const SeriesGroups found, reader->FindSeries(filter, {}));
  std::set<std::pair<std::string, std::string>> events;
  for (const Series& group : found.groups) events.emplace(group.event, group.unit);
  Json json = Json::array();
  for (const auto& [event, unit] : events)
    json.push_back({{"event", event}, {"unit", unit}, {"level", IsLevel(event)}});
  return JsonResponse(json);
}

Answer GetLabelNames(Call& call) {
  ASSIGN_OR_RETURN(const SeriesFilter filter, call.ListingFilter());
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const std::vector<std::string> names, LabelNames(*reader, filter));
  return JsonResponse(names);
}

Answer GetLabelValues(Call& call) {
  ASSIGN_OR_RETURN(const SeriesFilter filter, call.ListingFilter());
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const std::vector<std::string> values,
                   LabelValues(*reader, filter, call.argument));
  return JsonResponse(values);
}

Answer GetAgents(Call& call) {
  RETURN_IF_ERROR(call.user.Require(Right::kRead, ""));
  // The list is wanted most when the store is failing, so it goes without that if it must.
  call.budget.deadline = std::min(call.budget.deadline, absl::Now() + absl::Seconds(3));
  if (const absl::StatusOr<Reader*> reader = call.Read(); reader.ok())
    call.backend.agents.Recall(**reader, call.now).IgnoreError();
  Json json = Json::array();
  for (const AgentState& agent : call.backend.agents.List()) {
    RETURN_IF_ERROR(ReserveMemory());
    int64_t whole = agent.samples;
    for (const auto& [reason, count] : agent.incomplete) whole -= std::min(whole, count);
    const Millis newest =
        agent.newest_window != 0 ? agent.newest_window - agent.clock_skew : agent.last_seen;
    json.push_back({{"node", agent.node},
                    {"version", agent.version},
                    {"sampler", agent.sampler},
                    {"connected", agent.connected},
                    {"elsewhere", agent.elsewhere && agent.last_seen > call.now - kMinute},
                    {"last_seen", Seconds(agent.last_seen)},
                    {"lag", Seconds(std::max<Millis>(0, call.now - newest))},
                    {"clock_skew", Seconds(agent.clock_skew)},
                    {"spool_bytes", agent.spool_bytes},
                    {"samples", agent.samples},
                    {"stored", agent.stored},
                    {"coarsened", agent.coarsened},
                    {"duplicates", agent.duplicates},
                    {"whole", whole},
                    {"incomplete", agent.incomplete},
                    {"drops", agent.drops}});
  }
  return JsonResponse(json);
}

Answer GetLosses(Call& call) {
  ASSIGN_OR_RETURN(const Query query, call.SampleQuery());
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  // A window is entered as it ends, which for the last one is after the range.
  const TimeRange range = query.series.range;
  ASSIGN_OR_RETURN(const auto losses, Losses(*reader, {range.from, range.until + kUsualWindow}));
  ASSIGN_OR_RETURN(const auto nodes, LabelValues(*reader, query.series, "node"));
  Json json = Json::array();
  for (const auto& [node, delivery] : losses) {
    if (std::ranges::binary_search(nodes, node) || query.series.selector.Matches({{"node", node}}))
      json.push_back({{"node", node}, {"stored", delivery.stored}, {"drops", delivery.lost}});
  }
  return JsonResponse(json);
}

Answer GetDamage(Call& call) {
  ASSIGN_OR_RETURN(Query query, call.SampleQuery());
  query.series.selector.DeferAttributes();
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const SeriesGroups found, reader->FindSeries(query.series, {}));
  RETURN_IF_ERROR(reader->CheckDamage({found.members, query.series.range}));
  Json json = Json::array();
  if (!call.damaged.empty())
    json.push_back({{"from", Seconds(call.damaged.from)}, {"until", Seconds(call.damaged.until)}});
  return JsonResponse(json);
}

Answer GetCaptures(Call& call) {
  ASSIGN_OR_RETURN(Selector selector, ParseSelector("query", call.request.parameter("query")));
  selector.DeferAttributes();
  ASSIGN_OR_RETURN(const Millis from, call.Time("from", 0));
  ASSIGN_OR_RETURN(const Millis until, call.Time("until", kEndOfTime));
  ASSIGN_OR_RETURN(const size_t limit, call.Number("limit", 100, 10'000));
  const std::string& only = call.request.parameter("only");
  if (!only.empty() && only != "oom") return BadParameter("only", "give oom, or nothing");
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const std::vector<CombinedCapture> captures,
                   ListCaptures(*reader, "", {from, until}, call.now));
  Json json = Json::array();
  for (const CombinedCapture& capture : captures) {
    if (json.size() == limit || !selector.Matches(capture.KnownLabels())) continue;
    if (!only.empty() && !capture.IsOomKill()) continue;
    ASSIGN_OR_RETURN(const bool visible, call.MaySee(capture));
    if (visible) json.push_back(CaptureJson(capture, call.now));
    RETURN_IF_ERROR(ReserveMemory());
  }
  return JsonResponse(json);
}

Answer GetCapture(Call& call) {
  ASSIGN_OR_RETURN(const CombinedCapture capture, call.FindCapture(call.argument));
  return JsonResponse(CaptureJson(capture, call.now));
}

Answer CaptureMade(Call& call, const std::string& id, int status) {
  call.user = {};
  call.reader.reset();
  ASSIGN_OR_RETURN(const CombinedCapture capture, call.FindCapture(id));
  return JsonResponse(CaptureJson(capture, call.now), status);
}

Answer PostCapture(Call& call) {
  ASSIGN_OR_RETURN(CaptureOrder order, ParseOrder(call.request.body));
  RETURN_IF_ERROR(call.user.Require(Right::kCapture, order.selector.FixedValue("namespace")));
  // An agent picks whole processes.
  SeriesFilter filter = {.selector = order.selector};
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  RETURN_IF_ERROR(TakeAttributes(*reader, filter).status());
  order.selector = filter.selector;
  call.reader.reset();
  const absl::StatusOr<std::string> id = call.backend.captures.Start(order, call.budget);
  if (absl::IsFailedPrecondition(id.status())) return ErrorResponse(429, id.status().message());
  RETURN_IF_ERROR(id.status());
  return CaptureMade(call, *id, 202);
}

Answer PostStop(Call& call) {
  ASSIGN_OR_RETURN(const CombinedCapture capture, call.FindCapture(call.argument));
  RETURN_IF_ERROR(
      call.user.Require(Right::kCapture, LabelValue(capture.KnownLabels(), "namespace")));
  call.reader.reset();
  RETURN_IF_ERROR(call.backend.captures.Stop(capture.id, call.budget));
  return CaptureMade(call, capture.id, 202);
}

}  // namespace brazier

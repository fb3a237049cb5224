#include "collector/http/pyroscope/drilldown_routes.h"

#include "absl/strings/ascii.h"
#include "collector/http/json.h"
#include "collector/http/pyroscope/connect.h"
#include "collector/http/pyroscope/profile_types.h"
#include "proto/pyroscope.pb.h"

namespace brazier {
namespace {

constexpr absl::string_view kDiffParameters[] = {"leftQuery",  "leftFrom",  "leftUntil",
                                                 "rightQuery", "rightFrom", "rightUntil",
                                                 "max-nodes",  "maxNodes"};

// A query is a profile type's id and then a selector.
absl::Status ReadSide(const Call& call, const std::string& side,
                      pyroscope::StacktracesRequest& request) {
  const std::string& query = call.request.parameter(side + "Query");
  const size_t brace = std::min(query.find('{'), query.size());
  request.set_profile_typeid(std::string(absl::StripAsciiWhitespace(query.substr(0, brace))));
  request.set_label_selector(query.substr(brace));
  ASSIGN_OR_RETURN(const Millis from, call.Time(side + "From", 0));
  ASSIGN_OR_RETURN(const Millis until, call.Time(side + "Until", call.now));
  request.set_start(from);
  request.set_end(until);
  ASSIGN_OR_RETURN(int64_t nodes, call.Number("max-nodes", 0, INT64_MAX));
  ASSIGN_OR_RETURN(nodes, call.Number("maxNodes", nodes, INT64_MAX));
  request.set_max_nodes(nodes);
  return absl::OkStatus();
}

// The app takes CPU time for samples, of which there are a billion in a second.
Json MetadataOf(const ProfileType& type) {
  const bool cpu = type.sample_type == "cpu";
  return {{"format", "double"},
          {"name", type.sample_type},
          {"units", cpu ? "samples" : type.unit},
          {"sampleRate", cpu ? 1'000'000'000 : 100}};
}

}  // namespace

// We keep none, so the app uses its defaults.
Answer SettingsGet(Call& call) {
  pyroscope::Empty nothing;
  RETURN_IF_ERROR(ReadConnect(call, nothing));
  return ConnectAnswer(call, nothing);
}

Answer GetRenderedDiff(Call& call) {
  for (const auto& [name, value] : call.request.parameters) {
    if (std::ranges::count(kDiffParameters, name) == 0 && (name != "format" || value != "json"))
      return BadParameter(name.substr(0, 64), "Brazier does not know this parameter");
  }
  pyroscope::DiffRequest request;
  RETURN_IF_ERROR(ReadSide(call, "left", *request.mutable_left()));
  RETURN_IF_ERROR(ReadSide(call, "right", *request.mutable_right()));
  ASSIGN_OR_RETURN(const ProfileType type, ProfileType::Parse(request.left().profile_typeid()));
  pyroscope::FlameGraph graph;
  RETURN_IF_ERROR(PutDiff(call, request, graph));

  RETURN_IF_ERROR(ReserveMemory(4 * graph.SpaceUsedLong()));
  Json levels = Json::array(), names = Json::array();
  for (const std::string& name : graph.names()) names.push_back(name);
  for (const pyroscope::FlameGraph::Level& level : graph.levels()) {
    Json& values = levels.emplace_back(Json::array());
    for (const int64_t value : level.values()) values.push_back(value);
  }
  return JsonResponse({{"version", 1},
                       {"flamebearer",
                        {{"names", std::move(names)},
                         {"levels", std::move(levels)},
                         {"numTicks", graph.total()},
                         {"maxSelf", graph.max_self()}}},
                       {"metadata", MetadataOf(type)},
                       {"leftTicks", graph.leftticks()},
                       {"rightTicks", graph.rightticks()}});
}

}  // namespace brazier

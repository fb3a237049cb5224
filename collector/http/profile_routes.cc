// The routes that read samples.
#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "collector/http/call.h"
#include "collector/http/profile_json.h"
#include "profile/headings.h"
#include "profile/levels.h"
#include "profile/merge.h"

namespace brazier {
namespace {

absl::StatusOr<int64_t> MaxNodes(const Call& call) {
  return call.Number("max_nodes", kDefaultTreeNodes, kMaxTreeNodes);
}
absl::StatusOr<int64_t> Limit(const Call& call) { return call.Number("limit", 100, 10'000); }

absl::StatusOr<Profile> Merged(Call& call, const Query& query,
                               const std::vector<std::string>& group_by) {
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  return MergedProfile(*reader, query, group_by, call.budget);
}

absl::StatusOr<CallTree> BuildTree(const Call& call, const std::vector<std::string>& group_by,
                                   const Profile& profile, const Profile* baseline,
                                   FunctionTable& functions) {
  ASSIGN_OR_RETURN(const int64_t max_nodes, MaxNodes(call));
  ASSIGN_OR_RETURN(const bool invert, call.Flag("invert"));
  ASSIGN_OR_RETURN(const std::vector<uint32_t> path, call.Path());
  RETURN_IF_ERROR(
      call.ReserveForView({&profile, baseline}, sizeof(uint32_t), max_nodes + path.size()));
  CallTreeBuilder builder(functions);
  for (const Profile* side : {&profile, baseline}) {
    if (side == nullptr) continue;
    builder.AddStacks(*side, group_by, invert, side == baseline);
  }
  return builder.Build(max_nodes, path);
}

// Of the stacks that show such a function, pruned or not.
int64_t MatchedWeight(const Profile& profile, FunctionTable& functions, const Pattern& match) {
  std::vector<uint32_t> is_other = functions.AddFrames(profile);
  std::vector<bool> matches(functions.size());
  for (uint32_t i = 0; i < functions.size(); ++i) matches[i] = functions[i].Matches(match);
  for (uint32_t& entry : is_other) entry = matches[entry] ? 0 : 1;
  return CostsOf(profile, profile.samples, is_other, 1).front().total.weight;
}

Answer Reply(Json& json, int64_t scale) {
  MultiplyWeights(json, scale);
  return JsonResponse(json);
}

}  // namespace

Answer GetTree(Call& call) {
  ASSIGN_OR_RETURN(const Query query, call.SampleQuery());
  ASSIGN_OR_RETURN(const std::vector<std::string> group_by, call.GroupLabels());
  ASSIGN_OR_RETURN(const std::optional<Pattern> match, call.Expression("match"));
  ASSIGN_OR_RETURN(const Profile profile, Merged(call, query, group_by));
  Json json = {{"summary", SummaryJson(profile, query)}};
  FunctionTable functions(query.filter.paths);
  ASSIGN_OR_RETURN(const CallTree tree, BuildTree(call, group_by, profile, nullptr, functions));
  json["tree"] = TreeJson(tree, functions, RootJson());
  if (match) json["matched_total"] = MatchedWeight(profile, functions, *match);
  return Reply(json, ScaleOf(profile));
}

Answer GetTimeline(Call& call) {
  ASSIGN_OR_RETURN(const Query query, call.SampleQuery());
  ASSIGN_OR_RETURN(const std::vector<std::string> group_by, call.GroupLabels());
  ASSIGN_OR_RETURN(const int64_t limit, Limit(call));
  Millis step = 0;
  if (const std::string& text = call.request.parameter("step"); !text.empty()) {
    const absl::StatusOr<absl::Duration> length =
        ParseDuration(absl::ascii_isdigit(text.back()) ? text + "s" : text);
    step = std::min(absl::ToInt64Milliseconds(length.value_or(absl::ZeroDuration())), 365 * kDay);
    if (step < 1) return BadParameter("step", "give seconds, or a duration such as 5m");
  }
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const Timeline timeline,
                   TimelineOf(*reader, query, group_by, step, limit, call.budget));

  Json json = {{"from", Seconds(timeline.range.from)},
               {"until", Seconds(timeline.range.until)},
               {"step", Seconds(timeline.step)},
               {"event", query.series.event},
               {"unit", timeline.unit},
               {"level", IsLevel(query.series.event)},
               {"series", Json::array()}};
  const double rate =
      static_cast<double>(timeline.scale) *
      RateOf(query.series.event, timeline.unit,
             Seconds(timeline.step) * Seconds(query.subsecond.until - query.subsecond.from));
  for (const Timeline::Line& line : timeline.lines) {
    RETURN_IF_ERROR(ReserveMemory());
    std::vector<double> values;
    for (const int64_t weight : line.weights)
      values.push_back(std::round(weight * rate * 1e6) / 1e6);
    Json& entry = json["series"].emplace_back(
        Json{{"labels", line.labels}, {"total", line.total}, {"values", values}});
    if (line.other) entry["other"] = true;
  }
  return Reply(json, timeline.scale);
}

Answer GetHeatMap(Call& call) {
  ASSIGN_OR_RETURN(const Query query, call.SampleQuery());
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const HeatMap map, HeatMapOf(*reader, query, call.budget));
  return JsonResponse({{"from", map.range.from / kSecond},
                       {"until", map.range.until / kSecond},
                       {"rows", kSecond / HeatMap::kRow},
                       {"max", std::ranges::max(map.counts)},
                       {"counts", map.counts}});
}

Answer GetFunctions(Call& call) {
  ASSIGN_OR_RETURN(const Query query, call.SampleQuery());
  ASSIGN_OR_RETURN(const std::vector<std::string> group_by, call.GroupLabels());
  ASSIGN_OR_RETURN(const std::optional<Pattern> match, call.Expression("match"));
  ASSIGN_OR_RETURN(const std::string sort, call.Choice("sort", {"self", "total"}));
  ASSIGN_OR_RETURN(const int64_t limit, Limit(call));
  ASSIGN_OR_RETURN(Profile profile, Merged(call, query, group_by));
  RETURN_IF_ERROR(call.ReserveForView({&profile}, 0, limit));

  FunctionTable functions(query.filter.paths);
  const std::vector<uint32_t> function_of_frame = functions.AddFrames(profile);
  const std::vector<Cost> costs =
      CostsOf(profile, profile.samples, function_of_frame, functions.size());
  std::vector<uint32_t> shown;
  for (uint32_t i = 0; i < functions.size(); ++i) {
    if (costs[i].total.weight > 0 && (!match || functions[i].Matches(*match))) shown.push_back(i);
  }
  const bool by_self = sort == "self";
  std::ranges::sort(shown, {}, [&](uint32_t i) {
    return std::tuple(by_self ? -costs[i].self.weight : 0, -costs[i].total.weight,
                      functions[i].name);
  });
  Json json = {{"summary", SummaryJson(profile, query)},
               {"count", shown.size()},
               {"functions", Json::array()}};
  shown.resize(std::min<size_t>(shown.size(), limit));
  std::vector<Json> groups;
  if (!group_by.empty()) {
    ASSIGN_OR_RETURN(groups, GroupsJson(profile, function_of_frame, functions.size(), shown));
  }
  for (size_t row = 0; row < shown.size(); ++row) {
    RETURN_IF_ERROR(ReserveMemory());
    const Cost& cost = costs[shown[row]];
    Json& entry = json["functions"].emplace_back(Json{{"frame", FrameJson(functions[shown[row]])},
                                                      {"self", cost.self.weight},
                                                      {"total", cost.total.weight}});
    if (!groups.empty()) entry["groups"] = std::move(groups[row]);
  }
  return Reply(json, ScaleOf(profile));
}

Answer GetSandwich(Call& call) {
  const std::string& name = call.request.parameter("function");
  if (name.empty()) return BadParameter("function", "give a function's exact name");
  ASSIGN_OR_RETURN(const Query query, call.SampleQuery());
  ASSIGN_OR_RETURN(const int64_t max_nodes, MaxNodes(call));
  const SourceLinks& links = call.options.source_links;
  ASSIGN_OR_RETURN(const Profile profile, Merged(call, query, links.labels()));
  RETURN_IF_ERROR(call.ReserveForView({&profile, &profile}, sizeof(uint32_t), max_nodes));

  FunctionTable functions(query.filter.paths);
  Function itself = {.name = name};
  std::vector<uint32_t> is_other = functions.AddFrames(profile);
  for (uint32_t& entry : is_other) {
    const bool is_it = functions[entry].name == name || functions[entry].plain_name == name;
    if (is_it) itself = functions[entry];
    entry = is_it ? 0 : 1;
  }
  const Cost cost = CostsOf(profile, profile.samples, is_other, 1).front();
  const std::vector<HotLine> lines = HotLines(profile, is_other);
  const auto url_of = [&](const HotLine& line) {
    return links.UrlOf(line, query.filter.rules.RoleOf(line.code).part == CodeRole::kOwn,
                       profile.series(line.series).labels);
  };
  Json json = {{"summary", SummaryJson(profile, query)},
               {"self", cost.self.weight},
               {"total", cost.total.weight},
               {"lines", LinesJson(lines, url_of)}};
  if (!call.options.source_dir.empty() && !lines.empty())
    json["source"] = SourceJson(call.options.source_dir, lines);
  using enum CallTreeBuilder::Direction;
  for (const auto direction : {kCallers, kCallees}) {
    CallTreeBuilder builder(functions);
    builder.AddAround(profile, name, direction);
    json[direction == kCallers ? "callers" : "callees"] =
        TreeJson(builder.Build(max_nodes), functions, FrameJson(itself));
  }
  return Reply(json, ScaleOf(profile));
}

Answer GetDiff(Call& call) {
  ASSIGN_OR_RETURN(const Query query, call.SampleQuery());
  ASSIGN_OR_RETURN(const Query base, call.SampleQuery(&query));
  ASSIGN_OR_RETURN(std::vector<std::string> group_by, call.GroupLabels());
  ASSIGN_OR_RETURN(const std::string of, call.Choice("of", {"functions", "groups"}));
  if (of == "groups" && group_by.size() != 1)
    return BadParameter("group_by", "give one label, whose values are to be compared");
  ASSIGN_OR_RETURN(const std::string sort, call.Choice("sort", {"share", "rate", "weight"}));
  ASSIGN_OR_RETURN(const int64_t limit, Limit(call));
  ASSIGN_OR_RETURN(auto sides, call.BothSides(base, query, group_by));
  Profile &before = sides.first, &after = sides.second;
  RETURN_IF_ERROR(call.ReserveForView({&before, &after}, 0, limit));

  Json json = {{"base", SummaryJson(before, base)},
               {"summary", SummaryJson(after, query)},
               {"changes", Json::array()}};
  if (sort != "share" && !before.samples.empty() && !after.samples.empty() &&
      json["base"]["unit"] != json["summary"]["unit"]) {
    return BadParameter("sort", "the sides have different units, so only their shares compare");
  }
  const std::vector<std::string> compared =
      of == "groups" ? std::exchange(group_by, {}) : std::vector<std::string>();
  if (!compared.empty()) {
    // Each group takes the place of its functions, and so gets the same test.
    for (Profile* side : {&before, &after}) {
      for (Sample& sample : side->samples) sample.stack = {};
      AddHeadings(*side, compared);
      Profile groups_alone;
      Merge(*side, groups_alone);
      *side = std::move(groups_alone);
    }
  }
  const ChangeOf measure = sort == "share"                                   ? ChangeOf::kShare
                           : sort == "weight" || IsLevel(query.series.event) ? ChangeOf::kWeight
                                                                             : ChangeOf::kRate;
  FunctionTable functions(query.filter.paths);
  functions.FollowMove(before, after);
  const Comparison comparison(before, after, measure, functions);
  RankedChanges ranked = comparison.Rank();
  if (query.filter.frames != Frames::kAll && of != "groups")
    comparison.PutCauseFirst(ranked.changes, functions, query.filter.rules);
  json["within_noise"] = ranked.within_noise;
  const double band = Seconds(query.subsecond.until - query.subsecond.from);
  json["resolution"] =
      comparison.Resolution() *
      (measure == ChangeOf::kRate ? RateOf(query.series.event, json["summary"]["unit"], band) : 1) *
      static_cast<double>(measure == ChangeOf::kShare ? 1 : ScaleOf(after));
  ASSIGN_OR_RETURN(const CallTree tree, BuildTree(call, group_by, after, &before, functions));
  FunctionTable headings;
  for (uint32_t i = 0; i < functions.size() && !compared.empty(); ++i)
    headings.Add({.name = functions[i].name, .label = compared[0]});
  const FunctionTable& shown = compared.empty() ? functions : headings;
  for (const FunctionChange& change : absl::MakeSpan(ranked.changes).subspan(0, limit)) {
    json["changes"].push_back({{"frame", FrameJson(shown[change.function])},
                               {"before", CostJson(change.before, json["base"])},
                               {"after", CostJson(change.after, json["summary"])},
                               {"part", change.in_self ? "self" : "total"},
                               {"z", change.z}});
    if (change.cause) json["changes"].back()["cause"] = true;
  }
  json["tree"] = TreeJson(tree, shown, RootJson(), &comparison);
  return Reply(json, ScaleOf(after));
}

}  // namespace brazier

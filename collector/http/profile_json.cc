#include "collector/http/profile_json.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "profile/changes.h"
#include "profile/levels.h"
#include "profile/quality.h"
#include "profile/views/source.h"

namespace brazier {
namespace {

constexpr size_t kGroupsOfFunction = 10;
constexpr size_t kLinesOfFunction = 100;

}  // namespace

Json FrameJson(const Function& function) {
  Json frame = {
      {"id", absl::StrFormat("%08x", function.Fingerprint())},
      {"name", std::string(function.name)},
      {"kind", std::string(function.label.empty() ? NamesOf(function.kind).id : "group")}};
  const CodeName code = {function.kind, function.name, function.file, function.module};
  if (function.label.empty() && RoleOf(code).part == CodeRole::kOwn) frame["own"] = true;
  if (function.inlined) frame["inlined"] = true;
  if (function.line != 0) frame["line"] = function.line;
  for (const auto& [key, text] :
       {std::pair("file", function.file), {"module", function.module}, {"label", function.label}}) {
    if (!text.empty()) frame[key] = std::string(text);
  }
  return frame;
}

Json SummaryJson(const Profile& profile, const Query& query) {
  const Quality quality = QualityOf(profile);
  return {{"from", Seconds(query.series.range.from)},
          {"until", Seconds(query.series.range.until)},
          {"seconds", Seconds(SelectedTime(query.series.range, query.subsecond))},
          {"event", query.series.event},
          {"unit", UnitOf(profile, query.series.event)},
          {"level", IsLevel(query.series.event)},
          {"tally", IsTally(profile)},
          {"total", quality.weight},
          {"samples", quality.samples},
          {"whole", quality.whole},
          {"incomplete", quality.incomplete}};
}

Json RootJson() { return {{"id", "00000000"}, {"name", "all"}, {"kind", "root"}}; }

Json TreeJson(const CallTree& tree, const FunctionTable& functions, const Json& root,
              const Comparison* comparison) {
  Json frames = Json::array({root});
  std::vector<int64_t> listed(functions.size()), frame, depth, self[2], total[2];
  for (const CallTree::Node& node : tree.nodes) {
    if (node.depth > 0 && listed[node.function] == 0) {
      listed[node.function] = frames.size();
      frames.push_back(FrameJson(functions[node.function]));
    }
    frame.push_back(node.depth > 0 ? listed[node.function] : 0);
    depth.push_back(node.depth);
    for (const int side : {0, 1}) {
      self[side].push_back(node.self[side]);
      total[side].push_back(node.total[side]);
    }
  }
  Json json = {{"frame", frame},
               {"depth", depth},
               {"self", self[0]},
               {"total", total[0]},
               {"pruned", tree.pruned}};
  json["frames"] = std::move(frames);
  if (comparison == nullptr) return json;
  json["base_self"] = self[1];
  json["base_total"] = total[1];
  Json& changed = json["changed"] = Json::array();
  for (const CallTree::Node& node : tree.nodes) {
    const uint32_t function = node.depth > 0 ? node.function : UINT32_MAX;
    changed.push_back(comparison->StandsOut(function, node.total[1], node.total[0]) ? 1 : 0);
  }
  return json;
}

absl::StatusOr<std::vector<Json>> GroupsJson(Profile& profile,
                                             const std::vector<uint32_t>& function_of_frame,
                                             size_t function_count,
                                             const std::vector<uint32_t>& shown) {
  std::vector<uint32_t> row_of_function(function_count, UINT32_MAX), row_of_frame;
  for (uint32_t row = 0; row < shown.size(); ++row) row_of_function[shown[row]] = row;
  for (const uint32_t function : function_of_frame)
    row_of_frame.push_back(row_of_function[function]);
  std::map<Labels, std::vector<Sample>> groups;
  std::vector<std::vector<Sample>*> group_of_series(profile.series_count());
  for (const Sample& sample : profile.samples) {
    auto*& group = group_of_series[Index(sample.series)];
    if (group == nullptr) group = &groups[profile.series(sample.series).labels];
    group->push_back(sample);
  }

  // Heaviest first: total, self, labels.
  std::vector<std::vector<std::tuple<int64_t, int64_t, const Labels*>>> best(shown.size());
  for (const auto& [labels, samples] : groups) {
    const std::vector<Cost> costs = CostsOf(profile, samples, row_of_frame, shown.size());
    for (size_t row = 0; row < shown.size(); ++row) {
      const std::tuple entry(costs[row].total.weight, costs[row].self.weight, &labels);
      if (costs[row].total.weight == 0) continue;
      best[row].insert(std::ranges::upper_bound(best[row], entry, std::greater()), entry);
      if (best[row].size() > kGroupsOfFunction) best[row].pop_back();
    }
  }
  std::vector<Json> rows(shown.size(), Json::array());
  for (size_t row = 0; row < shown.size(); ++row) {
    RETURN_IF_ERROR(ReserveMemory());
    for (const auto& [total, self, labels] : best[row]) {
      rows[row].push_back({{"labels", *labels}, {"self", self}, {"total", total}});
    }
  }
  return rows;
}

Json LinesJson(absl::Span<const HotLine> lines,
               const std::function<std::string(const HotLine&)>& url_of) {
  Json json = Json::array();
  for (const HotLine& line : lines.subspan(0, kLinesOfFunction)) {
    Json& entry = json.emplace_back(Json{{"file", std::string(line.code.file)},
                                         {"line", line.line},
                                         {"self", line.cost.self.weight},
                                         {"total", line.cost.total.weight}});
    if (const std::string url = url_of(line); !url.empty()) entry["url"] = url;
  }
  return json;
}

Json SourceJson(const std::string& folder, absl::Span<const HotLine> lines) {
  const absl::StatusOr<Excerpt> source =
      ExcerptFromFolder(folder, LinesOfFirstFile(lines.subspan(0, kLinesOfFunction)));
  if (!source.ok()) return {{"error", std::string(source.status().message())}};
  Json json = {{"path", source->path}, {"doubtful", source->doubtful}, {"rows", Json::array()}};
  for (const Excerpt::Row& row : source->rows)
    json["rows"].push_back({{"line", row.line}, {"text", row.text}});
  return json;
}

double RateOf(const std::string& event, const std::string& unit, double seconds) {
  if (IsLevel(event)) return 1;
  return (unit == "nanoseconds" ? 1e-9 : 1) / seconds;
}

Json CostJson(const Cost& cost, const Json& summary) {
  const double whole = std::max(summary["total"].get<double>(), 1.0);
  const double rate = RateOf(summary["event"], summary["unit"], summary["seconds"]);
  return {{"self", cost.self.weight},
          {"total", cost.total.weight},
          {"self_share", cost.self.weight / whole},
          {"total_share", cost.total.weight / whole},
          {"self_rate", cost.self.weight * rate},
          {"total_rate", cost.total.weight * rate}};
}

}  // namespace brazier

// The methods of Pyroscope's QuerierService that read samples.
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "collector/http/pyroscope/connect.h"
#include "collector/http/pyroscope/drilldown_routes.h"
#include "collector/http/pyroscope/profile_types.h"
#include "collector/http/view_memory.h"
#include "collector/query/wide_sums.h"
#include "profile/call_tree.h"
#include "profile/formats/pprof.h"
#include "profile/label_names.h"
#include "profile/levels.h"
#include "profile/trace_ids.h"
#include "proto/pyroscope.pb.h"

namespace brazier {
namespace {

constexpr int64_t kMaxSeriesLines = 10'000;
constexpr int kMaxIds = 1000;

// What the three kinds of request have in common.
struct Selected {
  ProfileType type;
  Query query;
};

// An empty list leaves the selector as it is.
absl::Status SelectIds(const char* name, const google::protobuf::RepeatedPtrField<std::string>& ids,
                       Selector& selector) {
  const bool traces = name == absl::string_view(kTraceId);
  const char* const field = traces ? "traceIdSelector" : "spanSelector";
  if (ids.size() > kMaxIds) return BadParameter(field, "give at most 1,000 ids");
  std::vector<std::string> values;
  for (const std::string& text : ids) {
    const std::optional<TraceIds> id = traces ? ParseTraceId(text) : ParseSpanId(text);
    if (!id || id->empty())
      return BadParameter(field, absl::StrCat("give ids of ", traces ? 32 : 16, " hex digits"));
    values.push_back(traces ? id->TraceText() : id->SpanText());
  }
  return values.empty() ? absl::OkStatus() : selector.Restrict(name, values);
}

template <typename Request>
absl::StatusOr<Selected> Select(Call& call, const Request& request) {
  if constexpr (requires { request.profile_id_selector(); }) {
    if (!request.profile_id_selector().empty())
      return absl::UnimplementedError("Brazier keeps no ids of profiles");
  }
  if (request.start() <= 0 || request.end() < request.start() || request.end() >= kEndOfTime)
    return BadParameter("start", "give start and end in Unix milliseconds, in that order");

  Selected selected;
  ASSIGN_OR_RETURN(selected.type, ProfileType::Parse(request.profile_typeid()));
  if (const pyroscope::StackSelector& stacks = request.stack_trace_selector();
      !stacks.has_go_pgo()) {
    for (const auto& function : stacks.call_site())
      selected.query.call_site.push_back(function.name());
  }
  SeriesFilter& series = selected.query.series;
  series.event = selected.type.Event();
  series.range = {request.start(), request.end() + 1};
  ASSIGN_OR_RETURN(series.selector, ParseSelector("labelSelector", request.label_selector()));
  const Labels of_type = selected.type.AsLabels();
  if (!series.selector.Take(of_type).Matches(of_type))
    return BadParameter("labelSelector", "it names another type than profileTypeID");
  RETURN_IF_ERROR(call.Narrow(series.selector, ""));
  if constexpr (requires { request.trace_id_selector(); })
    RETURN_IF_ERROR(SelectIds(kTraceId, request.trace_id_selector(), series.selector));
  if constexpr (requires { request.span_selector(); })
    RETURN_IF_ERROR(SelectIds(kSpanId, request.span_selector(), series.selector));
  return selected;
}

// The caller labels its axis by the id, whatever we send.
absl::Status CheckUnit(const Selected& selected, const std::string& unit) {
  const ProfileType stored = ProfileType::Of(selected.query.series.event, unit);
  if (stored.unit == selected.type.unit) return absl::OkStatus();
  return BadParameter("profileTypeID", "that is stored as " + stored.Id());
}

absl::Status CheckUnit(const Selected& selected, const Profile& profile) {
  return profile.samples.empty() ? absl::OkStatus() : CheckUnit(selected, UnitOf(profile, ""));
}

absl::StatusOr<Profile> ProfileFor(Call& call, const Selected& selected) {
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(Profile profile, MergedProfile(*reader, selected.query, {}, call.budget));
  RETURN_IF_ERROR(CheckUnit(selected, profile));
  return profile;
}

// Pyroscope's has one value a sample, and no count beside it.
absl::Status PutPprof(const Call& call, const Profile& profile, const ProfileType& type,
                      pyroscope::Pprof& pprof) {
  // It is written, and then parsed into a message for each frame and sample.
  RETURN_IF_ERROR(call.ReserveForView({&profile}, 1, 0));
  RETURN_IF_ERROR(ReserveMemory(2 * TableBytes(profile, 12) + 4 * TextBytes(profile)));
  if (!pprof.ParseFromString(WritePlainPprof(profile)))
    return absl::InternalError("the merged profile is too large for one message");
  for (pyroscope::Pprof::Sample& sample : *pprof.mutable_sample())
    sample.mutable_value()->erase(sample.value().begin(), sample.value().end() - 1);
  const auto name = [&](pyroscope::Pprof::Type& entry, const std::string& what, const auto& unit) {
    entry.set_type(pprof.string_table_size());
    entry.set_unit(pprof.string_table_size() + 1);
    pprof.add_string_table(what);
    pprof.add_string_table(unit);
  };
  pprof.clear_sample_type();
  pprof.clear_default_sample_type();
  name(*pprof.add_sample_type(), type.sample_type, ScaledUnit(type.unit, ScaleOf(profile)));
  name(*pprof.mutable_period_type(), type.period_type,
       ScaledUnit(type.period_unit, ScaleOf(profile)));
  return absl::OkStatus();
}

// Lays a tree out in levels. What was pruned becomes a box "other", since Grafana expects a box's
// children and self to add up to its total.
class LevelWriter {
 public:
  // `sides` are indices into CallTree::Weights, in the order in which a box lists them.
  LevelWriter(std::vector<int> sides, pyroscope::FlameGraph& graph)
      : sides_(std::move(sides)), graph_(graph) {}

  void Write(const CallTree& tree, const FunctionTable& functions, absl::string_view root) {
    std::vector<CallTree::Weights> pruned(tree.nodes.size());
    std::vector<size_t> path;
    for (size_t i = 0; i < tree.nodes.size(); ++i) {
      const CallTree::Node& node = tree.nodes[i];
      path.resize(node.depth);
      for (const int side : sides_) {
        pruned[i][side] = node.total[side] - node.self[side];
        if (node.depth > 0) pruned[path.back()][side] -= node.total[side];
      }
      path.push_back(i);
    }
    for (size_t i = 0; i < tree.nodes.size(); ++i) {
      const CallTree::Node& node = tree.nodes[i];
      Add(node, node.depth == 0 ? root : functions[node.function].name);
      if (pruned[i] != CallTree::Weights{}) Add({0, node.depth + 1, pruned[i], pruned[i]}, "other");
    }
  }

 private:
  struct Row {
    CallTree::Weights next = {};  // where its next box starts
    CallTree::Weights end = {};   // of its last box
  };

  void Add(const CallTree::Node& node, absl::string_view name) {
    if (static_cast<int>(node.depth) == graph_.levels_size()) graph_.add_levels();
    if (rows_.size() < node.depth + 2) rows_.resize(node.depth + 2);
    pyroscope::FlameGraph::Level& level = *graph_.mutable_levels(node.depth);
    Row& row = rows_[node.depth];
    for (const int side : sides_) {
      for (const int64_t value :
           {row.next[side] - row.end[side], node.total[side], node.self[side]})
        level.add_values(value);
      rows_[node.depth + 1].next[side] = row.next[side] + node.self[side];
      row.end[side] = row.next[side] += node.total[side];
      graph_.set_max_self(std::max(graph_.max_self(), node.self[side]));
    }
    const auto [entry, added] = names_.try_emplace(name, names_.size());
    if (added) graph_.add_names(ValidUtf8(name));
    level.add_values(entry->second);
  }

  const std::vector<int> sides_;
  pyroscope::FlameGraph& graph_;
  std::vector<Row> rows_;
  absl::flat_hash_map<absl::string_view, int64_t> names_;
};

absl::Status PutFlameGraph(const Call& call, const Profile& profile, const Profile* baseline,
                           int64_t max_nodes, pyroscope::FlameGraph& graph) {
  if (max_nodes == 0) max_nodes = kDefaultTreeNodes;
  if (max_nodes < 0 || max_nodes > kMaxTreeNodes) max_nodes = kMaxTreeNodes;
  RETURN_IF_ERROR(call.ReserveForView({&profile, baseline}, sizeof(uint32_t), max_nodes));
  // The message has no unit, and its numbers have 64 bits.
  const int64_t scale = ScaleOf(profile);
  const std::string root =
      scale == 1 ? "total" : absl::StrCat("total (values divided by ", scale, ")");
  FunctionTable functions;
  CallTreeBuilder builder(functions);
  builder.AddStacks(profile, {}, false, false);
  if (baseline != nullptr) builder.AddStacks(*baseline, {}, false, true);
  const CallTree tree = builder.Build(max_nodes);
  LevelWriter(baseline != nullptr ? std::vector{1, 0} : std::vector{0}, graph)
      .Write(tree, functions, root);
  const CallTree::Weights& total = tree.nodes.front().total;
  graph.set_total(SaturatingAdd(total[0], total[1]));
  if (baseline == nullptr) return absl::OkStatus();
  graph.set_leftticks(total[1]);
  graph.set_rightticks(total[0]);
  return absl::OkStatus();
}

Answer MergeStacktraces(Call& call, const pyroscope::StacktracesRequest& request) {
  const bool as_pprof = request.format() == request.PROFILE_FORMAT_PPROF;
  if (!as_pprof && request.format() > request.PROFILE_FORMAT_FLAMEGRAPH)
    return absl::UnimplementedError("that format is not supported; ask for a flame graph or pprof");
  ASSIGN_OR_RETURN(const Selected selected, Select(call, request));
  ASSIGN_OR_RETURN(const Profile profile, ProfileFor(call, selected));
  pyroscope::StacktracesResponse response;
  if (as_pprof) {
    RETURN_IF_ERROR(
        PutPprof(call, profile, selected.type, *response.mutable_pprof()->mutable_profile()));
  } else {
    RETURN_IF_ERROR(
        PutFlameGraph(call, profile, nullptr, request.max_nodes(), *response.mutable_flamegraph()));
  }
  return ConnectAnswer(call, response);
}

}  // namespace

Answer QuerierSelectSeries(Call& call) {
  pyroscope::SelectSeriesRequest request;
  RETURN_IF_ERROR(ReadConnect(call, request));
  ASSIGN_OR_RETURN(const Selected selected, Select(call, request));
  if (request.aggregation() != request.TIME_SERIES_AGGREGATION_TYPE_SUM &&
      !IsLevel(selected.query.series.event)) {
    return absl::UnimplementedError("only snapshots, such as inuse_space, can be averaged");
  }
  if (!(request.step() >= 0.001 && request.step() <= 365.0 * kDay / kSecond))
    return BadParameter("step", "give seconds, from a millisecond to a year");
  std::vector<std::string> group_by;
  for (const std::string& name : request.group_by()) group_by.push_back(LabelNameOf(name));
  const bool limited = request.limit() > 0 && request.limit() <= kMaxSeriesLines;
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(
      const Timeline timeline,
      TimelineOf(*reader, selected.query, group_by, std::llround(request.step() * kSecond),
                 limited ? request.limit() : kMaxSeriesLines, call.budget));

  pyroscope::SelectSeriesResponse response;
  for (const Timeline::Line& line : timeline.lines) {
    RETURN_IF_ERROR(CheckUnit(selected, timeline.unit));
    if (line.other && limited) break;
    if (line.other) return BadParameter("limit", "there are over 10,000 series; give a lower one");
    RETURN_IF_ERROR(ReserveMemory());
    auto& series = *response.add_series();
    PutLabels(line.labels, series);
    Millis time = timeline.range.from;
    for (const int64_t weight : line.weights) {
      time += timeline.step;
      if (weight == 0) continue;
      auto& point = *series.add_points();
      point.set_timestamp(time);
      point.set_value(static_cast<double>(weight) * static_cast<double>(timeline.scale));
    }
  }
  return ConnectAnswer(call, response);
}

Answer QuerierStacktraces(Call& call) {
  pyroscope::StacktracesRequest request;
  RETURN_IF_ERROR(ReadConnect(call, request));
  return MergeStacktraces(call, request);
}

Answer QuerierSpanProfile(Call& call) {
  pyroscope::SpanProfileRequest asked;
  RETURN_IF_ERROR(ReadConnect(call, asked));
  if (asked.span_selector().empty()) return BadParameter("spanSelector", "give a span's id");
  pyroscope::StacktracesRequest request;
  request.set_profile_typeid(asked.profile_typeid());
  request.set_label_selector(asked.label_selector());
  *request.mutable_span_selector() = asked.span_selector();
  request.set_start(asked.start());
  request.set_end(asked.end());
  request.set_max_nodes(asked.max_nodes());
  request.set_format(asked.format());
  return MergeStacktraces(call, request);
}

Answer QuerierProfile(Call& call) {
  pyroscope::ProfileRequest request;
  RETURN_IF_ERROR(ReadConnect(call, request));
  ASSIGN_OR_RETURN(const Selected selected, Select(call, request));
  ASSIGN_OR_RETURN(const Profile profile, ProfileFor(call, selected));
  pyroscope::Pprof response;
  RETURN_IF_ERROR(PutPprof(call, profile, selected.type, response));
  return ConnectAnswer(call, response);
}

absl::Status PutDiff(Call& call, const pyroscope::DiffRequest& request,
                     pyroscope::FlameGraph& graph) {
  ASSIGN_OR_RETURN(const Selected left, Select(call, request.left()));
  ASSIGN_OR_RETURN(const Selected right, Select(call, request.right()));
  if (left.type.unit != right.type.unit)
    return BadParameter("profileTypeID", "the two sides must have the same unit");
  ASSIGN_OR_RETURN(const auto sides, call.BothSides(left.query, right.query, {}));
  const auto& [before, after] = sides;
  RETURN_IF_ERROR(CheckUnit(left, before));
  RETURN_IF_ERROR(CheckUnit(right, after));
  return PutFlameGraph(call, after, &before,
                       std::max(request.left().max_nodes(), request.right().max_nodes()), graph);
}

Answer QuerierDiff(Call& call) {
  pyroscope::DiffRequest request;
  RETURN_IF_ERROR(ReadConnect(call, request));
  pyroscope::StacktracesResponse response;
  RETURN_IF_ERROR(PutDiff(call, request, *response.mutable_flamegraph()));
  return ConnectAnswer(call, response);
}

}  // namespace brazier

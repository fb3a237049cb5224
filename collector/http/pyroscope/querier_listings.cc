// The methods of Pyroscope's QuerierService that say what is stored.
#include <set>

#include "collector/http/pyroscope/connect.h"
#include "collector/http/pyroscope/profile_types.h"
#include "collector/query/attribute_step.h"
#include "profile/label_names.h"
#include "proto/pyroscope.pb.h"

namespace brazier {
namespace {

using Matchers = google::protobuf::RepeatedPtrField<std::string>;

constexpr int kMaxSelectors = 32;

// Calls `visit` with each type of profile that a selector matches, and the filter for its series.
using TypeVisitor = std::function<absl::Status(const ProfileType&, const SeriesFilter&)>;
absl::Status ForEachType(Call& call, Matchers matchers, Millis start, Millis end,
                         const TypeVisitor& visit) {
  if (matchers.size() > kMaxSelectors) return BadParameter("matchers", "give at most 32");
  if (matchers.empty()) matchers.Add();
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  for (const std::string& text : matchers) {
    SeriesFilter filter = {.range = {std::clamp<Millis>(start, 0, kEndOfTime),
                                     end > 0 && end < kEndOfTime ? end + 1 : kEndOfTime}};
    ASSIGN_OR_RETURN(filter.selector, ParseSelector("matchers", text));
    const Selector of_type = filter.selector.Take(ProfileType().AsLabels());
    RETURN_IF_ERROR(call.Narrow(filter.selector, ""));
    RETURN_IF_ERROR(TakeAttributes(*reader, filter).status());
    ASSIGN_OR_RETURN(const SeriesGroups found, reader->FindSeries(filter, {}));
    std::set<std::pair<std::string, std::string>> events;
    for (const Series& group : found.groups) events.emplace(group.event, group.unit);
    for (const auto& [event, unit] : events) {
      const ProfileType type = ProfileType::Of(event, unit);
      filter.event = event;
      if (of_type.Matches(type.AsLabels())) RETURN_IF_ERROR(visit(type, filter));
    }
  }
  return absl::OkStatus();
}

Answer NamesAnswer(const Call& call, std::set<std::string> names) {
  names.erase("");
  RETURN_IF_ERROR(ReserveMemory());
  pyroscope::NamesResponse response;
  response.mutable_names()->Add(names.begin(), names.end());
  return ConnectAnswer(call, response);
}

}  // namespace

Answer QuerierProfileTypes(Call& call) {
  pyroscope::ProfileTypesRequest request;
  RETURN_IF_ERROR(ReadConnect(call, request));
  pyroscope::ProfileTypesResponse response;
  const auto add = [&](const ProfileType& type, const SeriesFilter&) {
    auto& entry = *response.add_profile_types();
    entry.set_id(type.Id());
    entry.set_name(type.name);
    entry.set_sample_type(type.sample_type);
    entry.set_sample_unit(type.unit);
    entry.set_period_type(type.period_type);
    entry.set_period_unit(type.period_unit);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachType(call, {}, request.start(), request.end(), add));
  return ConnectAnswer(call, response);
}

Answer QuerierLabelNames(Call& call) {
  pyroscope::LabelNamesRequest request;
  RETURN_IF_ERROR(ReadConnect(call, request));
  std::set<std::string> names;
  const auto add = [&](const ProfileType& type, const SeriesFilter& filter) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<std::string> stored, LabelNames(*call.reader, filter));
    names.insert(stored.begin(), stored.end());
    for (const auto& [name, value] : type.AsLabels()) names.insert(name);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachType(call, request.matchers(), request.start(), request.end(), add));
  return NamesAnswer(call, std::move(names));
}

Answer QuerierLabelValues(Call& call) {
  pyroscope::LabelValuesRequest request;
  RETURN_IF_ERROR(ReadConnect(call, request));
  if (request.name().empty()) return BadParameter("name", "give a label's name");
  const std::string name = LabelNameOf(request.name());
  std::set<std::string> values;
  const auto add = [&](const ProfileType& type, const SeriesFilter& filter) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<std::string> stored,
                     LabelValues(*call.reader, filter, name));
    values.insert(stored.begin(), stored.end());
    values.insert(LabelValue(type.AsLabels(), name));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachType(call, request.matchers(), request.start(), request.end(), add));
  return NamesAnswer(call, std::move(values));
}

Answer QuerierSeries(Call& call) {
  pyroscope::SeriesRequest request;
  RETURN_IF_ERROR(ReadConnect(call, request));
  std::vector<std::string> names;
  for (const std::string& name : request.label_names()) names.push_back(LabelNameOf(name));
  std::set<Labels> sets;
  size_t bytes = 0;
  const auto add = [&](const ProfileType& type, const SeriesFilter& filter) -> absl::Status {
    constexpr size_t kBytesPerLabel = 256;  // here, and then in the answer
    Labels of_type = type.AsLabels();
    if (!names.empty())
      std::erase_if(of_type, [&](auto& label) { return !std::ranges::count(names, label.first); });
    ASSIGN_OR_RETURN(SeriesGroups found, call.reader->FindSeries(filter, {names, names.empty()}));
    for (Series& group : found.groups) {
      group.labels.insert(of_type.begin(), of_type.end());
      RETURN_IF_ERROR(call.budget.Check(bytes += group.labels.size() * kBytesPerLabel));
      sets.insert(std::move(group.labels));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachType(call, request.matchers(), request.start(), request.end(), add));
  RETURN_IF_ERROR(ReserveMemory());
  pyroscope::SeriesResponse response;
  for (const Labels& labels : sets) PutLabels(labels, *response.add_labels_set());
  return ConnectAnswer(call, response);
}

Answer QuerierStats(Call& call) {
  pyroscope::Empty request;
  RETURN_IF_ERROR(ReadConnect(call, request));
  SeriesFilter filter;
  RETURN_IF_ERROR(call.Narrow(filter.selector, ""));
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const SeriesGroups found, reader->FindSeries(filter, {}));
  pyroscope::StatsResponse response;
  response.set_data_ingested(!found.groups.empty());
  response.set_oldest_profile_time(found.range.from);
  response.set_newest_profile_time(std::min(found.range.until, call.now));
  return ConnectAnswer(call, response);
}

}  // namespace brazier

#include "collector/http/call.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "collector/http/view_memory.h"
#include "collector/query/attribute_step.h"
#include "collector/query/times.h"

namespace brazier {
namespace {

constexpr Millis kDefaultLength = 15 * kMinute;
constexpr size_t kMaxGroupLabels = 8;
constexpr size_t kMaxThreadIds = 256;

absl::StatusOr<TimeRange> Subsecond(const std::string& text) {
  TimeRange range = {0, kSecond};
  const std::pair<std::string, std::string> ends = absl::StrSplit(text, absl::MaxSplits('-', 1));
  if (text.empty() ||
      (absl::SimpleAtoi(ends.first, &range.from) && absl::SimpleAtoi(ends.second, &range.until) &&
       !range.empty() && range.until <= kSecond)) {
    return range;
  }
  return BadParameter("subsecond", "give milliseconds within a second, such as 200-400");
}

absl::StatusOr<std::vector<int32_t>> ThreadIds(const std::string& text) {
  std::vector<int32_t> tids;
  for (const absl::string_view word : absl::StrSplit(text, ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, &tids.emplace_back()) || tids.size() > kMaxThreadIds)
      return BadParameter("tids",
                          absl::StrCat("give up to ", kMaxThreadIds, " thread ids, with commas"));
  }
  std::ranges::sort(tids);
  return tids;
}

}  // namespace

absl::Status BadParameter(const std::string& name, absl::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(name, ": ", why));
}

absl::StatusOr<Reader*> Call::Read() {
  if (reader == nullptr) {
    budget.on_damage = [this](Millis from, Millis until) {
      damaged = Hull(damaged, {from, until});
    };
    ASSIGN_OR_RETURN(reader, backend.store.Read(budget));
  }
  return reader.get();
}

absl::StatusOr<Selector> ParseSelector(const std::string& name, absl::string_view text) {
  absl::StatusOr<Selector> selector = Selector::Parse(text);
  if (!selector.ok()) return BadParameter(name, selector.status().message());
  return selector;
}

absl::Status Call::Narrow(Selector& selector, const std::string& capture_id) {
  ASSIGN_OR_RETURN(const bool sees_all, user.Has(Right::kRead, ""));
  if (sees_all) return absl::OkStatus();
  if (const std::string named = selector.FixedValue("namespace"); !named.empty())
    return user.Require(Right::kRead, named);
  ASSIGN_OR_RETURN(Reader * source, Read());
  ASSIGN_OR_RETURN(
      const std::vector<std::string> candidates,
      LabelValues(*source, {.selector = selector, .capture_id = capture_id}, "namespace"));
  std::vector<std::string> allowed;
  for (const std::string& candidate : candidates) {
    RETURN_IF_ERROR(budget.Check());
    ASSIGN_OR_RETURN(const bool sees, user.Has(Right::kRead, candidate));
    if (sees) allowed.push_back(candidate);
  }
  return selector.Restrict("namespace", allowed);
}

absl::StatusOr<Selector> Call::VisibleSelector(const std::string& name,
                                               const std::string& capture_id) {
  ASSIGN_OR_RETURN(Selector selector, ParseSelector(name, request.parameter(name)));
  RETURN_IF_ERROR(Narrow(selector, capture_id));
  return selector;
}

absl::Status Call::ReserveForView(std::initializer_list<const Profile*> profiles,
                                  size_t bytes_per_step, size_t rows) const {
  size_t bytes = 0;
  for (const Profile* profile : profiles) {
    if (profile == nullptr) continue;
    const size_t steps = bytes_per_step == 0 ? 0 : SpeltOutFrames(*profile);
    RETURN_IF_ERROR(budget.Check(profile->bytes() + steps * sizeof(FrameId)));
    bytes += TableBytes(*profile, bytes_per_step) + RowBytes(*profile, rows);
  }
  return ReserveMemory(bytes);
}

absl::StatusOr<SeriesFilter> Call::ListingFilter() {
  SeriesFilter filter = {.event = request.parameter("event"),
                         .capture_id = request.parameter("capture")};
  ASSIGN_OR_RETURN(filter.selector, VisibleSelector("query", filter.capture_id));
  ASSIGN_OR_RETURN(filter.range.from, Time("from", 0));
  ASSIGN_OR_RETURN(filter.range.until, Time("until", kEndOfTime));
  ASSIGN_OR_RETURN(Reader * store, Read());
  RETURN_IF_ERROR(TakeAttributes(*store, filter).status());
  return filter;
}

absl::StatusOr<Query> Call::SampleQuery(const Query* after) {
  const std::string prefix = after != nullptr ? "base_" : "";
  const bool own_selector = request.parameters.contains(prefix + "query");
  Query query;
  SeriesFilter& series = query.series;
  series.capture_id = request.parameter(prefix + "capture");
  series.event = request.parameter(prefix + "event");
  if (after != nullptr && series.event.empty()) series.event = after->series.event;
  ASSIGN_OR_RETURN(series.selector,
                   VisibleSelector(own_selector ? prefix + "query" : "query", series.capture_id));

  TimeRange usual = {now - kDefaultLength, now};
  if (!series.capture_id.empty()) {
    ASSIGN_OR_RETURN(const CombinedCapture capture, FindCapture(series.capture_id));
    usual = capture.range;
    query.earliest = capture.range.from;
    if (series.event.empty()) series.event = capture.event;
  } else if (after != nullptr) {
    usual = after->series.range;
    if (!own_selector) usual = {std::max<Millis>(0, 2 * usual.from - usual.until), usual.from};
  }
  if (series.event.empty()) series.event = "cpu";
  ASSIGN_OR_RETURN(series.range.until, Time(prefix + "until", usual.until));
  const Millis same_length = std::max<Millis>(0, series.range.until - (usual.until - usual.from));
  ASSIGN_OR_RETURN(series.range.from,
                   Time(prefix + "from", series.capture_id.empty() ? same_length : usual.from));
  if (series.range.empty())
    return BadParameter(prefix + "from", "it must be before " + prefix + "until");

  ASSIGN_OR_RETURN(query.subsecond, Subsecond(request.parameter("subsecond")));
  for (const char* name : kFilterNames) {
    const absl::Status status = query.filter.Set(name, request.parameter(name));
    if (!status.ok()) return BadParameter(name, status.message());
  }
  ASSIGN_OR_RETURN(query.filter.paths, Flag("paths"));
  ASSIGN_OR_RETURN(const std::string idle, Choice("idle", {"show", "hide"}));
  query.filter.no_idle = idle == "hide";
  ASSIGN_OR_RETURN(query.tids, ThreadIds(request.parameter("tids")));
  return query;
}

absl::StatusOr<std::pair<Profile, Profile>> Call::BothSides(
    Query before, Query after, const std::vector<std::string>& group_by) {
  ASSIGN_OR_RETURN(Reader * source, Read());
  budget.max_bytes /= 2;
  for (;;) {
    ASSIGN_OR_RETURN(Profile second, MergedProfile(*source, after, group_by, budget));
    before.least_scale = ScaleOf(second);
    ASSIGN_OR_RETURN(Profile first, MergedProfile(*source, before, group_by, budget));
    if (ScaleOf(first) == ScaleOf(second)) return std::pair(std::move(first), std::move(second));
    after.least_scale = ScaleOf(first);
  }
}

absl::StatusOr<bool> Call::MaySee(const CombinedCapture& capture) const {
  return user.Has(Right::kRead, LabelValue(capture.KnownLabels(), "namespace"));
}

absl::StatusOr<CombinedCapture> Call::FindCapture(const std::string& id) {
  ASSIGN_OR_RETURN(Reader * source, Read());
  ASSIGN_OR_RETURN(const std::vector<CombinedCapture> found, ListCaptures(*source, id, {}, now));
  if (!found.empty()) {
    ASSIGN_OR_RETURN(const bool visible, MaySee(found.front()));
    if (visible) return found.front();
  }
  return absl::NotFoundError("there is no such capture; /api/v1/captures lists them");
}

std::string Call::DescribeDamage() const {
  if (damaged.empty()) return "";
  const auto spell = [](Millis time) {
    return absl::FormatTime("%Y-%m-%dT%H:%MZ", absl::FromUnixMillis(time), absl::UTCTimeZone());
  };
  return absl::StrCat("the store was damaged, so data from ",
                      damaged.from == 0 ? "its start" : spell(damaged.from), " to ",
                      spell(RoundUp(damaged.until, kMinute)), " may be missing");
}

absl::StatusOr<Millis> Call::Time(const std::string& name, Millis otherwise) const {
  if (request.parameter(name).empty()) return otherwise;
  const absl::StatusOr<Millis> time = ParseTime(request.parameter(name), now);
  return time.ok() ? time : BadParameter(name, time.status().message());
}

absl::StatusOr<int64_t> Call::Number(const std::string& name, int64_t otherwise,
                                     int64_t most) const {
  int64_t number = otherwise;
  const std::string& text = request.parameter(name);
  if (text.empty() || (absl::SimpleAtoi(text, &number) && number >= 1 && number <= most))
    return number;
  return BadParameter(name, absl::StrCat("give a whole number from 1 to ", most));
}

absl::StatusOr<std::optional<Pattern>> Call::Expression(const std::string& name) const {
  if (request.parameter(name).empty()) return std::optional<Pattern>();
  const absl::StatusOr<Pattern> pattern = Pattern::Compile(request.parameter(name));
  if (!pattern.ok()) return BadParameter(name, pattern.status().message());
  return std::optional(*pattern);
}

absl::StatusOr<std::vector<std::string>> Call::GroupLabels() const {
  std::vector<std::string> labels =
      absl::StrSplit(request.parameter("group_by"), ',', absl::SkipEmpty());
  std::erase(labels, "none");
  if (labels.size() <= kMaxGroupLabels && std::ranges::all_of(labels, IsLabelName)) return labels;
  return BadParameter("group_by",
                      absl::StrCat("give up to ", kMaxGroupLabels, " label names, with commas"));
}

absl::StatusOr<std::vector<uint32_t>> Call::Path() const {
  std::vector<uint32_t> path;
  for (const absl::string_view id :
       absl::StrSplit(request.parameter("path"), '.', absl::SkipEmpty())) {
    if (!absl::SimpleHexAtoi(id, &path.emplace_back()))
      return BadParameter("path", "give frame ids, with dots");
  }
  return path;
}

absl::StatusOr<bool> Call::Flag(const std::string& name) const {
  ASSIGN_OR_RETURN(const std::string text, Choice(name, {"false", "true", "0", "1"}));
  return text == "true" || text == "1";
}

absl::StatusOr<std::string> Call::Choice(const std::string& name,
                                         const std::vector<std::string>& choices) const {
  const std::string& text = request.parameter(name);
  if (text.empty()) return choices.front();
  if (std::ranges::count(choices, text) > 0) return text;
  return BadParameter(name, "give one of " + absl::StrJoin(choices, ", "));
}

}  // namespace brazier

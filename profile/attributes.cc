#include "profile/attributes.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "profile/label_names.h"
#include "profile/request_names.h"
#include "profile/trace_ids.h"

namespace brazier {
namespace {

constexpr char kPrefix[] = "attribute.";
constexpr char kSpanName[] = "span_name";

// Digits and lower-case letters have the bit 0x20.
bool IsSpelt(absl::string_view id, size_t digits) {
  return id.size() == digits && id.find_first_not_of('0') != id.npos &&
         std::ranges::all_of(id, [](char c) { return absl::ascii_isxdigit(c) && (c & 0x20) != 0; });
}

void SpellId(Labels& attributes, const char* name, size_t digits, decltype(ParseTraceId) parse) {
  const auto found = attributes.find(name);
  if (found == attributes.end() || IsSpelt(found->second, digits)) return;
  auto given = attributes.extract(found);
  if (const std::optional<TraceIds> ids = parse(given.mapped()))
    return PutTraceIds(*ids, attributes);
  attributes.try_emplace(kPrefix + given.key(), std::move(given.mapped()));
}

}  // namespace

bool IsAttribute(absl::string_view name) {
  return name == kEndpoint || name == "peer" || name == "class" || name == kTraceId ||
         name == kSpanId || name == kSpanName ||
         (absl::StartsWith(name, kPrefix) && name.size() <= kMaxAttributeName && IsLabelName(name));
}

void LimitAttributes(Labels& attributes) {
  std::erase_if(attributes,
                [](const auto& each) { return each.second.empty() || !IsAttribute(each.first); });
  SpellId(attributes, kTraceId, 32, ParseTraceId);
  SpellId(attributes, kSpanId, 16, ParseSpanId);
  while (attributes.size() > kMaxAttributes)  // every other name comes after "b"
    attributes.erase(std::prev(attributes.lower_bound("b")));
  for (auto& [name, value] : attributes) {
    if (!std::ranges::all_of(value, [](char c) { return absl::ascii_isascii(c); }))
      value = ValidUtf8(value.substr(0, 2 * kMaxAttributeValue));
    if (value.size() <= kMaxAttributeValue) continue;
    size_t end = kMaxAttributeValue - 3;
    while ((value[end] & 0xc0) == 0x80) --end;  // to the start of a character
    value = value.substr(0, end) + "...";
  }
}

Labels TakeAttributes(Labels& labels) {
  RequestNames request;
  for (const auto& [name, value] : labels) request.Add(name, value);
  Labels attributes;
  request.Put({}, attributes);
  // What is no id is left for LimitAttributes to move.
  for (const auto& [role, name] :
       {std::pair<RequestNames::Role, const char*>{RequestNames::kTrace, kTraceId},
        {RequestNames::kSpan, kSpanId},
        {RequestNames::kRootSpanName, kSpanName}}) {
    if (!request.Best(role).empty()) attributes.try_emplace(name, request.Best(role));
  }
  std::erase_if(labels, [](const auto& each) { return RequestNames::IsPerRequest(each.first); });
  for (auto next = labels.begin(); next != labels.end();) {
    const auto each = next++;
    const std::string name = LabelNameOf(each->first);
    if (IsAttribute(name)) attributes.emplace(name, std::move(labels.extract(each).mapped()));
  }
  return attributes;
}

const std::string& ValueOf(const Profile& profile, const Sample& sample, const std::string& name) {
  const std::string& label = LabelValue(profile.series(sample.series).labels, name);
  return label.empty() ? LabelValue(profile.attributes(sample.attributes), name) : label;
}

void KeepMatching(const Selector& selector, Profile& profile) {
  std::erase_if(profile.samples, [&](const Sample& sample) {
    return !std::ranges::all_of(selector.matchers(), [&](const Selector::Matcher& matcher) {
      return matcher.Matches(ValueOf(profile, sample, matcher.name));
    });
  });
}

void AttributesToLabels(Profile& profile) {
  absl::flat_hash_map<std::pair<SeriesId, AttributesId>, SeriesId> joined;
  for (Sample& sample : profile.samples) {
    const AttributesId id = std::exchange(sample.attributes, {});
    if (id == AttributesId{}) continue;
    const auto [entry, added] = joined.try_emplace({sample.series, id});
    if (added) {
      Series series = profile.series(sample.series);
      series.labels.merge(Labels(profile.attributes(id)));
      entry->second = profile.AddSeries(series);
    }
    sample.series = entry->second;
  }
}

}  // namespace brazier

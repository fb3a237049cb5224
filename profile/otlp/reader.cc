#include <algorithm>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "profile/attributes.h"
#include "profile/formats/common/locations.h"
#include "profile/formats/common/reader.h"
#include "profile/otlp/conventions.h"
#include "profile/otlp/layout.h"
#include "profile/otlp/links.h"
#include "profile/otlp/otlp.h"

namespace brazier {
namespace otlp {
namespace {

constexpr size_t kMaxPairs = 256;      // of one resource, sample, location or mapping
constexpr size_t kMaxInlining = 1024;  // lines of one location
constexpr size_t kBytesPerEntry = 32;  // of the dictionary, with what we remember of it
constexpr size_t kLookUpsPerByte = 8;  // see Entry

[[noreturn]] void Fail(absl::string_view what) {
  throw absl::InvalidArgumentError(absl::StrCat("the OTLP profile is invalid: ", what));
}

void Check(const absl::Status& status) {
  if (!status.ok()) throw status;
}

class RequestReader {
 public:
  RequestReader(size_t max_bytes, const std::string& id_label, Profile& profile)
      : options_{.max_bytes = max_bytes},
        id_label_(id_label),
        profile_(profile),
        sink_(profile, options_),
        allowance_(kLookUpsPerByte * max_bytes) {}

  void Read(Message request) {
    size_t entries = 0;
    for (const uint32_t table :
         {kMappings, kLocations, kFunctions, kLinks, kStrings, kAttributes, kStacks}) {
      request.Child(kRequestDictionary).ForEach(table, [&](Message entry) {
        if (++entries > options_.max_bytes / kBytesPerEntry)
          throw absl::ResourceExhaustedError("the profile has more entries than memory allows");
        tables_[table].push_back(entry);
      });
    }
    request.ForEach(kRequestResources, [&](Message resource) {
      Attributes attributes;
      resource.Child(kResource).ForEach(kResourceAttributes, [&](Message pair) {
        const uint64_t key = pair.Number(kPairKeyIndex);
        AddAttribute(key != 0 ? String(key) : pair.Text(kPairKey), pair, attributes);
      });
      ForEachProfile(resource, [&](Message profile) { ReadProfile(profile, attributes); });
    });
  }

 private:
  // A small message can refer to a large entry many times, so all that is read is charged.
  void Charge(size_t bytes) {
    if (bytes > allowance_) throw absl::ResourceExhaustedError("the profile spells out too large");
    allowance_ -= bytes;
  }

  Message Entry(uint32_t table, uint64_t index) {
    if (index == 0) return Message();
    if (index >= tables_[table].size()) Fail("an index is beyond its table");
    Charge(kBytesPerEntry + tables_[table][index].bytes().size());
    return tables_[table][index];
  }

  absl::string_view String(uint64_t index) { return Entry(kStrings, index).bytes(); }

  // Empty for what is not text, a whole number or a truth value.
  std::string Scalar(Message any) {
    if (any.HasNumber(kAnyInteger))
      return absl::StrCat(static_cast<int64_t>(any.Number(kAnyInteger)));
    if (any.HasNumber(kAnyBool)) return any.Number(kAnyBool) != 0 ? "true" : "false";
    const uint64_t index = any.Number(kAnyTextIndex);
    return std::string(index != 0 ? String(index) : any.Text(kAnyText));
  }

  void AddAttribute(absl::string_view key, Message pair, Attributes& attributes) {
    const Message any = pair.Child(kPairValue);
    std::string text = Scalar(key == kImageTags ? any.Child(kAnyArray).Child(kArrayValues) : any);
    if (!key.empty() && !text.empty()) attributes[std::string(key)] = std::move(text);
    if (attributes.size() > kMaxPairs) Fail("something has over 256 attributes");
  }

  Attributes Lookup(absl::Span<const uint64_t> indices) {
    Attributes attributes;
    for (const uint64_t index : indices) {
      const Message pair = Entry(kAttributes, index);
      AddAttribute(String(pair.Number(kPairKey)), pair, attributes);
    }
    return attributes;
  }

  std::string IdOf(Message profile) {
    constexpr size_t kIdBytes = 16;
    const absl::string_view id = profile.Text(kProfileId).substr(0, kIdBytes);
    if (id.find_first_not_of('\0') == id.npos) return "none";
    return absl::StrCat(absl::BytesToHexString(id), " ", identified_++);
  }

  void ReadProfile(Message message, const Attributes& of_resource) {
    const auto type_of = [&](uint32_t field) {
      const Message type = message.Child(field);
      return Series{EventOf(String(type.Number(kTypeName))),
                    std::string(String(type.Number(kTypeUnit)))};
    };
    Series series = type_of(kProfileType);
    const Series period_type = type_of(kProfilePeriodType);
    const int64_t period = std::max<int64_t>(0, message.Number(kProfilePeriod));
    const bool counts = series.event == "samples" && series.unit == "count";
    const bool ticks = counts && period > 0 && !period_type.event.empty();
    if (ticks) series = period_type;
    if (counts && !ticks) series = {};
    if (series == period_type && series.unit != "bytes") series.period = period;
    const std::string event = Lookup(message.Numbers(kProfileAttributes))[kEvent];
    if (!event.empty()) series.event = event;
    if (!id_label_.empty()) series.labels[id_label_] = IdOf(message);
    const std::vector<uint64_t> start = message.FixedNumbers(kProfileTime);

    absl::flat_hash_map<std::vector<uint64_t>, Sample> owners;
    message.ForEach(kProfileSamples, [&](Message entry) {
      const auto [owner, added] = owners.try_emplace(entry.Numbers(kSampleAttributes));
      if (added) owner->second = Owner(series, of_resource, Lookup(owner->first));
      const StackId stack = Stack(entry.Number(kSampleStack));
      const AttributesId attributes = Linked(owner->second.attributes, entry.Number(kSampleLink));
      std::vector<uint64_t> values = entry.Numbers(kSampleValues);
      std::vector<uint64_t> times = entry.FixedNumbers(kSampleTimes);
      if (values.empty()) values.resize(times.size(), 1);
      if (times.empty()) times.resize(values.size(), start.empty() ? 0 : start.back());
      if (values.empty() || values.size() != times.size())
        Fail("a sample's values and times differ");
      for (size_t i = 0; i < values.size(); ++i) {
        Sample sample = owner->second;
        sample.time = static_cast<int64_t>(times[i]);
        sample.weight = static_cast<int64_t>(values[i]);
        sample.stack = stack;
        sample.attributes = attributes;
        if (counts) sample.count = sample.weight;
        if (!counts && series.period > 0)
          sample.count = std::max<int64_t>(1, sample.weight / series.period);
        if (sample.time < 0 || sample.weight < 0 ||
            (ticks && __builtin_mul_overflow(sample.weight, period, &sample.weight))) {
          Fail("a value or a time is negative or too large");
        }
        Check(sink_.Add(sample));
      }
    });
  }

  // A sample with its thread, series and attributes. Of OTLP's attributes that are not ours, only
  // the conventional ones become labels: others, such as the CPU's number, would multiply the
  // series.
  Sample Owner(Series series, const Attributes& of_resource, Attributes of_sample) {
    const AttributesId attributes = profile_.AddAttributes(TakeAttributes(of_sample));
    Thread thread = {.name = profile_.AddString(of_sample[kThreadName])};
    if (!absl::SimpleAtoi(of_sample[kThreadId], &thread.tid)) thread.tid = 0;
    std::erase_if(of_sample, [](const auto& attribute) {
      return attribute.first != kProcessId && !NamesLabel(attribute.first);
    });
    for (const auto& attribute : of_resource) {
      Charge(kBytesPerEntry + attribute.first.size() + attribute.second.size());
      of_sample.insert(attribute);
    }
    if (!absl::SimpleAtoi(of_sample[kProcessId], &thread.pid)) thread.pid = 0;
    series.labels.merge(LabelsOf(std::move(of_sample)));
    return {.thread = profile_.AddThread(thread),
            .series = profile_.AddSeries(series),
            .attributes = attributes};
  }

  AttributesId Linked(AttributesId id, uint64_t link) {
    const std::optional<TraceIds> ids = ReadLink(Entry(kLinks, link));
    if (!ids) Fail("a link's trace id is not of 16 bytes, or its span id not of 8");
    if (ids->empty()) return id;
    Labels attributes = profile_.attributes(id);
    for (const auto& [name, value] : attributes) Charge(name.size() + value.size());
    PutTraceIds(*ids, attributes);
    return profile_.AddAttributes(std::move(attributes));
  }

  StackId Stack(uint64_t index) {
    if (const auto known = stacks_.find(index); known != stacks_.end()) return known->second;
    const std::vector<uint64_t> locations = Entry(kStacks, index).Numbers(kStackLocations);
    std::vector<FrameId> frames;
    for (auto location = locations.rbegin(); location != locations.rend(); ++location) {
      const auto [chain, added] = chains_.try_emplace(*location);
      if (added) chain->second = Location(Entry(kLocations, *location));
      frames.insert(frames.end(), chain->second.begin(), chain->second.end());
      Charge(chain->second.size() * sizeof(FrameId));
      Check(CheckSize(profile_, options_, frames.size()));
    }
    return stacks_[index] = profile_.AddStack(frames);
  }

  std::vector<FrameId> Location(Message message) {
    const std::string type = Lookup(message.Numbers(kLocationAttributes))[kFrameType];
    if (type == kAbortMarker) {
      const StringId mark = profile_.AddString("[incomplete: its profiler gave up]");
      return {profile_.AddFrame({.name = mark, .kind = FrameKind::kIncomplete})};
    }
    const Message mapping = Entry(kMappings, message.Number(kLocationMapping));
    const std::string build_id = Lookup(mapping.Numbers(kMappingAttributes))[kBuildId];
    ForeignLocation location = {String(mapping.Number(kMappingFile)), build_id,
                                message.Number(kLocationAddress), FrameKindOf(type)};
    message.ForEach(kLocationLines, [&](Message line) {
      if (location.lines.size() == kMaxInlining) Fail("a location has too many lines");
      const Message function = Entry(kFunctions, line.Number(kLineFunction));
      Charge(location.module.size() + build_id.size());
      location.lines.push_back(
          {String(function.Number(kFunctionName)), String(function.Number(kFunctionSystemName)),
           String(function.Number(kFunctionFile)), static_cast<uint32_t>(line.Number(kLineNumber)),
           static_cast<uint32_t>(function.Number(kFunctionStartLine))});
    });
    return AddLocation(profile_, std::move(location));
  }

  const ReadOptions options_;
  const std::string& id_label_;
  Profile& profile_;
  SampleSink sink_;
  size_t allowance_;
  size_t identified_ = 0;
  std::vector<Message> tables_[kStacks + 1];
  absl::flat_hash_map<uint64_t, StackId> stacks_;
  absl::flat_hash_map<uint64_t, std::vector<FrameId>> chains_;  // by location
};

}  // namespace
}  // namespace otlp

absl::StatusOr<Profile> ReadOtlp(absl::string_view request, size_t max_bytes,
                                 const std::string& id_label) {
  try {
    if (const char* earlier = otlp::EarlierLayout(otlp::Message(request))) {
      return absl::InvalidArgumentError(
          absl::StrCat("the profiles are laid out as in OTLP ", earlier,
                       ", and Brazier reads 1.10 and 1.11; upgrade the sender"));
    }
    Profile profile;
    otlp::RequestReader(max_bytes, id_label, profile).Read(otlp::Message(request));
    return profile;
  } catch (const absl::Status& status) {
    return status;
  } catch (const protozero::exception&) {
    return absl::InvalidArgumentError(
        "the message is cut short, or is not an export of profiles in OTLP 1.10 or 1.11");
  }
}

}  // namespace brazier

#include <algorithm>
#include <cstdlib>
#include <map>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"
#include "base/version.h"
#include "profile/formats/common/locations.h"
#include "profile/formats/common/wire.h"
#include "profile/otlp/conventions.h"
#include "profile/otlp/fields.h"
#include "profile/otlp/links.h"
#include "profile/otlp/otlp.h"

namespace brazier {
namespace otlp {
namespace {

using wire::Put;
using wire::PutMessage;
using wire::Writer;

// Each table starts with its zero value, and holds no entry twice.
class DictionaryWriter {
 public:
  DictionaryWriter() {
    for (const uint32_t table : {kMappings, kLocations, kFunctions, kStrings, kAttributes, kStacks})
      Intern(table, "");
    Link({});
  }

  template <typename Fill>
  uint64_t Add(uint32_t table, Fill fill) {
    std::string bytes;
    Writer entry(bytes);
    fill(entry);
    return Intern(table, std::move(bytes));
  }

  uint64_t String(absl::string_view text) { return Intern(kStrings, ValidUtf8(text)); }

  uint64_t Link(const TraceIds& ids) { return Intern(kLinks, WriteLink(ids)); }

  template <typename Value>
  uint64_t Attribute(absl::string_view key, uint32_t field, Value value) {
    return Add(kAttributes, [&](Writer& pair) {
      Put(pair, kPairKey, String(key));
      PutMessage(pair, kPairValue, [&](Writer& any) { Put(any, field, value); });
    });
  }

  const std::string& bytes() const { return bytes_; }

 private:
  uint64_t Intern(uint32_t table, std::string bytes) {
    auto& indices = indices_[table];
    const auto [entry, added] = indices.try_emplace(std::move(bytes), indices.size());
    if (added) Put(out_, table, entry->first);
    return entry->second;
  }

  std::string bytes_;
  Writer out_{bytes_};
  absl::flat_hash_map<std::string, uint64_t> indices_[kStacks + 1];
};

class RequestWriter {
 public:
  explicit RequestWriter(const Profile& profile) : profile_(profile) {}

  std::string Write(absl::Span<const Sample> samples) {
    std::map<SeriesId, SeriesSamples> by_series;
    for (const Sample& sample : samples) {
      Observations& seen =
          by_series[sample.series][{sample.stack, sample.thread, sample.attributes}];
      seen.values.push_back(sample.weight);
      seen.times.push_back(sample.time != 0 ? sample.time : profile_.start_time);
    }
    std::string bytes;
    Writer out(bytes);
    for (const auto& entry : by_series) {
      PutMessage(out, kRequestResources, [&](Writer& message) {
        PutResource(message, profile_.series(entry.first), entry.second);
      });
    }
    Put(out, kRequestDictionary, dictionary_.bytes());
    return bytes;
  }

 private:
  struct Observations {
    std::vector<uint64_t> values, times;
  };
  using SeriesSamples = std::map<std::tuple<StackId, ThreadId, AttributesId>, Observations>;

  uint64_t String(StringId id) { return dictionary_.String(profile_.string(id)); }
  uint64_t Text(absl::string_view key, absl::string_view text) {
    return dictionary_.Attribute(key, kAnyText, ValidUtf8(text));
  }

  static void PutPair(Writer& pair, const std::string& key, const std::string& value) {
    const auto text = [&](Writer& any) { Put(any, kAnyText, ValidUtf8(value)); };
    Put(pair, kPairKey, ValidUtf8(key));
    PutMessage(pair, kPairValue, [&](Writer& any) {
      if (key != kImageTags) return text(any);
      PutMessage(any, kAnyArray, [&](Writer& array) { PutMessage(array, kArrayValues, text); });
    });
  }

  void PutResource(Writer& message, const Series& series, const SeriesSamples& samples) {
    PutMessage(message, kResource, [&](Writer& resource) {
      for (const auto& attribute : AttributesOf(series.labels)) {
        PutMessage(resource, kResourceAttributes,
                   [&](Writer& pair) { PutPair(pair, attribute.first, attribute.second); });
      }
    });
    PutMessage(message, kResourceScopes, [&](Writer& scoped) {
      PutMessage(scoped, kScope, [](Writer& scope) {
        Put(scope, kScopeName, "brazier");
        Put(scope, kScopeVersion, Version());
      });
      PutMessage(scoped, kScopeProfiles, [&](Writer& out) { PutProfile(out, series, samples); });
    });
  }

  // Pyroscope takes less than OTLP allows, and this keeps to that:
  //   - Only samples that are counted at a period of CPU time are its `process_cpu`.
  //   - A sample has one value at most, but for `off_cpu` without a period.
  //   - It names any other profile after the period's type, and refuses one that has no period.
  void PutProfile(Writer& out, const Series& series, const SeriesSamples& samples) {
    const std::string name = SampleType(series.event);
    const auto put_type = [&](uint32_t field, absl::string_view what, absl::string_view unit) {
      PutMessage(out, field, [&](Writer& type) {
        Put(type, kTypeName, dictionary_.String(what));
        Put(type, kTypeUnit, dictionary_.String(unit));
      });
    };
    const auto all_values = [&](auto test) {
      return std::ranges::all_of(samples, [&](const auto& entry) {
        return std::ranges::all_of(entry.second.values, test);
      });
    };
    const auto period = static_cast<uint64_t>(series.period);
    const bool counted = name == "cpu" && series.period > 0 &&
                         all_values([&](uint64_t value) { return value % period == 0; });
    const bool only_times = counted && all_values([&](uint64_t value) { return value == period; });
    const bool waits = name == "off_cpu" && series.period == 0;
    put_type(kProfileType, counted ? "samples" : name, counted ? "count" : series.unit);

    uint64_t start = profile_.start_time, end = profile_.end_time;
    for (const auto& [owner, seen] : samples) {
      const std::string identity = Identity(owner);
      const size_t each = only_times || waits ? seen.times.size() : 1;
      for (size_t at = 0; at < seen.times.size(); at += each) {
        std::vector<uint64_t> values(&seen.values[at], &seen.values[at] + (only_times ? 0 : each));
        for (uint64_t& value : values) value /= counted ? period : 1;
        std::string bytes = identity;
        Writer sample(bytes);
        Put(sample, kSampleValues, values);
        sample.add_packed_fixed64(kSampleTimes, &seen.times[at], &seen.times[at] + each);
        Put(out, kProfileSamples, bytes);
      }
      start = std::min(start, std::ranges::min(seen.times));
      end = std::max(end, std::ranges::max(seen.times) + 1);
    }
    out.add_fixed64(kProfileTime, start);
    Put(out, kProfileDuration, end - start);
    if (series.period > 0) {
      put_type(kProfilePeriodType, name, series.unit);
      Put(out, kProfilePeriod, period);
    } else if (!waits && name != "samples") {  // weights vary, and no sample is left out
      put_type(kProfilePeriodType, name, "samples");
      Put(out, kProfilePeriod, 1);
    }
    std::string id(16, '\0');
    arc4random_buf(id.data(), id.size());
    Put(out, kProfileId, id);
    if (EventOf(name) != series.event)
      Put(out, kProfileAttributes, std::vector{Text(kEvent, series.event)});
  }

  // The fields of a sample but for its values and times.
  std::string Identity(const SeriesSamples::key_type& owner) {
    const auto& [stack, thread, attributes] = owner;
    std::string bytes;
    Writer sample(bytes);
    Put(sample, kSampleStack, Stack(stack));
    Labels others = profile_.attributes(attributes);
    const TraceIds ids = TakeTraceIds(others);
    Put(sample, kSampleAttributes, SampleAttributes(profile_.thread(thread), others));
    if (!ids.empty()) Put(sample, kSampleLink, dictionary_.Link(ids));
    return bytes;
  }

  std::vector<uint64_t> SampleAttributes(const Thread& thread, const Labels& attributes) {
    std::vector<uint64_t> indices;
    for (const auto& [name, value] : attributes) indices.push_back(Text(name, value));
    if (thread.name != StringId{})
      indices.push_back(Text(kThreadName, profile_.string(thread.name)));
    for (const auto& [key, id] : {std::pair(+kThreadId, thread.tid), {kProcessId, thread.pid}}) {
      if (id > 0) indices.push_back(dictionary_.Attribute(key, kAnyInteger, uint64_t(id)));
    }
    return indices;
  }

  uint64_t Stack(StackId id) {
    std::vector<uint64_t> indices;
    for (const absl::Span<const FrameId> chain : LocationsOf(profile_, id)) {
      const auto [entry, added] = locations_.try_emplace(chain);
      if (added) entry->second = Location(chain);
      indices.push_back(entry->second);
    }
    return dictionary_.Add(kStacks, [&](Writer& stack) { Put(stack, kStackLocations, indices); });
  }

  uint64_t Location(absl::Span<const FrameId> chain) {
    const Frame& outermost = profile_.frame(chain[0]);
    return dictionary_.Add(kLocations, [&](Writer& location) {
      Put(location, kLocationMapping, Mapping(outermost));
      Put(location, kLocationAddress, outermost.address);
      for (size_t i = chain.size(); i-- > 0;) {
        const Frame& frame = profile_.frame(chain[i]);
        PutMessage(location, kLocationLines, [&](Writer& line) {
          Put(line, kLineFunction, Function(frame, i == 0));
          Put(line, kLineNumber, frame.line);
        });
      }
      if (const absl::string_view type = NamesOf(outermost.kind).otlp; !type.empty())
        Put(location, kLocationAttributes, std::vector{Text(kFrameType, type)});
    });
  }

  uint64_t Function(const Frame& frame, bool outermost) {
    return dictionary_.Add(kFunctions, [&](Writer& function) {
      Put(function, kFunctionName, String(frame.name));
      if (outermost)
        Put(function, kFunctionSystemName, dictionary_.String(SystemName(profile_, frame)));
      Put(function, kFunctionFile, String(frame.file));
      Put(function, kFunctionStartLine, frame.start_line);
    });
  }

  // Addresses are the module's own, so a mapping has no place in memory.
  uint64_t Mapping(const Frame& frame) {
    return dictionary_.Add(kMappings, [&](Writer& mapping) {
      Put(mapping, kMappingFile, String(frame.module));
      if (frame.build_id == StringId{}) return;
      Put(mapping, kMappingAttributes,
          std::vector{Text(kBuildId, profile_.string(frame.build_id))});
    });
  }

  const Profile& profile_;
  DictionaryWriter dictionary_;
  absl::flat_hash_map<absl::Span<const FrameId>, uint64_t> locations_;
};

}  // namespace
}  // namespace otlp

std::string WriteOtlp(const Profile& profile, absl::Span<const Sample> samples) {
  return otlp::RequestWriter(profile).Write(samples);
}

}  // namespace brazier

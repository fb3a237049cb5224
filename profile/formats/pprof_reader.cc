#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "profile/attributes.h"
#include "profile/formats/common/locations.h"
#include "profile/formats/common/reader.h"
#include "profile/formats/common/wire.h"
#include "profile/formats/pprof.h"

namespace brazier {
namespace {

constexpr size_t kMaxSampleTypes = 256;
constexpr size_t kMaxLabels = 1024;

struct Malformed {
  const char* what;
};

// A message's number fields, by field number. That is all there is to most of pprof's messages.
using Numbers = std::array<uint64_t, pprof::kLastField + 1>;

Numbers NumbersOf(absl::string_view message) {
  Numbers numbers{};
  for (wire::Reader in = wire::Open(message); in.next();) {
    if (in.tag() < numbers.size() && in.wire_type() == protozero::pbf_wire_type::varint) {
      numbers[in.tag()] = in.get_uint64();
    } else {
      in.skip();
    }
  }
  return numbers;
}

// Messages by their ids. The format reserves 0, but some writers count from there, and Pyroscope's
// SDK for .NET has left all functions without an id, and referred to them by position from 1.
class Table {
 public:
  void Add(absl::string_view message) {
    if (const uint64_t id = NumbersOf(message)[pprof::kId]) {
      by_id_[id] = message;
    } else {
      without_id_.push_back(message);
    }
  }

  std::optional<absl::string_view> Find(uint64_t id) const {
    if (const auto found = by_id_.find(id); found != by_id_.end()) return found->second;
    if (id == 0 && without_id_.size() == 1) return without_id_[0];
    if (by_id_.empty() && id - 1 < without_id_.size()) return without_id_[id - 1];
    return std::nullopt;
  }

  absl::string_view At(uint64_t id) const {
    const std::optional<absl::string_view> found = Find(id);
    if (!found) throw Malformed{"a location or function is missing"};
    return *found;
  }

 private:
  absl::flat_hash_map<uint64_t, absl::string_view> by_id_;
  std::vector<absl::string_view> without_id_;
};

class PprofReader {
 public:
  PprofReader(const ReadOptions& options, Profile& profile)
      : options_(options), profile_(profile), sink_(profile, options) {}

  absl::Status Read(absl::string_view bytes) {
    RETURN_IF_ERROR(Scan(bytes));
    if (strings_.empty() || !strings_[0].empty()) throw Malformed{"it has no string table"};
    const Numbers top = NumbersOf(bytes);
    ReadTypes(top);
    // One event at a time, so that the default comes first even where its value is 0.
    for (const size_t column : order_) {
      series_.clear();
      for (wire::Reader in = wire::Open(bytes); in.next(pprof::kSample);) {
        RETURN_IF_ERROR(AddSample(wire::Bytes(in), column));
      }
    }
    profile_.start_time = top[pprof::kTime];
    if (profile_.start_time != 0) {
      profile_.end_time = SaturatingAdd(profile_.start_time, top[pprof::kDuration]);
    }
    for (const uint64_t comment : comments_) AddComment(String(comment));
    return absl::OkStatus();
  }

 private:
  using Owner = std::tuple<SeriesId, ThreadId, AttributesId>;

  // Notes where everything is, since a message may come before those that it refers to.
  absl::Status Scan(absl::string_view bytes) {
    constexpr size_t kBytesPerEntry = 32;
    size_t entries = 0;
    for (wire::Reader in = wire::Open(bytes); in.next();) {
      switch (in.tag()) {
        case pprof::kSampleType:
          type_messages_.push_back(wire::Bytes(in));
          break;
        case pprof::kMapping:
          mappings_.Add(wire::Bytes(in));
          break;
        case pprof::kLocation:
          locations_.Add(wire::Bytes(in));
          break;
        case pprof::kFunction:
          functions_.Add(wire::Bytes(in));
          break;
        case pprof::kString:
          strings_.push_back(wire::Bytes(in));
          break;
        case pprof::kPeriodType:
          period_type_ = NumbersOf(wire::Bytes(in));
          break;
        case pprof::kComment:
          wire::Numbers(in, comments_);
          break;
        default:
          in.skip();
      }
      if (++entries > options_.max_bytes / kBytesPerEntry) {
        return absl::ResourceExhaustedError("the profile has more entries than memory allows");
      }
    }
    if (type_messages_.size() > kMaxSampleTypes) throw Malformed{"it has over 256 sample types"};
    if (comments_.size() > kMaxLabels) comments_.resize(kMaxLabels);
    return absl::OkStatus();
  }

  absl::string_view String(uint64_t index) const {
    if (index >= strings_.size()) throw Malformed{"a string is missing; is the file cut short?"};
    return strings_[index];
  }

  void ReadTypes(const Numbers& top) {
    const absl::string_view preferred = String(top[pprof::kDefaultSampleType]);
    for (const absl::string_view message : type_messages_) {
      const Numbers type = NumbersOf(message);
      Series series{std::string(String(type[pprof::kTypeName])),
                    std::string(String(type[pprof::kTypeUnit]))};
      if (series.event == String(period_type_[pprof::kTypeName]) &&
          series.unit == String(period_type_[pprof::kTypeUnit]) && series.unit != "bytes") {
        series.period = std::max<int64_t>(0, top[pprof::kPeriod]);
      }
      if (series.unit.size() == 4 && absl::StartsWith(series.unit, "1e-") &&
          absl::ascii_isdigit(series.unit[3])) {
        series.decimals = series.unit[3] - '0';
        series.unit.clear();
      }
      if (series.event == "samples" && series.unit == "count" && type_messages_.size() > 1 &&
          count_column_ == kNone && preferred != "samples") {
        count_column_ = types_.size();
      } else {
        order_.push_back(types_.size());
      }
      types_.push_back(std::move(series));
    }
    if (order_.empty()) return;
    // pprof's rule: the type that is named, or else the last.
    auto first =
        std::ranges::find_if(order_, [&](size_t i) { return types_[i].event == preferred; });
    if (first == order_.end()) --first;
    std::rotate(order_.begin(), first, first + 1);
    for (Series& type : types_) {
      if (type.event == "samples" && (type.unit == "count" || type.decimals > 0) &&
          order_.size() == 1) {
        type = {.decimals = type.decimals};
      }
    }
  }

  absl::Status AddSample(absl::string_view message, size_t column) {
    ids_.clear();
    values_.clear();
    std::string label_bytes;
    std::vector<absl::string_view> labels;
    for (wire::Reader in = wire::Open(message); in.next();) {
      switch (in.tag()) {
        case pprof::kSampleLocations:
          wire::Numbers(in, ids_);
          break;
        case pprof::kSampleValues:
          wire::Numbers(in, values_);
          break;
        case pprof::kSampleLabel:
          labels.push_back(wire::Bytes(in));
          absl::StrAppend(&label_bytes, labels.back().size(), ":", labels.back());
          if (labels.size() > kMaxLabels) throw Malformed{"a sample has over 1,024 labels"};
          break;
        default:
          in.skip();
      }
    }
    if (values_.size() != types_.size()) throw Malformed{"a sample's values do not fit its types"};
    Sample sample{.weight = static_cast<int64_t>(values_[column])};
    if (count_column_ != kNone) {
      sample.count = values_[count_column_];
    } else if (types_[column].event.empty() && types_[column].decimals == 0) {
      sample.count = sample.weight;
    } else if (types_[column].period > 0) {
      sample.count = std::max<int64_t>(1, sample.weight / types_[column].period);
    }
    if (sample.weight == 0 && (order_.size() > 1 || sample.count == 0)) return absl::OkStatus();

    const auto [entry, added] = series_.try_emplace(label_bytes);
    if (added) entry->second = ReadLabels(labels, types_[column]);
    std::tie(sample.series, sample.thread, sample.attributes) = entry->second;
    stack_.clear();
    for (auto id = ids_.rbegin(); id != ids_.rend() && stack_.size() <= kMaxFramesRead; ++id) {
      const auto [chain, is_new] = chains_.try_emplace(*id);
      if (is_new) chain->second = ReadLocation(locations_.At(*id));
      stack_.insert(stack_.end(), chain->second.begin(), chain->second.end());
    }
    return sink_.Add(sample, stack_);
  }

  Owner ReadLabels(absl::Span<const absl::string_view> labels, Series series) {
    Thread thread;
    size_t bytes = 0;
    for (const absl::string_view message : labels) {
      const Numbers label = NumbersOf(message);
      const std::string key(String(label[pprof::kLabelKey]));
      const absl::string_view text = String(label[pprof::kLabelText]);
      const auto number = static_cast<int64_t>(label[pprof::kLabelNumber]);
      if ((bytes += key.size() + text.size()) > Input::kMaxLine) throw Malformed{"labels are huge"};
      if (key == "thread" && !text.empty()) {
        thread.name = profile_.AddString(text);
      } else if (key == "capture_id") {
        series.capture_id = std::string(text);
      } else if (!text.empty()) {
        series.labels[key] = std::string(text);
      } else if (key == "pid" || key == "tid") {
        (key == "pid" ? thread.pid : thread.tid) = static_cast<int32_t>(number);
      } else if (key != "bytes" && number != 0) {  // Go's size classes would each be a series
        series.labels[key] = absl::StrCat(number);
      }
    }
    const AttributesId attributes = profile_.AddAttributes(TakeAttributes(series.labels));
    return {profile_.AddSeries(series), profile_.AddThread(thread), attributes};
  }

  // Outermost first.
  std::vector<FrameId> ReadLocation(absl::string_view message) {
    const Numbers location = NumbersOf(message);
    const Numbers mapping =
        NumbersOf(mappings_.Find(location[pprof::kLocationMapping]).value_or(""));
    const absl::string_view module = String(mapping[pprof::kMappingFile]);
    const bool kernel = absl::StartsWith(module, "[kernel");
    uint64_t address = location[pprof::kLocationAddress];
    // A program that is mapped low was linked for that place. Others were moved.
    if (mapping[pprof::kMappingStart] > UINT32_MAX && !kernel) {
      address += mapping[pprof::kMappingOffset] - mapping[pprof::kMappingStart];
    }

    ForeignLocation foreign = {module, String(mapping[pprof::kMappingBuildId]), address,
                               kernel ? FrameKind::kKernel : FrameKind::kNative};
    for (wire::Reader in = wire::Open(message); in.next(pprof::kLocationLine);) {
      const Numbers line = NumbersOf(wire::Bytes(in));
      const uint64_t id = line[pprof::kLineFunction];
      const Numbers function =
          NumbersOf(id == 0 ? functions_.Find(0).value_or("") : functions_.At(id));
      foreign.lines.push_back(
          {String(function[pprof::kFunctionName]), String(function[pprof::kFunctionSystemName]),
           String(function[pprof::kFunctionFile]), static_cast<uint32_t>(line[pprof::kLineNumber]),
           static_cast<uint32_t>(function[pprof::kFunctionStartLine])});
      if (foreign.lines.size() > kMaxLabels * 16) throw Malformed{"a location has too many lines"};
    }
    return AddLocation(profile_, std::move(foreign));
  }

  void AddComment(absl::string_view comment) {
    std::pair<absl::string_view, absl::string_view> note =
        absl::StrSplit(comment.substr(0, 4096), absl::MaxSplits(": ", 1));
    absl::string_view reason = note.first;
    int64_t lost = 0;
    if (absl::ConsumePrefix(&reason, "lost (") && absl::ConsumeSuffix(&reason, ")") &&
        absl::SimpleAtoi(note.second, &lost)) {
      profile_.drops[std::string(reason)] = lost;
    } else if (!note.first.empty()) {
      if (note.second.empty()) note = {"comment", note.first};
      profile_.notes[std::string(note.first)] = std::string(note.second);
    }
  }

  static constexpr size_t kNone = SIZE_MAX;

  const ReadOptions& options_;
  Profile& profile_;
  SampleSink sink_;

  std::vector<absl::string_view> strings_, type_messages_;
  Table mappings_, locations_, functions_;
  std::vector<uint64_t> comments_;
  Numbers period_type_{};

  std::vector<Series> types_;
  std::vector<size_t> order_;  // the columns that are events
  size_t count_column_ = kNone;
  absl::flat_hash_map<std::string, Owner> series_;              // by labels
  absl::flat_hash_map<uint64_t, std::vector<FrameId>> chains_;  // by location

  std::vector<uint64_t> ids_, values_;
  std::vector<FrameId> stack_;
};

}  // namespace

// The format has no magic number, so this asks for fields that pprof has, and for no text.
bool IsPprof(absl::string_view start) {
  if (std::ranges::none_of(start, [](char c) { return c >= 0 && c < '\t'; })) return false;
  size_t fields = 0;
  try {
    for (wire::Reader in = wire::Open(start); fields < 16 && in.next(); ++fields) {
      const bool is_message = in.tag() <= pprof::kString || in.tag() == pprof::kPeriodType;
      if (in.tag() > pprof::kLastField) break;
      const bool has_length = in.wire_type() == protozero::pbf_wire_type::length_delimited;
      const bool is_number = in.wire_type() == protozero::pbf_wire_type::varint;
      const bool packed = has_length && in.tag() == pprof::kComment;
      if (!packed && !(is_message ? has_length : is_number)) return false;
      in.skip();
    }
  } catch (const protozero::end_of_buffer_exception&) {
    return fields >= 2;
  } catch (const protozero::exception&) {
    return false;
  }
  return fields >= 2;
}

absl::Status ReadPprof(Input& input, const ReadOptions& options, Profile& profile) {
  ASSIGN_OR_RETURN(const absl::string_view bytes, input.Rest(options.max_bytes));
  // The names come last, so a part of the file is of no use.
  RETURN_IF_ERROR(input.status());
  try {
    return PprofReader(options, profile).Read(bytes);
  } catch (const Malformed& malformed) {
    return absl::InvalidArgumentError(absl::StrCat("the pprof data is invalid: ", malformed.what));
  } catch (const protozero::exception&) {
    return absl::InvalidArgumentError("the pprof data is malformed or cut short");
  }
}

}  // namespace brazier

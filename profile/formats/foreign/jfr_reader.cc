// Which of a flight recording's events are samples, and what each weighs.
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/units.h"
#include "profile/attributes.h"
#include "profile/formats/common/reader.h"
#include "profile/formats/foreign/foreign.h"
#include "profile/formats/foreign/jfr_constants.h"
#include "profile/formats/foreign/jfr_labels.h"
#include "profile/memory.h"
#include "profile/trace_ids.h"

namespace brazier {
namespace jfr {
namespace {

enum class Meaning : uint8_t {
  kSetting,
  kProcess,
  kLostSamples,
  kLostBytes,
  kExecution,
  kCpuTime,
  kWall,
  kNative,
  kAllocation,
  kSampledAllocation,
  kMonitor,
  kPark,
};

struct EventKind {
  absl::string_view type;
  Meaning meaning;
  // The names of its fields.
  absl::string_view thread, amount, detail, klass;
};

constexpr EventKind kEventKinds[] = {
    {"jdk.ActiveSetting", Meaning::kSetting, "", "id", "name", "value"},
    {"jdk.JVMInformation", Meaning::kProcess, "", "pid"},
    {"jdk.CPUTimeSamplesLost", Meaning::kLostSamples, "", "lostSamples"},
    {"jdk.DataLoss", Meaning::kLostBytes, "", "amount"},
    {"jdk.ExecutionSample", Meaning::kExecution, "sampledThread", "", "state"},
    {"jdk.CPUTimeSample", Meaning::kCpuTime, "eventThread", "samplingPeriod"},
    {"profiler.WallClockSample", Meaning::kWall, "sampledThread", "samples", "state"},
    {"jdk.NativeMethodSample", Meaning::kNative, "sampledThread"},
    {"jdk.ObjectAllocationInNewTLAB", Meaning::kAllocation, "eventThread", "allocationSize",
     "tlabSize", "objectClass"},
    {"jdk.ObjectAllocationOutsideTLAB", Meaning::kAllocation, "eventThread", "allocationSize", "",
     "objectClass"},
    {"jdk.ObjectAllocationSample", Meaning::kSampledAllocation, "eventThread", "weight", "",
     "objectClass"},
    {"jdk.JavaMonitorEnter", Meaning::kMonitor, "eventThread", "duration", "", "monitorClass"},
    {"jdk.ThreadPark", Meaning::kPark, "eventThread", "duration", "", "parkedClass"},
};

// The first of these that a file has is its default.
constexpr char kCpu[] = "cpu", kCpuTime[] = "cpu-time", kWall[] = "wall", kNative[] = "native";
constexpr char kMutex[] = "mutex_duration", kBlock[] = "block_duration";
constexpr absl::string_view kOrder[] = {kCpu, kCpuTime, kWall, kAllocated, kMutex, kNative, kBlock};

// async-profiler writes 0 for an interval that it was not given.
constexpr int64_t kDefaultInterval = 10'000'000;
constexpr int64_t kDefaultWallInterval = 50'000'000;

struct Event {
  Value time, stack, thread, amount, detail, klass;
  Value context, span_name, span, trace_high, trace_low;  // of Pyroscope's build of async-profiler
};
using EventPicker = Picker<sizeof(Event) / sizeof(Value)>;

// What a recorder was told. The JDK repeats it in each chunk and at each change, while
// async-profiler may say it only once.
struct Settings {
  using Periods = std::map<int64_t, int64_t>;  // by the time from which each holds

  static int64_t PeriodAt(const Periods& periods, int64_t time) {
    if (periods.empty()) return 0;
    const auto after = periods.upper_bound(time);
    return (after == periods.begin() ? after : std::prev(after))->second;
  }

  Periods execution, native;  // the JDK's
  std::string event;          // the rest is async-profiler's
  int64_t interval = 0;
  std::optional<int64_t> wall;
};

int64_t Positive(uint64_t number) { return std::max<int64_t>(0, static_cast<int64_t>(number)); }

// A thread parks for these when another holds them, and for others until there is work.
bool IsLockClass(absl::string_view name) {
  return absl::StartsWith(name, "java.util.concurrent.locks.Reentrant") ||
         absl::StartsWith(name, "java.util.concurrent.locks.StampedLock") ||
         absl::StartsWith(name, "java.util.concurrent.Semaphore");
}

// What lasts from one chunk to the next.
struct Recording {
  Recording(absl::string_view labels, const ReadOptions& options, Profile& profile)
      : options(options),
        profile(profile),
        sink(profile, options),
        labels(labels, options.max_bytes) {}

  const ReadOptions& options;
  Profile& profile;
  SampleSink sink;
  ContextLabels labels;
  Settings of_jdk, of_async_profiler;  // with --jfrsync a file has the chunks of both
  int32_t pid = 0;
  int64_t lost_bytes = 0;
};

class ChunkReader {
 public:
  ChunkReader(Recording& recording, const Header& header, absl::string_view body, bool cut)
      : recording_(recording),
        profile_(recording.profile),
        header_(header),
        cut_(cut),
        chunk_(body, cut, recording.options.max_bytes) {
    for (const auto& [id, type] : chunk_.types()) {
      async_profiler_ |= absl::StartsWith(type.name, "profiler.");
      const auto* kind = std::ranges::find(kEventKinds, type.name, &EventKind::type);
      if (kind == std::end(kEventKinds)) continue;
      const EventPicker picker(
          &type, {"startTime", "stackTrace", kind->thread, kind->amount, kind->detail, kind->klass,
                  "contextId", "spanName", "spanId", "traceIdHi", "traceIdLo"});
      kinds_.try_emplace(id, kind->meaning, picker);
    }
  }

  absl::Status Read() {
    // These may come after the samples that they are about.
    RETURN_IF_ERROR(ForEach(
        [&](Meaning meaning) {
          has_every_allocation_ |= meaning == Meaning::kAllocation;
          return meaning < Meaning::kExecution;
        },
        [&](Meaning meaning, const Event& event) { return TakeFact(meaning, event); }));
    Constants constants(chunk_, async_profiler_, recording_.pid, recording_.options, profile_);
    return ForEach(
        [&](Meaning meaning) {
          // Both kinds stand for all that was allocated.
          return meaning >= Meaning::kExecution &&
                 !(meaning == Meaning::kSampledAllocation && has_every_allocation_);
        },
        [&](Meaning meaning, const Event& event) { return AddSample(meaning, event, constants); });
  }

 private:
  template <typename Wanted, typename Take>
  absl::Status ForEach(Wanted wanted, Take take) {
    absl::Status status;
    chunk_.ForEachEvent([&](uint64_t type, ByteCursor in) {
      const auto kind = kinds_.find(type);
      if (kind == kinds_.end() || !wanted(kind->second.first)) return true;
      status = take(kind->second.first, std::make_from_tuple<Event>(kind->second.second.Read(in)));
      return status.ok();
    });
    return status;
  }

  Settings& settings() {
    return async_profiler_ ? recording_.of_async_profiler : recording_.of_jdk;
  }

  absl::Status TakeFact(Meaning meaning, const Event& event) {
    const int64_t amount = Positive(event.amount.number);
    if (meaning == Meaning::kProcess) recording_.pid = static_cast<int32_t>(amount);
    if (meaning == Meaning::kLostSamples) Drop("lost by JFR", amount);
    if (meaning == Meaning::kLostBytes)
      recording_.lost_bytes = SaturatingAdd(recording_.lost_bytes, amount);
    return meaning == Meaning::kSetting ? TakeSetting(event) : absl::OkStatus();
  }

  absl::Status TakeSetting(const Event& event) {
    constexpr size_t kMaxSettings = 1 << 20;
    if (++setting_count_ > std::min(kMaxSettings, recording_.options.max_bytes / 256))
      return absl::ResourceExhaustedError("a chunk has more settings than memory allows");
    if (setting_count_ == 1) settings() = {};
    const auto type = chunk_.types().find(event.amount.number);
    if (type == chunk_.types().end()) return absl::OkStatus();
    const absl::string_view of = type->second.name, name = chunk_.Text(event.detail);
    const bool of_execution = of == "jdk.ExecutionSample";
    const auto number = [&] {
      int64_t value = 0;
      return absl::SimpleAtoi(chunk_.Text(event.klass), &value) ? std::max<int64_t>(value, 0) : 0;
    };
    if (name == "period" && (of_execution || of == "jdk.NativeMethodSample")) {
      const absl::StatusOr<absl::Duration> period =
          ParseDuration(absl::StrReplaceAll(chunk_.Text(event.klass), {{" ", ""}}));
      // The sampler counts whole milliseconds.
      const int64_t milliseconds = std::clamp<int64_t>(
          absl::ToInt64Milliseconds(period.value_or(absl::ZeroDuration())), 1, INT32_MAX);
      if (period.value_or(absl::ZeroDuration()) > absl::ZeroDuration()) {
        (of_execution ? settings().execution : settings().native)[header_.Time(event.time.number)] =
            milliseconds * 1'000'000;
      }
    }
    if (name == "event" && of == "jdk.ActiveRecording")
      settings().event = std::string(chunk_.Text(event.klass));
    if (name == "interval" && of_execution) settings().interval = number();
    if (name == "wall" && of_execution) settings().wall = number();
    return absl::OkStatus();
  }

  absl::Status AddSample(Meaning meaning, const Event& event, Constants& constants) {
    Sample sample = {.time = header_.Time(event.time.number),
                     .thread = constants.Thread(event.thread),
                     .attributes = constants.Class(event.klass)};
    if (meaning == Meaning::kExecution && IsWallSample(event)) meaning = Meaning::kWall;
    Weigh(meaning, event, sample);
    AddContext(event, sample);
    AddSpan(event, sample);
    const bool sleeping =
        meaning == Meaning::kWall && chunk_.Text(event.detail) == "STATE_SLEEPING";
    ASSIGN_OR_RETURN(const std::optional<StackId> stack, constants.Stack(event.stack, sleeping));
    if (!stack && cut_) {
      Drop("file cut short", sample.count);
      return absl::OkStatus();
    }
    sample.stack = stack.value_or(StackId{});
    return recording_.sink.Add(sample);
  }

  void AddContext(const Event& event, Sample& sample) {
    if (event.context.number == 0 && event.span_name.number == 0) return;
    const auto [known, added] = in_context_.try_emplace(
        {sample.series, sample.attributes, event.context.number, event.span_name.number});
    if (added) {
      Series series = profile_.series(sample.series);
      series.labels = recording_.labels.Of(event.context.number);
      if (std::string name = recording_.labels.Text(event.span_name.number); !name.empty())
        series.labels.emplace("span_name", std::move(name));
      Labels attributes = profile_.attributes(sample.attributes);
      attributes.merge(TakeAttributes(series.labels));
      known->second = {profile_.AddSeries(series), profile_.AddAttributes(std::move(attributes))};
    }
    std::tie(sample.series, sample.attributes) = known->second;
  }

  void AddSpan(const Event& event, Sample& sample) {
    const TraceIds ids = {event.trace_high.number, event.trace_low.number, event.span.number};
    if (ids.empty()) return;
    const auto [known, added] = in_span_.try_emplace({sample.attributes, ids});
    if (added) {
      Labels attributes = profile_.attributes(sample.attributes);
      PutTraceIds(ids, attributes);
      known->second = profile_.AddAttributes(std::move(attributes));
    }
    sample.attributes = known->second;
  }

  // As async-profiler wrote them before it had a type for them, and does with `nobatch`.
  bool IsWallSample(const Event& event) {
    return async_profiler_ && (settings().event == "wall" ||
                               (settings().wall && chunk_.Text(event.detail) != "STATE_DEFAULT"));
  }

  void Weigh(Meaning meaning, const Event& event, Sample& sample) {
    const Settings& given = settings();
    const auto at_period = [&](absl::string_view name, absl::string_view unit, int64_t period) {
      sample.weight = std::max<int64_t>(period, 1);
      sample.series = SeriesOf(name, period > 0 ? unit : "", period);
    };
    const auto weighing = [&](absl::string_view name, absl::string_view unit, int64_t weight) {
      sample.weight = std::max<int64_t>(weight, 0);
      sample.series = SeriesOf(name, unit, 0);
    };
    switch (meaning) {
      case Meaning::kExecution:
        if (!async_profiler_)
          return at_period(kCpu, "nanoseconds", Settings::PeriodAt(given.execution, sample.time));
        for (const absl::string_view clock : {"", "cpu", "cpu-clock", "itimer", "ctimer"}) {
          if (given.event != clock) continue;
          return at_period(kCpu, "nanoseconds",
                           given.interval > 0 ? given.interval : kDefaultInterval);
        }
        return at_period(given.event, "count", given.interval);
      case Meaning::kNative:
        return at_period(kNative, "nanoseconds", Settings::PeriodAt(given.native, sample.time));
      case Meaning::kCpuTime:
        return weighing(kCpuTime, "nanoseconds", header_.Nanoseconds(event.amount.number));
      case Meaning::kWall: {
        // One event stands for all the samples of a thread that has not run since its time.
        const int64_t wanted =
            std::min<int64_t>(given.wall.value_or(given.interval), INT32_MAX * 4L);
        const int64_t period = wanted > 0 ? wanted : kDefaultWallInterval;
        sample.count = std::clamp<int64_t>(Positive(event.amount.number), 1, 1 << 30);
        sample.time = SaturatingAdd(sample.time, (sample.count - 1) * period);
        return weighing(kWall, "nanoseconds", sample.count * period);
      }
      case Meaning::kMonitor:
      case Meaning::kPark: {
        const Labels& klass = profile_.attributes(sample.attributes);
        const bool lock =
            meaning == Meaning::kMonitor || (!klass.empty() && IsLockClass(klass.begin()->second));
        weighing(lock ? kMutex : kBlock, "nanoseconds", header_.Nanoseconds(event.amount.number));
        sample.time = SaturatingAdd(sample.time, sample.weight);
        return;
      }
      default:  // an allocation, which stands for its whole buffer if it needed a new one
        return weighing(
            kAllocated, "bytes",
            Positive(event.detail.number != 0 ? event.detail.number : event.amount.number));
    }
  }

  SeriesId SeriesOf(absl::string_view event, absl::string_view unit, int64_t period) {
    const auto [known, added] = series_.try_emplace({event, period});
    if (added) known->second = profile_.AddSeries({std::string(event), std::string(unit), period});
    return known->second;
  }

  void Drop(const char* reason, int64_t count) {
    if (count > 0) profile_.drops[reason] = SaturatingAdd(profile_.drops[reason], count);
  }

  Recording& recording_;
  Profile& profile_;
  const Header& header_;
  const bool cut_;
  Chunk chunk_;
  absl::flat_hash_map<uint64_t, std::pair<Meaning, EventPicker>> kinds_;  // by type id
  // What a series and attributes become in a context, and then in a span.
  absl::flat_hash_map<std::tuple<SeriesId, AttributesId, uint64_t, uint64_t>,
                      std::pair<SeriesId, AttributesId>>
      in_context_;
  absl::flat_hash_map<std::pair<AttributesId, TraceIds>, AttributesId> in_span_;
  absl::flat_hash_map<std::pair<absl::string_view, int64_t>, SeriesId> series_;
  bool async_profiler_ = false;
  bool has_every_allocation_ = false;
  size_t setting_count_ = 0;
};

// Readers take the event of the first sample. An event that kOrder lacks was asked for by name.
void OrderEvents(Profile& profile) {
  std::vector<size_t> ranks(profile.series_count());
  for (uint32_t id = 0; id < ranks.size(); ++id) {
    const auto* found = std::ranges::find(kOrder, profile.series(SeriesId{id}).event);
    ranks[id] = found == std::end(kOrder) ? 0 : 1 + (found - kOrder);
  }
  auto next = profile.samples.begin();
  for (size_t rank = 0; rank <= std::size(kOrder); ++rank) {
    const auto first = std::find_if(next, profile.samples.end(), [&](const Sample& sample) {
      return ranks[Index(sample.series)] == rank;
    });
    if (first != profile.samples.end()) next = std::rotate(next, first, first + 1);
  }
}

// Gives whether the file goes on.
absl::StatusOr<bool> ReadChunk(Input& input, Recording& recording) {
  const ReadOptions& options = recording.options;
  Profile& profile = recording.profile;
  const absl::string_view start = input.Peek(Header::kSize);
  if (start.empty()) return false;
  if (start.size() < Header::kSize || !absl::StartsWith(start, {"FLR\0", 4})) {
    if (profile.samples.empty()) return absl::DataLossError("the JFR file is cut short");
    RETURN_IF_ERROR(Tolerate(options, "its last chunk is unfinished"));
    return false;
  }
  const Header header(start);
  if (header.major != 2) {
    return absl::UnimplementedError(absl::StrCat("it is in version ", header.major,
                                                 " of JFR's format, from Oracle's JDK 10 or older; "
                                                 "OpenJDK 8 and 11 onwards write version 2"));
  }
  if (header.nanoseconds_per_tick == 0) throw Malformed{"its clock has no rate"};
  // An unfinished chunk has no size yet, or one that is far too large.
  const uint64_t size = header.size <= Header::kSize ? UINT64_MAX : header.size;
  const size_t wanted = std::min<uint64_t>(size, options.max_bytes);
  const absl::string_view bytes = input.Peek(wanted).substr(0, wanted);
  if (bytes.size() == wanted && wanted < size) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a chunk is larger than the limit of ", FormatSize(options.max_bytes)));
  }
  const bool cut = bytes.size() < size;
  const absl::string_view body = bytes.substr(std::min(bytes.size(), Header::kSize));
  RETURN_IF_ERROR(ChunkReader(recording, header, body, cut).Read());
  input.Skip(bytes.size());
  if (profile.start_time == 0 || header.start < profile.start_time)
    profile.start_time = header.start;
  profile.end_time = std::max(profile.end_time, SaturatingAdd(header.start, header.duration));
  if (!cut) return true;
  if (profile.samples.empty()) {
    return absl::DataLossError(
        "the JFR file is cut short before its stacks; was it still being written?");
  }
  RETURN_IF_ERROR(Tolerate(options, "it is cut short"));
  return false;
}

}  // namespace
}  // namespace jfr

absl::Status ReadJfr(Input& input, const ReadOptions& options, Profile& profile) {
  return ReadLabelledJfr(input, "", options, profile);
}

absl::Status ReadLabelledJfr(Input& input, absl::string_view labels, const ReadOptions& options,
                             Profile& profile) {
  std::optional<jfr::Recording> recording;
  try {
    recording.emplace(labels, options, profile);
    for (bool more = true; more;) {
      ASSIGN_OR_RETURN(more, jfr::ReadChunk(input, *recording));
    }
  } catch (const jfr::ContextLabels::TooLarge&) {
    return absl::ResourceExhaustedError("the recording's labels spell out too large");
  } catch (const jfr::Malformed& malformed) {
    const std::string what = absl::StrCat("the JFR file is invalid: ", malformed.what);
    if (profile.samples.empty() || !options.warn) return absl::InvalidArgumentError(what);
    options.warn(what + "; the rest of it is left out");
  }
  jfr::OrderEvents(profile);
  if (recording && recording->lost_bytes > 0) {
    const std::string& note = profile.notes["JFR"] =
        absl::StrCat("the JVM lost ", FormatSize(recording->lost_bytes), " of events");
    if (options.warn) options.warn(note);
  }
  if (profile.samples.empty() && options.warn)
    options.warn("it has no samples of CPU, wall time, allocations or locks");
  return absl::OkStatus();
}

}  // namespace brazier

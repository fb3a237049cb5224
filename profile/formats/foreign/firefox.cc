// The Firefox Profiler's "processed" format, in which each table is an object of columns. Its
// readers upgrade any earlier version. 60 is the first in which threads share their stacks.
#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "profile/common_prefix.h"
#include "profile/formats/common/json.h"
#include "profile/formats/foreign/foreign.h"
#include "profile/own_code.h"
#include "profile/waits.h"

namespace brazier {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

// The first that is grey is the default.
enum Category : uint8_t { kOther, kNative, kKernel, kGenerated, kLanguage, kWait };
constexpr char kCategories[] =
    R"([{"name":"Other","color":"grey","subcategories":["Other"]},)"
    R"({"name":"Native","color":"yellow","subcategories":["Other"]},)"
    R"({"name":"Kernel","color":"orange","subcategories":["Other"]},)"
    R"({"name":"JIT","color":"lightgreen","subcategories":["Other"]},)"
    R"({"name":"Language","color":"green","subcategories":["Other"]},)"
    R"({"name":"Waiting","color":"lightblue","subcategories":["Other"]}])";

Category CategoryOf(FrameKind kind) {
  if (IsLanguage(kind)) return kLanguage;
  if (kind == FrameKind::kNative) return kNative;
  if (kind == FrameKind::kKernel) return kKernel;
  if (kind == FrameKind::kJit) return kGenerated;
  return kind == FrameKind::kState ? kWait : kOther;
}

std::string OrNull(uint32_t number, uint32_t none = kNone) {
  return number == none ? "null" : absl::StrCat(number);
}

std::string Milliseconds(int64_t nanoseconds) { return FormatDecimal(nanoseconds, 6); }

// Numbers distinct values in the order in which they come.
template <typename T>
struct Numbered {
  uint32_t Add(const T& value) {
    const auto [entry, added] = numbers.try_emplace(value, values.size());
    if (added) values.push_back(value);
    return entry->second;
  }

  absl::flat_hash_map<T, uint32_t> numbers;
  std::vector<T> values;
};

class FirefoxWriter {
 public:
  FirefoxWriter(const Profile& profile, const WriteOptions& options, const PieceSink& sink)
      : profile_(profile), counting_(profile, options.event), sink_(sink) {
    for (const Sample& sample : profile.samples) {
      if (!counting_.Includes(sample)) continue;
      const Series& series = profile.series(sample.series);
      tracks_[{ProcessOf(series), sample.thread}].push_back(&sample);
      if (Start(sample) > 0) start_ = start_ == 0 ? Start(sample) : std::min(start_, Start(sample));
      if (series.unit == "nanoseconds" && series.period > 0)
        period_ = period_ == 0 ? series.period : std::min(period_, series.period);
    }
    start_ -= start_ % 1'000'000;
    BuildStacks();
  }

  absl::Status Write(const std::string& title) {
    Put(R"({"meta":{"preprocessedProfileVersion":60,"version":32,"product":)",
        JsonQuoted(title.empty() ? "Brazier" : title), R"(,"importedFrom":"Brazier","interval":)",
        Milliseconds(period_ > 0 ? period_ : 1'000'000), R"(,"startTime":)", Milliseconds(start_),
        R"(,"processType":0,"stackwalk":1,"debug":false,"symbolicated":true,)",
        R"("symbolicationNotSupported":true,"keepProfileThreadOrder":true,)",
        R"("sourceCodeIsNotOnSearchfox":true,"markerSchema":[],"categories":)", kCategories);
    if (has_cpu_time())
      Put(R"(,"sampleUnits":{"time":"ms","eventDelay":"ms","threadCPUDelta":"ns"})");
    Put(R"(},"libs":[],"pages":[],"shared":{)");
    PutShared();
    Put(R"(},"threads":[)");
    for (auto track = tracks_.begin(); track != tracks_.end(); ++track) {
      if (track != tracks_.begin()) Put(",");
      PutThread(track->first.first, profile_.thread(track->first.second), track->second);
    }
    Put("]}\n");
    return status_.ok() ? sink_(out_) : status_;
  }

 private:
  using Function = std::tuple<StringId, StringId, StringId, uint32_t, bool>;
  enum { kName, kFile, kModule, kStartLine, kIsLanguage };

  // The program's name and the container's, which are in the series.
  using Process = std::pair<absl::string_view, absl::string_view>;
  static Process ProcessOf(const Series& series) {
    const auto name = series.labels.find("process");
    return {ContainerName(series),
            name == series.labels.end() ? absl::string_view() : name->second};
  }

  bool has_cpu_time() const { return counting_.event() == "cpu" && period_ > 0; }

  // A wait is stamped with its end.
  int64_t Start(const Sample& sample) const {
    const bool waits = IsWaitEvent(counting_.event()) && sample.time > 0 && sample.weight > 0;
    return waits && sample.weight < sample.time ? sample.time - sample.weight
                                                : std::max<int64_t>(sample.time, 0);
  }

  // Makes the tree of calls. In sorted stacks, each shares all that it can with the one before.
  void BuildStacks() {
    leaves_.assign(profile_.stack_count(), kNone);
    std::vector<StackId> stacks;
    for (const auto& [track, samples] : tracks_) {
      for (const Sample* sample : samples) {
        if (std::exchange(leaves_[Index(sample->stack)], 0) == kNone)
          stacks.push_back(sample->stack);
      }
    }
    std::ranges::sort(stacks, {}, [&](StackId id) { return profile_.stack(id); });
    std::vector<uint32_t> path;
    absl::Span<const FrameId> last;
    for (const StackId id : stacks) {
      const absl::Span<const FrameId> stack = profile_.stack(id);
      path.resize(CommonPrefix(stack, last));
      while (path.size() < stack.size()) {
        nodes_.emplace_back(path.empty() ? kNone : path.back(), frames_.Add(stack[path.size()]));
        path.push_back(nodes_.size() - 1);
      }
      // The profiler leaves out a sample that has no stack.
      if (stack.empty()) nodes_.emplace_back(kNone, frames_.Add(FrameId{}));
      leaves_[Index(id)] = stack.empty() ? nodes_.size() - 1 : path.back();
      last = stack;
    }
  }

  void PutShared() {
    Numbered<Function> functions;
    Numbered<StringId> strings, files, modules;
    Put(R"("stackTable":{"length":)", nodes_.size());
    Column("prefix", nodes_, [](const auto& node) { return OrNull(node.first); });
    Column("frame", nodes_, [](const auto& node) { return node.second; });

    const std::vector<FrameId>& frames = frames_.values;
    Put(R"(},"frameTable":{"length":)", frames.size());
    Column("func", frames, [&](FrameId id) {
      const Frame& f = profile_.frame(id);
      return functions.Add({f.name, f.file, f.module, f.start_line, IsLanguage(f.kind)});
    });
    Column("category", frames, [&](FrameId id) { return +CategoryOf(profile_.frame(id).kind); });
    Column("line", frames, [&](FrameId id) { return OrNull(profile_.frame(id).line, 0); });
    Constants(frames.size(), "-1", {"address"});
    Constants(frames.size(), "0", {"inlineDepth", "subcategory", "innerWindowID"});
    Constants(frames.size(), "null", {"nativeSymbol", "column"});

    Put(R"(},"funcTable":{"length":)", functions.values.size());
    Column("name", functions.values, [&](const Function& f) { return strings.Add(get<kName>(f)); });
    Column("isJS", functions.values,
           [](const Function& f) { return get<kIsLanguage>(f) ? "true" : "false"; });
    Column("resource", functions.values, [&](const Function& f) {
      return get<kModule>(f) == StringId{} ? -1 : int64_t{modules.Add(get<kModule>(f))};
    });
    Column("source", functions.values, [&](const Function& f) {
      return OrNull(get<kFile>(f) == StringId{} ? kNone : files.Add(get<kFile>(f)));
    });
    Column("lineNumber", functions.values,
           [](const Function& f) { return OrNull(get<kStartLine>(f), 0); });
    Constants(functions.values.size(), "false", {"relevantForJS"});
    Constants(functions.values.size(), "null", {"columnNumber"});

    const auto string = [&](StringId id) { return strings.Add(id); };
    Put(R"(},"resourceTable":{"length":)", modules.values.size());
    Column("name", modules.values, string);
    Constants(modules.values.size(), "1", {"type"});  // a library
    Constants(modules.values.size(), "null", {"lib", "host"});
    Put(R"(},"sources":{"length":)", files.values.size());
    Column("filename", files.values, string);
    Constants(files.values.size(), "null", {"uuid"});
    Put(R"(},"nativeSymbols":{"length":0)");
    Constants(0, "", {"libIndex", "address", "name", "functionSize"});
    Put("}");
    Column("stringArray", strings.values, [&](StringId id) {
      return JsonQuoted(id == StringId{} ? "[no stack]" : profile_.string(id));
    });
  }

  void PutThread(const Process& process, const Thread& thread,
                 std::vector<const Sample*>& samples) {
    std::ranges::stable_sort(samples, {}, [&](const Sample* sample) { return Start(*sample); });
    const auto [container, program] = process;
    const absl::string_view name = profile_.string(thread.name);
    std::string title = program.empty() ? absl::StrCat("PID ", thread.pid) : std::string(program);
    if (!container.empty()) title = absl::StrCat(container, ": ", title);
    // Each track needs its own TID, but threads change their names, and nodes have the same ids.
    const uint32_t earlier = tids_[thread.tid]++;
    const bool in_time = counting_.name() == "microseconds" || counting_.name() == "nanoseconds";
    Put(R"({"name":)", JsonQuoted(name.empty() ? "[unknown]" : name), R"(,"processName":)",
        JsonQuoted(title), R"(,"pid":)",
        JsonQuoted(absl::StrCat(container, container.empty() ? "" : "/", thread.pid)), R"(,"tid":)",
        earlier == 0 ? absl::StrCat(thread.tid)
                     : absl::StrCat("\"", thread.tid, ".", earlier, "\""),
        R"(,"isMainThread":)", thread.tid == thread.pid && earlier == 0 ? "true" : "false",
        R"(,"processType":"default","processStartupTime":0,"processShutdownTime":null,)",
        R"("registerTime":0,"unregisterTime":null,"pausedRanges":[],"markers":{"length":0)");
    Constants(0, "", {"data", "name", "startTime", "endTime", "phase", "category"});
    Put(R"(},"samples":{"length":)", samples.size(), R"(,"weightType":")",
        in_time                       ? "tracing-ms"
        : counting_.name() == "bytes" ? "bytes"
                                      : "samples",
        "\"");
    Column("stack", samples, [&](const Sample* s) { return leaves_[Index(s->stack)]; });
    Column("time", samples,
           [&](const Sample* s) { return Milliseconds(std::max<int64_t>(Start(*s) - start_, 0)); });
    Column("weight", samples, [&](const Sample* s) {
      const int64_t weight = counting_.Weight(*s);
      return in_time ? Milliseconds(weight)
                     : FormatDecimal(counting_.Count(weight), counting_.decimals());
    });
    if (has_cpu_time())  // which gives the track its height
      Column("threadCPUDelta", samples, [](const Sample* s) { return s->weight; });
    Put("}}");
  }

  template <typename Rows, typename Cell>
  void Column(absl::string_view name, const Rows& rows, Cell cell) {
    Put(",\"", name, "\":[");
    for (size_t i = 0; i < rows.size() && status_.ok(); ++i) Put(i == 0 ? "" : ",", cell(rows[i]));
    Put("]");
  }

  void Constants(size_t rows, const char* value, std::initializer_list<const char*> names) {
    for (const char* name : names)
      Column(name, std::vector<bool>(rows), [&](bool) { return value; });
  }

  template <typename... Parts>
  void Put(const Parts&... parts) {
    constexpr size_t kPiece = 128 << 10;
    absl::StrAppend(&out_, parts...);
    if (out_.size() < kPiece) return;
    if (status_.ok()) status_ = sink_(out_);
    out_.clear();
  }

  const Profile& profile_;
  const Counting counting_;
  const PieceSink& sink_;
  std::string out_;
  absl::Status status_;

  std::map<std::pair<Process, ThreadId>, std::vector<const Sample*>> tracks_;
  absl::flat_hash_map<int32_t, uint32_t> tids_;
  int64_t start_ = 0;
  int64_t period_ = 0;
  Numbered<FrameId> frames_;
  std::vector<std::pair<uint32_t, uint32_t>> nodes_;  // each with its parent and frame
  std::vector<uint32_t> leaves_;                      // by stack
};

}  // namespace

absl::Status StreamFirefox(const Profile& profile, const WriteOptions& options,
                           const PieceSink& sink) {
  return FirefoxWriter(profile, options, sink).Write(options.title);
}

}  // namespace brazier

// The routes that take profiles, as people and Pyroscope's clients send them.
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/compress.h"
#include "base/http/multipart.h"
#include "collector/http/json.h"
#include "collector/http/pyroscope/connect.h"
#include "collector/http/pyroscope/profile_types.h"
#include "collector/ingest/admission.h"
#include "collector/ingest/cumulative.h"
#include "collector/ingest/repeats.h"
#include "collector/ingest/uploads.h"
#include "profile/fold.h"
#include "profile/formats/common/reader.h"
#include "profile/formats/common/wire.h"
#include "profile/formats/foreign/foreign.h"
#include "profile/formats/formats.h"
#include "profile/levels.h"
#include "profile/merge.h"
#include "profile/normalize.h"
#include "proto/pyroscope.pb.h"

namespace brazier {
namespace {

constexpr size_t kMaxConfigBytes = 64 << 10;
constexpr size_t kMaxPushedFiles = 1024;
constexpr absl::string_view kUnitsOfSdks[] = {"",           "count",        "objects",
                                              "goroutines", "lock_samples", "lock_nanoseconds"};

// The readers stream, so text that inflates without end would fill no memory and never finish.
absl::StatusOr<Profile> ReadBounded(absl::string_view body, const ReadOptions& options) {
  if (!IsCompressed(body)) return ReadProfile(body, options);
  ASSIGN_OR_RETURN(const std::string plain, Inflate(body, options.max_bytes));
  if (IsCompressed(plain)) return absl::InvalidArgumentError("the body is compressed twice");
  return ReadProfile(plain, options);
}

size_t MaxProfileBytes(const Call& call) { return 4 * call.options.max_upload; }

// With `warnings`, it survives what it can, and says so there.
absl::StatusOr<Profile> ReadUpload(const Call& call, absl::string_view body,
                                   std::string* warnings = nullptr) {
  return WithinMemory<Profile>(body.size(), MaxProfileBytes(call), [&](size_t limit) {
    if (warnings == nullptr) return ReadBounded(body, {limit});
    warnings->clear();
    return ReadBounded(body, {limit, [&](const std::string& text) { AddClause(*warnings, text); }});
  });
}

// What the SDK for Java sends. It compresses the recording, and may compress the labels.
absl::StatusOr<Profile> ReadJfrForm(const Call& call, absl::string_view jfr,
                                    absl::string_view labels) {
  const auto read = [&](size_t limit) -> absl::StatusOr<Profile> {
    std::string plain[2];
    absl::string_view parts[2] = {jfr, labels};
    for (const int i : {0, 1}) {
      if (!IsCompressed(parts[i])) continue;
      ASSIGN_OR_RETURN(plain[i], Inflate(parts[i], limit));
      parts[i] = plain[i];
    }
    if (!absl::StartsWith(parts[0], {"FLR\0", 4}))
      return absl::InvalidArgumentError("the form's part 'jfr' is not a flight recording");
    RETURN_IF_ERROR(ReserveMemory(5 * limit));
    Profile profile;
    RETURN_IF_ERROR(
        ReadLabelledJfr(*Input::FromBytes(parts[0], limit), parts[1], {limit}, profile));
    return profile;
  };
  return WithinMemory<Profile>(jfr.size() + labels.size(), MaxProfileBytes(call), read);
}

ServerResponse Unreadable(const absl::Status& why) {
  return ErrorResponse(absl::IsResourceExhausted(why) ? 413
                       : absl::IsOutOfRange(why)      ? 422
                                                      : 400,
                       why.message());
}

// Old SDKs put the event after the application's name, as in "cart.alloc_space".
void TakeEventFromName(Upload& upload) {
  std::string& name = upload.labels["service_name"];
  const size_t dot = name.rfind('.');
  if (dot == name.npos || dot == 0) return;
  for (const absl::string_view event :
       {"cpu", "itimer", "wall", "alloc_objects", "alloc_space", "inuse_objects", "inuse_space",
        "goroutines", "mutex_count", "mutex_duration", "block_count", "block_duration"}) {
    if (name.compare(dot + 1, name.npos, event.data()) != 0) continue;
    upload.event = event == "itimer" ? "cpu" : std::string(event);
    upload.unit = event == "wall" ? "samples" : "";
    name.resize(dot);
    return;
  }
}

std::string AsLevel(const std::string& event) {
  return IsLevel(event) ? event : event + kLevelSuffix;
}

absl::StatusOr<Upload> UploadOf(const Call& call) {
  const ServerRequest& request = call.request;
  for (const char* format : {"trie", "tree", "lines"}) {
    if (request.parameter("format") != format) continue;
    return absl::UnimplementedError(
        absl::StrCat("the format ", format, " is not supported; send pprof, JFR or folded stacks"));
  }
  Upload upload;
  ASSIGN_OR_RETURN(upload.labels, ParseApplication(request.parameter("name")));
  TakeEventFromName(upload);
  // SDKs send 0 with profiles that are not of time.
  if (request.parameter("sampleRate") != "0") {
    ASSIGN_OR_RETURN(upload.sample_rate, call.Number("sampleRate", upload.sample_rate, 1'000'000));
  }
  ASSIGN_OR_RETURN(const Millis until, call.Time("until", 0));
  ASSIGN_OR_RETURN(const Millis from, call.Time("from", until - 1));
  if (from >= 0) upload.from = from;
  upload.length = until - from;
  if (!request.parameter("event").empty()) upload.event = request.parameter("event");
  if (request.parameter("aggregationType") == "average") upload.event = AsLevel(upload.event);
  const std::string& unit = request.parameter("units");
  if (std::ranges::count(kUploadUnits, unit) > 0) {
    upload.unit = unit;
  } else if (std::ranges::count(kUnitsOfSdks, unit) == 0) {
    return BadParameter("units", "give one of " + absl::StrJoin(kUploadUnits, ", "));
  }
  if (unit == "lock_nanoseconds") upload.unit = "nanoseconds";
  if (unit == "cycles") {  // as perf's own files are read
    upload.unit = "count";
    if (upload.event == "cpu") upload.event = "cycles";
  }
  return upload;
}

// Bare numbers are taken for a count, which beside another unit would fail every query of both.
absl::Status CheckGuessedUnit(Call& call, const Upload& upload, const Profile& profile) {
  if (!call.request.parameter("units").empty() || IsTimed(upload.event) ||
      profile.samples.empty() || !profile.series(profile.samples[0].series).unit.empty()) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const SeriesGroups found, reader->FindSeries({.event = upload.event}, {}));
  call.reader.reset();
  for (const Series& stored : found.groups) {
    if (stored.unit == "count") continue;
    return absl::InvalidArgumentError(
        absl::StrCat("the event ", stored.event, " is stored in ", stored.unit,
                     ", and the file names no unit; give --unit (units= in the API)"));
  }
  return absl::OkStatus();
}

// Of the profile's events, those that Go counts from the process's start.
CumulativeEvents CumulativeInGo(const Profile& profile, bool with_locks) {
  CumulativeEvents events;
  for (const std::string& event : Events(profile)) {
    const bool of_locks = absl::StartsWith(event, "mutex_") || absl::StartsWith(event, "block_") ||
                          event == "contentions" || event == "delay";
    if (event == "alloc_objects" || event == "alloc_space" || (with_locks && of_locks))
      events.insert(event);
  }
  return events;
}

// Gives its value, or "". "true" asks the server for differences, and "false" says that it has
// them.
std::string TakeDelta(Labels& labels) {
  const auto label = labels.extract("__delta__");
  return label ? label.mapped() : "";
}

// The form's sample_type_config says, by sample type, what to call it and how to add it up.
absl::StatusOr<CumulativeEvents> ApplyConfig(absl::string_view text, Profile& profile) {
  const Json config = text.size() <= kMaxConfigBytes ? Json::parse(text, nullptr, false) : Json();
  if (!config.is_object()) return BadParameter("sample_type_config", "give up to 64 KiB of JSON");
  CumulativeEvents cumulative;
  EditSeries(profile, [&](Series& series) {
    const auto entry = config.find(series.event);
    if (entry == config.end() || !entry->is_object()) return;
    const Json shown = entry->value("display-name", Json());
    // Only "mutex_count" and its kin say more than the sample type does.
    if (shown.is_string()) {
      const std::string name = shown;
      series.event = PushedEvent(name.substr(0, name.find('_')), series.event);
    }
    if (entry->value("aggregation", Json()) == "average") series.event = AsLevel(series.event);
    if (entry->value("cumulative", Json()) == true && !IsLevel(series.event))
      cumulative.insert(series.event);
  });
  return cumulative;
}

// Read field by field: parsed whole, a request of many empty parts would take a hundredfold.
class PushReader {
 public:
  PushReader(size_t max_bytes, Baselines::Update& baselines)
      : options_{.max_bytes = max_bytes}, baselines_(baselines) {}

  absl::StatusOr<Profile> Read(absl::string_view request) try {
    using pyroscope::PushRequest;
    for (wire::Reader in = wire::Open(request); in.next(PushRequest::kSeriesFieldNumber);) {
      const absl::string_view series = wire::Bytes(in);
      ASSIGN_OR_RETURN(const Labels labels, LabelsOf(series));
      for (auto files = wire::Open(series); files.next(PushRequest::Series::kSamplesFieldNumber);)
        RETURN_IF_ERROR(Add(labels, wire::Bytes(files)));
    }
    return std::move(all_);
  } catch (const protozero::exception&) {
    return absl::InvalidArgumentError("the request is malformed or cut short");
  }

 private:
  static absl::string_view TextOf(absl::string_view message, uint32_t field) {
    wire::Reader in = wire::Open(message);
    return in.next(field) ? wire::Bytes(in) : "";
  }

  static absl::StatusOr<Labels> LabelsOf(absl::string_view series) {
    Labels labels;
    for (auto in = wire::Open(series);
         in.next(pyroscope::PushRequest::Series::kLabelsFieldNumber);) {
      const absl::string_view label = wire::Bytes(in);
      RETURN_IF_ERROR(ReserveMemory(label.size()));
      labels.emplace(TextOf(label, pyroscope::Label::kNameFieldNumber),
                     TextOf(label, pyroscope::Label::kValueFieldNumber));
      if (labels.size() > kMaxLabels)
        return absl::InvalidArgumentError("a series has too many labels");
    }
    return labels;
  }

  absl::Status Add(const Labels& labels, absl::string_view entry) {
    using File = pyroscope::PushRequest::File;
    absl::string_view file = TextOf(entry, File::kRawProfileFieldNumber);
    if (++files_ > kMaxPushedFiles)
      return absl::ResourceExhaustedError("the request has over 1,024 profiles");
    // One allowance for all the files, or a thousand small ones could each inflate to the limit.
    std::string plain;
    if (IsCompressed(file)) {
      ASSIGN_OR_RETURN(plain, Inflate(file, options_.max_bytes - inflated_));
      inflated_ += plain.size();
      file = plain;
    }
    if (IsCompressed(file)) return absl::InvalidArgumentError("a profile is compressed twice");
    RETURN_IF_ERROR(ReserveMemory(4 * options_.max_bytes));
    ASSIGN_OR_RETURN(Profile profile, ReadProfile(file, options_));
    Upload upload = {labels};
    const std::string delta = TakeDelta(upload.labels);
    absl::string_view name = LabelValue(labels, "__name__");
    const bool of_differences = absl::ConsumePrefix(&name, "godeltaprof_") || delta == "false";
    // Alloy subtracts its last scrape even from that of a process which has restarted since.
    std::erase_if(profile.samples, [](const Sample& sample) { return sample.weight < 0; });
    EditSeries(profile, [&](Series& series) { series.event = PushedEvent(name, series.event); });
    if (!name.empty() && name != "process_cpu") upload.event = std::string(name);
    if (name == "wall") upload.unit = "samples";
    ASSIGN_OR_RETURN(profile, PrepareUpload(std::move(profile), upload));
    // By Pyroscope's rule, Go's allocations are cumulative unless they say otherwise.
    if (!of_differences && (name == "memory" || delta == "true")) {
      RETURN_IF_ERROR(
          baselines_.Subtract(upload.labels, CumulativeInGo(profile, delta == "true"), profile));
    }
    Identify(profile, TextOf(entry, File::kIDFieldNumber), files_);
    Merge(profile, all_);
    return CheckSize(all_, options_);
  }

  const ReadOptions options_;
  Baselines::Update& baselines_;
  Profile all_;
  size_t files_ = 0, inflated_ = 0;
};

}  // namespace

Answer PostUpload(Call& call) {
  RETURN_IF_ERROR(call.user.Require(Right::kCapture, ""));
  // A person is there to read what was skipped, as with `brazier view`.
  std::string warnings;
  absl::StatusOr<Profile> profile = ReadUpload(call, call.request.body, &warnings);
  if (!profile.ok()) return Unreadable(profile.status());
  const std::string id = NewCaptureId();
  RETURN_IF_ERROR(StoreAsCapture(call.backend.queue, *std::move(profile), id,
                                 call.request.parameter("name"), warnings));
  return CaptureMade(call, id, 201);
}

Answer PostIngest(Call& call) {
  ASSIGN_OR_RETURN(Upload upload, UploadOf(call));
  const bool wants_differences = TakeDelta(upload.labels) == "true";
  std::map<std::string, absl::string_view> parts = {{"profile", call.request.body}};
  if (const std::string& type = call.request.header("content-type"); IsMultipart(type)) {
    ASSIGN_OR_RETURN(parts, FormParts(type, call.request.body));
    if (!parts.contains("profile") && !parts.contains("jfr"))
      return absl::InvalidArgumentError("the form needs a part named 'profile' or 'jfr'");
  }
  const bool is_jfr = parts.contains("jfr");
  absl::StatusOr<Profile> profile = is_jfr ? ReadJfrForm(call, parts["jfr"], parts["labels"])
                                           : ReadUpload(call, parts["profile"]);
  if (!profile.ok()) return Unreadable(profile.status());
  // SDKs cut `from` to a whole second, which would shift every sample of a file that knows better.
  if (is_jfr && upload.from &&
      std::abs(profile->start_time / kNanosPerMilli - *upload.from) < 2 * kSecond) {
    upload.from.reset();
  }
  CumulativeEvents cumulative;
  const auto prepare = [&](Profile file) -> absl::StatusOr<Profile> {
    if (parts.contains("sample_type_config")) {
      ASSIGN_OR_RETURN(CumulativeEvents marked, ApplyConfig(parts["sample_type_config"], file));
      cumulative.merge(marked);
    }
    RETURN_IF_ERROR(CheckGuessedUnit(call, upload, file));
    return PrepareUpload(std::move(file), upload);
  };
  ASSIGN_OR_RETURN(Profile prepared, prepare(*std::move(profile)));
  if (wants_differences || parts.contains("prev_profile"))
    cumulative.merge(CumulativeInGo(prepared, true));

  Baselines::Update baselines(call.backend.baselines);
  if (parts.contains("prev_profile")) {
    absl::StatusOr<Profile> previous = ReadUpload(call, parts["prev_profile"]);
    if (!previous.ok()) return Unreadable(previous.status());
    ASSIGN_OR_RETURN(const Profile baseline, prepare(*std::move(previous)));
    RETURN_IF_ERROR(SubtractPrevious(baseline, cumulative, prepared));
  } else {
    RETURN_IF_ERROR(baselines.Subtract(upload.labels, cumulative, prepared));
  }
  // SDKs retry. A person who uploads a file again, perhaps after deleting it, wants it stored.
  // A recording needs no id of its own, since each event has its thread and time.
  if (!call.request.parameter("spyName").empty()) Identify(prepared, is_jfr ? "jfr" : "", 0);
  ASSIGN_OR_RETURN(const int64_t samples, StoreUpload(call.backend.queue, prepared));
  baselines.Commit();
  return JsonResponse({{"samples", samples}});
}

Answer PusherPush(Call& call) {
  ASSIGN_OR_RETURN(
      const std::string request,
      ConnectBytes(call, *pyroscope::PushRequest::descriptor(), call.options.max_upload));
  std::optional<Baselines::Update> baselines;
  const absl::StatusOr<Profile> profile =
      WithinMemory<Profile>(request.size(), MaxProfileBytes(call), [&](size_t limit) {
        return PushReader(limit, baselines.emplace(call.backend.baselines)).Read(request);
      });
  if (absl::IsUnimplemented(profile.status()) || absl::IsUnavailable(profile.status()))
    return profile.status();
  if (!profile.ok()) return Unreadable(profile.status());
  RETURN_IF_ERROR(StoreUpload(call.backend.queue, *profile).status());
  baselines->Commit();
  return ConnectAnswer(call, pyroscope::Empty());
}

}  // namespace brazier

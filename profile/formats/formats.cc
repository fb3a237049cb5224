#include "profile/formats/formats.h"

#include <fcntl.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file.h"
#include "profile/formats/bpftrace.h"
#include "profile/formats/common/reader.h"
#include "profile/formats/data.h"
#include "profile/formats/folded.h"
#include "profile/formats/foreign/foreign.h"
#include "profile/formats/other_tools.h"
#include "profile/formats/perf/perf_data.h"
#include "profile/formats/perf/perf_script.h"
#include "profile/formats/pprof.h"
#include "profile/formats/speedscope.h"
#include "profile/views/flame.h"

namespace brazier {
namespace {

absl::Status AsData(const Profile& profile, const WriteOptions&, const PieceSink& sink) {
  return sink(WriteData(profile));
}

absl::Status AsPprof(const Profile& profile, const WriteOptions&, const PieceSink& sink) {
  return sink(WritePprof(profile));
}

absl::Status AsPerfScript(const Profile& profile, const WriteOptions&, const PieceSink& sink) {
  return StreamPerfScript(profile, sink);
}

absl::Status AsSpeedscope(const Profile& profile, const WriteOptions& options,
                          const PieceSink& sink) {
  return sink(WriteSpeedscope(profile, options));
}

absl::Status AsFolded(const Profile& profile, const WriteOptions& options, const PieceSink& sink) {
  return StreamFolded(Fold(profile, {.group_by = options.group_by, .event = options.event}), sink);
}

absl::Status AsSvg(const Profile& profile, const WriteOptions& options, const PieceSink& sink) {
  FlameOptions flame;
  if (!options.title.empty()) flame.title = options.title;
  flame.captions = FlameCaptions(profile, options.event);
  return StreamFlameSvg(Fold(profile, {.group_by = options.group_by,
                                       .event = options.event,
                                       .order = StackOrder::kFrames,
                                       .merge_pools = true}),
                        flame, sink);
}

absl::Status AsHtml(const Profile& profile, const WriteOptions& options, const PieceSink& sink) {
  if (!options.write_html) return absl::UnimplementedError("HTML cannot be written here");
  ASSIGN_OR_RETURN(const std::string page, options.write_html(profile, options));
  return sink(page);
}

constexpr char kBinary[] = "application/octet-stream";
constexpr char kJson[] = "application/json";
constexpr char kText[] = "text/plain; charset=utf-8";

// Content is tried in this order, from the surest sign to the loosest.
constexpr Format kFormats[] = {
    {"svg", ".svg", "image/svg+xml", false, AsSvg},
    {"html", ".html", "text/html; charset=utf-8", true, AsHtml},
    {"data", ".data", kBinary, true, AsData, IsData, ReadDataStream},
    {"perf.data", nullptr, kBinary, true, nullptr, IsPerfData, ReadPerfData},
    {"jfr", nullptr, kBinary, true, nullptr, IsJfr, ReadJfr},
    {"pprof", ".pb.gz", kBinary, true, AsPprof, IsPprof, ReadPprof},
    {"firefox", ".firefox.json", kJson, false, StreamFirefox},
    {"cpuprofile", nullptr, kJson, true, nullptr, IsCpuProfile, ReadCpuProfile},
    {"speedscope", ".speedscope.json", kJson, false, AsSpeedscope, IsSpeedscope, ReadSpeedscope},
    {"bpftrace", nullptr, kText, true, nullptr, IsBpftrace, ReadBpftrace},
    {"bcc", nullptr, kText, false, nullptr, IsBcc, ReadBcc},
    {"dtrace", nullptr, kText, false, nullptr, IsDtrace, ReadDtrace},
    {"perf-script", nullptr, kText, true, AsPerfScript, IsPerfScript, ReadPerfScript},
    {"folded", ".folded", kText, false, AsFolded, IsFolded, ReadFolded},
};

constexpr char kReadable[] =
    "perf script text, perf.data, folded stacks, pprof, JFR, .cpuprofile, speedscope, the text of "
    "bpftrace, bcc or DTrace, or Brazier's .data";

std::string Choices(const char* Format::* field) {
  std::vector<absl::string_view> choices;
  for (const Format& format : kFormats) {
    if (format.write != nullptr && format.*field != nullptr) choices.push_back(format.*field);
  }
  return absl::StrJoin(choices, ", ");
}

// The small build lacks this writer, and must say so before a capture is taken for it.
absl::StatusOr<const Format*> IfBuilt(const Format& format) {
  if (format.write == StreamFirefox)
    RETURN_IF_ERROR(format.write(Profile(), {}, [](auto) { return absl::OkStatus(); }));
  return &format;
}

absl::Status RefuseOtherTools(absl::string_view start) {
  const absl::string_view what = OtherToolsText(start);
  return what.empty() ? absl::OkStatus() : absl::InvalidArgumentError(what);
}

absl::StatusOr<Profile> Read(Input& input, const ReadOptions& options) {
  // The second look is for a file that starts with a long header.
  for (const size_t look : {size_t{64} << 10, size_t{4} << 20}) {
    const absl::string_view start = input.Peek(look).substr(0, look);
    for (const Format& format : kFormats) {
      if (format.recognize == nullptr || !format.recognize(start)) continue;
      if (format.read == ReadFolded || format.read == ReadSpeedscope)
        RETURN_IF_ERROR(RefuseOtherTools(start));
      Profile profile;
      RETURN_IF_ERROR(format.read(input, options, profile));
      if (!absl::IsDataLoss(input.status())) RETURN_IF_ERROR(input.status());
      if (!input.status().ok()) {
        RETURN_IF_ERROR(Tolerate(options, std::string(input.status().message())));
      }
      return profile;
    }
  }
  RETURN_IF_ERROR(input.status());
  RETURN_IF_ERROR(RefuseOtherTools(input.buffered()));
  const bool empty = absl::StripAsciiWhitespace(input.buffered()).empty();
  return absl::InvalidArgumentError(absl::StrCat(
      empty ? "it is empty" : "it holds no profile in a known format", "; expected ", kReadable));
}

}  // namespace

absl::Span<const Format> Formats() { return kFormats; }

absl::StatusOr<const Format*> FormatNamed(absl::string_view name) {
  for (const Format& format : kFormats) {
    if (format.write != nullptr && name == format.name) return IfBuilt(format);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("there is no format '", name, "'; the formats are ", Choices(&Format::name)));
}

absl::StatusOr<const Format*> FormatOfPath(absl::string_view path) {
  for (const Format& format : kFormats) {
    if (format.extension != nullptr && absl::EndsWithIgnoreCase(path, format.extension)) {
      return IfBuilt(format);
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat("cannot tell a format from the name '", path, "'; end it in one of ",
                   Choices(&Format::extension), ", or give --format"));
}

absl::StatusOr<std::string> WriteProfile(const Profile& profile, absl::string_view format,
                                         const WriteOptions& options) {
  ASSIGN_OR_RETURN(const Format* found, FormatNamed(format));
  return Gathered([&](const PieceSink& sink) { return found->write(profile, options, sink); });
}

absl::StatusOr<Profile> ReadProfile(absl::string_view bytes, const ReadOptions& options) {
  return Read(*Input::FromBytes(bytes, options.max_bytes), options);
}

absl::StatusOr<Profile> ReadProfileFile(const std::string& path, const ReadOptions& options) {
  const std::string name = path == "-" ? "standard input" : path;
  UniqueFd file;
  if (path != "-") {
    ASSIGN_OR_RETURN(file, OpenFile(path, O_RDONLY));
  }
  ReadOptions named = options;
  if (options.warn) {
    named.warn = [&](const std::string& text) { options.warn(absl::StrCat(name, ": ", text)); };
  }
  absl::StatusOr<Profile> profile =
      Read(*Input::FromFile(file.valid() ? file.get() : STDIN_FILENO, UINT64_MAX), named);
  RETURN_IF_ERROR(Annotate(profile.status(), name));
  return profile;
}

}  // namespace brazier

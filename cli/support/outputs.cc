#include "cli/support/outputs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file.h"
#include "base/log.h"
#include "base/output.h"
#include "base/units.h"
#include "cli/support/html_output.h"

namespace brazier {
namespace {

void KeepAsOld(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_size == 0) return;
  if (rename(path.c_str(), (path + ".old").c_str()) != 0) {
    LogWarning("%s", ErrnoError("cannot keep " + path + " as .old").message());
  }
}

// An event's name as a part of a file's. A probe's differs from the next one's at its end.
std::string FileWord(absl::string_view event) {
  constexpr size_t kLongest = 64;
  std::string word(event.substr(event.size() - std::min(event.size(), kLongest)));
  std::ranges::replace_if(word, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; }, '-');
  return word;
}

}  // namespace

Outputs::Outputs(Flags& flags, std::vector<std::string> defaults) : defaults_(std::move(defaults)) {
  flags.Add("-o,--output", "FILE", &paths_,
            "Write FILE: .svg, .html, .folded, .pb.gz, .speedscope.json, .firefox.json or .data, "
            "or - for "
            "standard output. May be repeated");
  flags.Add("--format", "NAME", &format_,
            "svg, html, folded, pprof, speedscope, firefox, perf-script or data, whatever FILE is "
            "called");
  const auto group_by = [this](const std::string& keys) -> absl::Status {
    ASSIGN_OR_RETURN(options.group_by, ParseGroupBy(keys));
    return absl::OkStatus();
  };
  flags.AddJoined("--group-by", "KEYS", ",", group_by,
                  "The root frames: any of container,process,thread, attributes such as endpoint, "
                  "or none (default thread)");
}

Outputs::Outputs(Flags& flags, const Format* format) : Outputs(flags, {"-"}) { fallback_ = format; }

std::optional<int> Outputs::Check() {
  if (paths_.empty()) {
    by_default_ = true;
    paths_ = format_.empty() ? defaults_ : std::vector<std::string>{"-"};
    if (format_.empty() && !fallback_ && paths_ == std::vector<std::string>{"-"})
      format_ = "folded";
  }
  formats_.clear();
  for (const std::string& path : paths_) {
    if (std::ranges::count(paths_, path) > 1) return UsageError("-o " + path + " is given twice");
    if (path == "-" && format_.empty() && !fallback_)
      return UsageError("-o - needs --format, such as folded");
    // Among several outputs, --format is for those whose name does not say.
    absl::StatusOr<const Format*> format = FormatOfPath(path);
    if (!format.ok() && fallback_ && !absl::StrContains(BaseName(path), '.')) format = fallback_;
    if (!format_.empty()) {
      const absl::StatusOr<const Format*> named = FormatNamed(format_);
      if (!named.ok() || !FormatOfPath(path).ok() || paths_.size() == 1) format = named;
    }
    if (!format.ok()) return UsageError(format.status().message());
    if (path == "-" && isatty(STDOUT_FILENO) && absl::EndsWith((*format)->content_type, "stream")) {
      return UsageError(absl::StrCat((*format)->name, " is binary; redirect it, or give -o FILE"));
    }
    if (*format == *FormatNamed("html")) {
      if (const absl::Status status = EnableHtml(options); !status.ok()) return Finish(status);
    }
    formats_.push_back(*format);
  }
  for (const std::string& path : paths_) {
    if (path == "-") continue;
    if (const absl::Status status = CheckWritable(path); !status.ok()) return Finish(status);
    if (BaseName(path) == "perf.data") {
      LogWarning("%s will be in Brazier's own format, which perf cannot read", path);
    }
  }
  return std::nullopt;
}

absl::Status Outputs::Write(const Profile& profile) const {
  return Write([&](const Format& format, const PieceSink& sink) {
    return format.write(profile, options, sink);
  });
}

absl::Status Outputs::WriteEach(const Profile& profile,
                                const std::vector<std::string>& events) const {
  if (events.size() < 2) return Write(profile);
  std::vector<File> files;
  const auto add = [&](const std::string& path, const Format* format, const std::string& event) {
    WriteOptions of_event = options;
    of_event.event = event;
    files.push_back({path, [&profile, format, of_event](const PieceSink& sink) {
                       return format->write(profile, of_event, sink);
                     }});
  };
  for (size_t i = 0; i < paths_.size(); ++i) {
    add(paths_[i], formats_[i], formats_[i]->many_events ? "" : events[0]);
  }
  for (size_t i = 0; i < paths_.size(); ++i) {
    const std::string& path = paths_[i];
    if (formats_[i]->many_events) continue;
    if (FormatOfPath(path).value_or(nullptr) != formats_[i]) {
      LogWarning("%s has only %s, and leaves out %s; a .data file holds every event",
                 path == "-" ? "standard output" : path, events[0],
                 absl::StrJoin(events.begin() + 1, events.end(), ", "));
      continue;
    }
    const size_t dot = path.size() - strlen(formats_[i]->extension);
    for (size_t e = 1; e < events.size(); ++e) {
      std::string word = FileWord(events[e]);
      const auto name = [&] {
        return absl::StrCat(path.substr(0, dot), ".", word, path.substr(dot));
      };
      while (std::ranges::count(files, name(), &File::path) > 0) word += '_';
      add(name(), formats_[i], events[e]);
    }
  }
  return WriteFiles(files);
}

absl::Status Outputs::Write(const Maker& make) const {
  std::vector<File> files;
  for (size_t i = 0; i < paths_.size(); ++i) {
    files.push_back({paths_[i], [&make, format = formats_[i]](const PieceSink& sink) {
                       return make(*format, sink);
                     }});
  }
  return WriteFiles(files);
}

absl::Status Outputs::WriteFiles(const std::vector<File>& files) const {
  const auto write = [&](const File& file) -> absl::Status {
    if (file.path == "-") return file.make(Print);
    if (by_default_) KeepAsOld(file.path);
    size_t bytes = 0;
    RETURN_IF_ERROR(WriteFile(file.path, [&](const PieceSink& sink) {
      return file.make([&](absl::string_view piece) {
        bytes += piece.size();
        return sink(piece);
      });
    }));
    LogInfo("wrote %s (%s)", file.path, FormatSize(bytes));
    return absl::OkStatus();
  };
  // Files come first, since a closed pipe ends the program.
  absl::Status failure;
  for (const bool to_stdout : {false, true}) {
    for (const File& file : files) {
      if ((file.path == "-") != to_stdout) continue;
      const absl::Status status = write(file);
      if (!status.ok() && !failure.ok()) LogError("%s", status.message());
      failure.Update(status);
    }
  }
  return failure;
}

bool Outputs::uses_stdout() const { return std::ranges::count(paths_, "-") > 0; }

}  // namespace brazier

#include <fcntl.h>

#include <algorithm>

#include "agent/processes/container_files.h"
#include "base/file.h"
#include "base/output.h"
#include "base/stop_signal.h"
#include "cli/commands.h"
#include "cli/support/capture_flags.h"
#include "cli/support/inputs.h"
#include "profile/sums.h"
#include "profile/views/annotation.h"

namespace brazier {
namespace {

absl::StatusOr<Profile> TakeCapture(const CaptureFlags& wanted) {
  StopSignal stop;
  return wanted.Take(stop);
}

// A process that ran the line, since each container has its own files.
int ProcessOf(const Profile& profile, const HotLine& line) {
  for (const Sample& sample : profile.samples) {
    if (sample.series != line.series) continue;
    for (const FrameId frame : profile.stack(sample.stack)) {
      if (profile.string(profile.frame(frame).file) == line.code.file)
        return profile.thread(sample.thread).pid;
    }
  }
  return 0;
}

// At the frame's own path: as that process sees it or, for 0, as we do.
absl::StatusOr<Excerpt> ExcerptInPlace(int pid, absl::Span<const HotLine> lines) {
  const std::string path(lines[0].code.file);
  const auto read = [&]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const UniqueFd root, pid != 0 ? FindRoot(pid) : UniqueFd());
    ASSIGN_OR_RETURN(const UniqueFd file,
                     OpenRegular(pid != 0 ? FindInRoot(root.get(), path) : OpenFile(path, O_PATH)));
    return ReadAll(file.get(), kMaxSourceBytes);
  };
  const absl::StatusOr<std::string> text = read();
  if (text.ok()) return ExcerptOf(path, *text, lines);
  return absl::NotFoundError(
      absl::StrCat(text.status().message(), "; give a checkout with --source-dir"));
}

}  // namespace

int RunAnnotate(const Arguments& arguments) {
  Flags flags("annotate", "Shows a function's source, with its samples by line.");
  std::vector<std::string> names, files;
  std::string folder;
  flags.Positional("FUNCTION", &names, "Its name, or a part of that");
  flags.Add("-s,--symbol", "FUNCTION", &names, "The same");
  flags.Add("--input", "FILE", &files, "Or -i: profiles to merge (default brazier.data)");
  flags.Add("--source-dir", "DIR", &folder, "A checkout that has the source");
  bool stdio = false;
  flags.Add("--stdio", &stdio, "As perf's; the output is always plain");
  CaptureFlags live(flags);
  flags.Footer(
      "With a target, it samples for 5s and reads the source in the target's container.\n\n"
      "  brazier annotate --pod shop/cart-0 post_entry\n"
      "  brazier annotate -i cart.data Cart.total --source-dir ~/src/cart");
  // As in perf, -i is the input here, though among a target's flags it is --no-inherit.
  Arguments words = arguments;
  std::ranges::replace(words, "-i", "--input");
  if (const auto status = flags.Parse(words)) return *status;
  const bool is_live = !live.spec.target.empty();
  if (names.size() != 1 || names[0].empty()) return UsageError("name one function");
  if (is_live && !files.empty()) return UsageError("give a target or -i, not both");
  if (live.spec.events.size() > 1) return UsageError("give one event");
  if (!flags.Given("-d")) live.spec.duration = absl::Seconds(5);

  Inputs inputs(flags.Given("-e") ? live.spec.events[0] : "");
  absl::StatusOr<Profile> profile =
      is_live ? TakeCapture(live)
              : inputs.Read(files.empty() ? std::vector<std::string>{"brazier.data"} : files);
  if (!profile.ok()) return Finish(profile.status());
  if (!is_live) {
    if (const absl::Status status = inputs.CheckEvent(*profile); !status.ok())
      return Finish(status);
    KeepEvent(*profile, inputs.event);
  }
  live.filters.Select(*profile);
  ApplyFilter(live.filters.ForReading(), *profile);
  const absl::StatusOr<std::string> text =
      Annotation(*profile, names[0], [&](absl::Span<const HotLine> lines) {
        if (!folder.empty()) return ExcerptFromFolder(folder, lines);
        return ExcerptInPlace(is_live ? ProcessOf(*profile, lines[0]) : 0, lines);
      });
  return Finish(text.ok() ? Print(*text) : text.status());
}

}  // namespace brazier

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "base/file.h"
#include "base/log.h"
#include "base/output.h"
#include "base/stop_signal.h"
#include "cli/commands.h"
#include "cli/support/inputs.h"
#include "cli/support/memory_limit.h"
#include "collector/collector.h"
#include "collector/ui/pack.h"
#include "collector/ui/pages.h"

namespace brazier {
namespace {

struct File {
  std::string name;
  Profile profile;
};

absl::StatusOr<std::vector<File>> ReadEach(Inputs& inputs, const std::vector<std::string>& paths) {
  std::vector<File> files;
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(Profile profile, inputs.Read({path}));
    if (!inputs.event.empty()) {
      RETURN_IF_ERROR(inputs.CheckEvent(profile));
      const Counting counting(profile, inputs.event);
      std::erase_if(profile.samples, [&](const Sample& one) { return !counting.Includes(one); });
    }
    // Folders are left out of a page that may be passed on, unless only they tell files apart.
    const auto namesake = [&](const std::string& other) {
      return BaseName(other) == BaseName(path);
    };
    const bool alone = std::ranges::count_if(paths, namesake) == 1;
    files.push_back({alone ? std::string(BaseName(path)) : path, std::move(profile)});
  }
  return files;
}

absl::Status WritePage(const std::vector<File>& files, const std::string& path) {
  std::vector<std::string> packed;
  for (const File& file : files) {
    ASSIGN_OR_RETURN(packed.emplace_back(), PackForPage(file.profile, file.name));
  }
  const std::string page = PageWithProfiles(packed);
  if (path == "-") return Print(page);
  RETURN_IF_ERROR(WriteFile(path, page));
  LogInfo("wrote %s", path);
  return absl::OkStatus();
}

// The queries are the collector's own, over a store that lasts as long as the command.
absl::Status Serve(std::vector<File> files, CollectorOptions options) {
  StopSignal stop;
  const char* temporary = getenv("TMPDIR");
  // A bare root file system has no /tmp.
  if (temporary == nullptr || *temporary == '\0') temporary = access("/tmp", W_OK) ? "." : "/tmp";
  std::string folder = std::string(temporary) + "/brazier-view-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return ErrnoError("cannot make " + folder);
  const absl::Cleanup remove = [&] {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  };

  options.data_dir = folder;
  options.memory_limit = DefaultMemoryLimit();
  ASSIGN_OR_RETURN(const std::unique_ptr<Collector> collector, Collector::Start(options));
  // They are numbered as in a page, so that the web UI knows which came first.
  for (int id = 0; File & file : files) {
    RETURN_IF_ERROR(Annotate(
        collector->Import(std::move(file.profile), std::to_string(++id), file.name), file.name));
  }
  printf("%s/\n", collector->url().c_str());
  fflush(stdout);
  LogInfo("open that address in a browser; Ctrl-C stops");
  while (!stop.Wait(absl::Hours(1))) continue;
  return absl::OkStatus();
}

}  // namespace

int RunView(const Arguments& arguments) {
  Flags flags("view", "Shows profiles in the web UI, with no collector.");
  std::vector<std::string> paths;
  std::string output;
  CollectorOptions options = CollectorOptions::ForView("", "127.0.0.1:0");
  flags.Positional("FILE", &paths, "Profiles to show or compare (default: brazier.data)");
  flags.Add("-o,--output", "FILE", &output, "Write a self-contained .html page, and do not serve");
  flags.Add("--source-dir", "DIR", &options.api.source_dir,
            "Show hot lines in this checkout's source");
  flags.Add("--http", "ADDR", &options.http_address, "Where to serve; port 0 picks a free one");
  flags.Add("--user-token-file", "FILE", &options.access.user_token_file, "Tokens that may read");
  flags.Add("--no-auth", &options.no_auth, "Listen beyond loopback without tokens");
  Inputs inputs(flags);
  if (const auto status = flags.Parse(arguments)) return *status;
  if (const absl::Status status = options.Check(); !status.ok()) {
    return UsageError(status.message());
  }
  if (!output.empty() && output != "-" && !output.ends_with(".html")) {
    return UsageError("view writes only .html; 'brazier convert' writes the other formats");
  }
  if (const std::string& folder = options.api.source_dir; !folder.empty()) {
    if (!output.empty()) return UsageError("a page holds no source; leave out -o or --source-dir");
    if (!std::filesystem::is_directory(folder)) return UsageError(folder + " is no folder");
  }
  if (paths.empty()) paths = {"brazier.data"};

  absl::StatusOr<std::vector<File>> files = ReadEach(inputs, paths);
  if (!files.ok()) return Finish(files.status());
  return Finish(output.empty() ? Serve(*std::move(files), options) : WritePage(*files, output));
}

}  // namespace brazier

#include "agent/symbols/debuginfod.h"

#include <fcntl.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <mutex>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "agent/elf/elf_file.h"
#include "agent/elf/refusals.h"
#include "base/file.h"
#include "base/http/client.h"
#include "base/log.h"
#include "base/lru_cache.h"

namespace brazier {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxWaiting = 256;
constexpr absl::Duration kAskAgainAfter = absl::Minutes(10);

std::string Environment(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

void EvictOldest(const std::string& folder, uint64_t max_bytes) {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (fs::directory_iterator at(folder, error); at != fs::directory_iterator();
       at.increment(error)) {
    files.emplace_back(at->last_write_time(error), at->path());
  }
  std::sort(files.rbegin(), files.rend());
  uint64_t total = 0;
  for (const auto& [time, path] : files) {
    const uint64_t size = fs::file_size(path, error);
    if (!error && (total += size) > max_bytes) fs::remove(path, error);
  }
}

DebuginfodOptions DebuginfodOptions::FromEnvironment() {
  DebuginfodOptions options;
  const std::string urls = Environment("DEBUGINFOD_URLS");
  for (const absl::string_view url : absl::StrSplit(urls, ' ')) {
    // elfutils also allows policy words among them.
    if (absl::StartsWith(url, "http")) options.urls.emplace_back(absl::StripSuffix(url, "/"));
  }
  std::string cache = Environment("DEBUGINFOD_CACHE_PATH");
  if (cache.empty()) cache = Environment("XDG_CACHE_HOME");
  if (cache.empty()) cache = Environment("HOME") + "/.cache";
  options.folder = cache + "/brazier-debuginfod";
  return options;
}

struct Debuginfod::State {
  std::string PathOf(const std::string& build_id) const {
    return absl::StrCat(options.folder, "/", build_id, ".debug");
  }
  void Run();
  absl::Status Fetch(const std::string& server, const std::string& build_id);

  DebuginfodOptions options;
  Cancellation stop;
  std::thread thread;

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> waiting;  // the first is being fetched
  LruCache<std::string, absl::Time> asked{1 << 20};
  uint64_t downloads = 0;
};

void Debuginfod::State::Run() {
  bool warned = false;
  std::unique_lock lock(mutex);
  while (true) {
    changed.wait(lock, [&] { return !waiting.empty() || stop.cancelled(); });
    if (stop.cancelled()) return;
    const std::string build_id = waiting.front();
    lock.unlock();
    const bool fetched = std::ranges::any_of(options.urls, [&](const std::string& server) {
      const absl::Status status = Fetch(server, build_id);
      if (!status.ok() && !absl::IsNotFound(status) && !stop.cancelled()) {
        Refuse(Refusal::kDownload, status.message());
        if (!std::exchange(warned, true)) LogWarning("debuginfod: %s", status.message());
      }
      return status.ok();
    });
    lock.lock();
    downloads += fetched;
    waiting.pop_front();
    changed.notify_all();
  }
}

absl::Status Debuginfod::State::Fetch(const std::string& server, const std::string& build_id) {
  std::error_code error;
  fs::create_directories(options.folder, error);
  std::string partial = options.folder + "/partial-XXXXXX";
  UniqueFd file(mkostemp(partial.data(), O_CLOEXEC));
  if (!file.valid()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "cannot write in ", options.folder, "; set DEBUGINFOD_CACHE_PATH to a writable folder"));
  }
  const absl::Cleanup remove = [&] { unlink(partial.c_str()); };

  ASSIGN_OR_RETURN(
      const ClientResponse response,
      SendRequest({.url = absl::StrCat(server, "/buildid/", build_id, "/debuginfo"),
                   .timeout = absl::Minutes(10),
                   .idle_timeout = absl::Seconds(90),  // a server may first unpack a package
                   .max_body = options.max_file_bytes,
                   .max_redirects = 5,
                   .cancellation = &stop,
                   .on_body = [&](absl::string_view part) { return WriteAll(file.get(), part); }}));
  if (response.status == 404) return absl::NotFoundError(build_id);
  if (!response.ok()) {
    return absl::UnavailableError(absl::StrCat("a server answered ", response.status));
  }
  const auto elf = ElfFile::Open(std::move(file));
  if (!elf.ok() || elf->build_id() != build_id) {
    return absl::DataLossError(absl::StrCat("a server sent another file for ", build_id));
  }
  if (rename(partial.c_str(), PathOf(build_id).c_str()) != 0) return ErrnoError(options.folder);
  EvictOldest(options.folder, options.max_folder_bytes);
  return absl::OkStatus();
}

Debuginfod::Debuginfod(DebuginfodOptions options) : state_(std::make_unique<State>()) {
  state_->options = std::move(options);
  if (!state_->options.urls.empty()) state_->thread = std::thread([this] { state_->Run(); });
}

Debuginfod::~Debuginfod() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->stop.Cancel();
    state_->changed.notify_all();
  }
  if (state_->thread.joinable()) state_->thread.join();
}

std::string Debuginfod::PathOf(const std::string& build_id) const {
  return state_->options.urls.empty() || build_id.empty() ? "" : state_->PathOf(build_id);
}

void Debuginfod::Request(const std::string& build_id) {
  const std::lock_guard lock(state_->mutex);
  if (PathOf(build_id).empty() || state_->waiting.size() >= kMaxWaiting) return;
  const absl::Time* asked = state_->asked.Find(build_id);
  if (asked != nullptr && absl::Now() - *asked < kAskAgainAfter) return;
  state_->asked.Insert(build_id, absl::Now(), 2 * build_id.size());
  state_->waiting.push_back(build_id);
  state_->changed.notify_all();
}

void Debuginfod::Wait(absl::Duration patience) const {
  std::unique_lock lock(state_->mutex);
  state_->changed.wait_for(lock, absl::ToChronoMilliseconds(patience),
                           [&] { return state_->waiting.empty(); });
}

uint64_t Debuginfod::downloads() const {
  const std::lock_guard lock(state_->mutex);
  return state_->downloads;
}

}  // namespace brazier

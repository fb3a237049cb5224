// As in agent/elf/elf_identity.cc.
#define OPENSSL_SUPPRESS_DEPRECATED
#include "agent/symbols/source_maps/loader.h"

#include <openssl/sha.h>
#include <pthread.h>
#include <sys/stat.h>

#include <algorithm>
#include <list>
#include <map>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/elf/elf_file.h"
#include "agent/symbols/source_maps/outline.h"
#include "base/clock.h"
#include "base/cpu_clock.h"
#include "base/file.h"

namespace brazier {
namespace {

constexpr absl::string_view kLink = "sourceMappingURL=";
constexpr uint32_t kTail = 1024;
constexpr uint32_t kLongestLink = 4096;
constexpr int64_t kLargestFile = 256 << 20;

constexpr size_t kMaxWaiting = 1024;
constexpr size_t kMaxHeldBytes = 8 << 20;

// Of CPU time, in nanoseconds.
constexpr uint64_t kTimeForOneMap = 2'000'000'000;
constexpr uint64_t kTimeForOneProcess = 5'000'000'000;
constexpr int64_t kTimeAtOnce = 10'000'000'000;
constexpr int64_t kThenOnePartIn = 20;

bool IsBase64(char c) { return absl::ascii_isalnum(c) || c == '+' || c == '/'; }

absl::string_view FolderOf(absl::string_view path) {
  return path.substr(0, path.size() - BaseName(path).size());
}

// Where the URL in the last such comment starts, unless code follows that.
std::optional<uint32_t> FindLink(Window& text) {
  constexpr uint32_t kStep = 60 << 10;
  const uint32_t tail = text.size() - std::min(text.size(), kTail);
  for (uint32_t end = text.size(); end > 0;) {
    const uint32_t start = end - std::min(end, kStep);
    const uint32_t size = end - start + kLink.size() + 4;
    const absl::string_view part = text.From(start, size).substr(0, size);
    const size_t at = part.rfind(kLink);
    const absl::string_view after = part.substr(at != part.npos ? at : 0);
    const size_t line_end = after.find('\n');
    if (line_end != after.npos && start + (part.size() - after.size()) + line_end < tail) break;
    if (at != part.npos && at >= 4) {
      const absl::string_view mark = part.substr(at - 4, 4);
      if (mark != "//# " && mark != "//@ " && mark != "/*# ") break;
      return start + at + kLink.size();
    }
    end = start;
  }
  return std::nullopt;
}

uint32_t EndOfBase64(Window& text, uint32_t at) {
  for (absl::string_view rest; !(rest = text.From(at)).empty(); at += rest.size()) {
    const auto* end = std::ranges::find_if_not(rest, IsBase64);
    if (end != rest.end()) return at + (end - rest.begin());
  }
  return at;
}

struct FoundMap {
  Window text;
  std::string path;
};

absl::StatusOr<FoundMap> OpenMap(const Script& script, const std::string& path) {
  ASSIGN_OR_RETURN(UniqueFd opened, script.open(path));
  struct stat info{};
  if (fstat(opened.get(), &info) != 0) return ErrnoError(path);
  if (info.st_size > kLargestFile) return absl::ResourceExhaustedError("it is too large");
  const auto read = [file = std::make_shared<UniqueFd>(std::move(opened))](
                        uint32_t offset, char* out, uint32_t count) {
    return ReadAt(file->get(), offset, out, count).ok();
  };
  return FoundMap{{static_cast<uint32_t>(info.st_size), read}, path};
}

// A link to a server is never followed.
absl::StatusOr<FoundMap> FindMap(const Script& script, Window text) {
  if (const std::optional<uint32_t> link = FindLink(text)) {
    absl::string_view url = text.From(*link, kLongestLink).substr(0, kLongestLink);
    url = url.substr(0, url.find_first_of(" \t\r\n*?"));
    if (absl::StartsWith(url, "data:")) {
      const size_t comma = url.find(',');
      if (comma == url.npos || !absl::EndsWith(url.substr(0, comma), ";base64"))
        return absl::InvalidArgumentError("it is inline, and not in base64");
      const uint32_t from = *link + comma + 1;
      return FoundMap{script.text.Decoded(from, EndOfBase64(text, from)), script.path};
    }
    const std::string path = ResolveUrl(FolderOf(script.path), url);
    if (absl::StartsWith(path, "/")) {
      if (auto map = OpenMap(script, path); !absl::IsNotFound(map.status())) return map;
    }
  }
  return OpenMap(script, script.path + ".map");
}

std::optional<ContentId> Identify(std::initializer_list<Window> texts) {
  SHA256_CTX context;
  SHA256_Init(&context);
  for (Window text : texts) {
    const uint32_t size = text.size();
    SHA256_Update(&context, &size, sizeof size);
    absl::string_view part;
    for (uint32_t at = 0; !(part = text.From(at)).empty(); at += part.size())
      SHA256_Update(&context, part.data(), part.size());
    if (text.failed()) return std::nullopt;
  }
  ContentId id;
  SHA256_Final(id.data(), &context);
  return id;
}

class Loader {
 public:
  struct Job {
    Script script;
    size_t max_bytes;
    std::shared_ptr<MapLoad::Account> account;
    std::weak_ptr<MapLoad> load;
  };

  // Never destroyed, so that a file system that hangs cannot keep the program from ending.
  static Loader& Get() {
    static Loader& loader = *new Loader;
    return loader;
  }

  bool Add(Job job) {
    const std::lock_guard lock(mutex_);
    size_t held = job.script.held_bytes;
    for (const Job& each : jobs_) held += each.script.held_bytes;
    if (jobs_.size() == kMaxWaiting || held > kMaxHeldBytes) return false;
    jobs_.push_back(std::move(job));
    if (!std::exchange(running_, true)) std::thread([this] { Run(); }).detach();
    return true;
  }

  std::shared_ptr<const SourceMap> Find(const ContentId& id) {
    const std::lock_guard lock(mutex_);
    const auto known = maps_.find(id);
    return known != maps_.end() ? known->second.lock() : nullptr;
  }

  void Share(const ContentId& id, const std::shared_ptr<const SourceMap>& map) {
    const std::lock_guard lock(mutex_);
    std::erase_if(maps_, [](const auto& entry) { return entry.second.expired(); });
    maps_[id] = map;
  }

 private:
  std::optional<Job> Next() {
    const std::lock_guard lock(mutex_);
    running_ = !jobs_.empty();
    if (!running_) return std::nullopt;
    const auto next =
        std::ranges::min_element(jobs_, {}, [](const Job& job) { return job.account->load(); });
    Job job = std::move(*next);
    jobs_.erase(next);
    return job;
  }

  void Run() {
    pthread_setname_np(pthread_self(), "brazier-maps");
    while (const std::optional<Job> job = Next()) {
      if (job->load.expired()) continue;
      const uint64_t now = MonotonicNow(), start = ThreadCpuTime();
      const auto earned = static_cast<int64_t>(now - std::exchange(refilled_, now));
      time_left_ = std::min(kTimeAtOnce, time_left_ + earned / kThenOnePartIn);
      const bool has_time = time_left_ > 0;
      const auto allowed = [&] {
        const uint64_t taken = ThreadCpuTime() - start;
        return has_time && taken < kTimeForOneMap && *job->account + taken < kTimeForOneProcess;
      };
      auto result = LoadMap(job->script, job->max_bytes, allowed);
      if (!result.ok() && !allowed()) {
        result = has_time ? absl::ResourceExhaustedError("it takes too long to read")
                          : absl::UnavailableError("source maps have had their share of the CPU");
      }
      const uint64_t taken = ThreadCpuTime() - start;
      *job->account += taken;
      time_left_ -= static_cast<int64_t>(taken);
      if (const auto load = job->load.lock()) load->Set(std::move(result));
    }
  }

  std::mutex mutex_;
  std::list<Job> jobs_;
  bool running_ = false;
  std::map<ContentId, std::weak_ptr<const SourceMap>> maps_;

  // For the thread alone.
  int64_t time_left_ = kTimeAtOnce;
  uint64_t refilled_ = 0;
};

}  // namespace

bool MayHaveMap(const Script& script) {
  Window text = script.text.WithBuffer(kTail);
  const absl::string_view tail = text.From(text.size() - std::min(text.size(), kTail));
  return absl::StrContains(tail, kLink) ||
         (tail.size() == kTail && std::ranges::all_of(tail.substr(0, kTail / 2), IsBase64)) ||
         script.open(script.path + ".map").ok();
}

absl::StatusOr<std::shared_ptr<const SourceMap>> LoadMap(const Script& script, size_t max_bytes,
                                                         const std::function<bool()>& allowed) {
  const Window text = script.text.Guarded(allowed);
  ASSIGN_OR_RETURN(const FoundMap found, FindMap(script, text));
  const Window json = found.text.Guarded(allowed);
  const bool is_inline = found.path == script.path;
  const std::optional<ContentId> id =
      Identify({text, is_inline ? Window() : json, Window::Of(found.path)});
  if (!id) return absl::UnavailableError("it or its script could not be read");
  if (auto known = Loader::Get().Find(*id)) return known;
  ASSIGN_OR_RETURN(SourceMap read, SourceMap::Read(json, text, FolderOf(found.path), max_bytes));
  // Or a file that is rewritten meanwhile would be shared as what it was before.
  if (id != Identify({text, is_inline ? Window() : json, Window::Of(found.path)}))
    return absl::UnavailableError("it changed while it was read");
  auto map = std::make_shared<const SourceMap>(std::move(read));
  Loader::Get().Share(*id, map);
  return map;
}

std::shared_ptr<MapLoad> MapLoad::Start(Script script, size_t max_bytes,
                                        std::shared_ptr<Account> account) {
  auto load = std::make_shared<MapLoad>();
  if (!Loader::Get().Add({std::move(script), max_bytes, std::move(account), load}))
    load->Set(absl::UnavailableError("too many source maps are waiting"));
  return load;
}

absl::StatusOr<std::shared_ptr<const SourceMap>> MapLoad::result() const {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(failure_);
  if (auto map = map_.lock()) return map;
  return absl::UnavailableError("it is not in memory");
}

absl::StatusOr<std::shared_ptr<const SourceMap>> MapLoad::Take() {
  auto taken = result();
  const std::lock_guard lock(mutex_);
  untaken_ = nullptr;
  return taken;
}

void MapLoad::Set(absl::StatusOr<std::shared_ptr<const SourceMap>> result) {
  const std::lock_guard lock(mutex_);
  failure_ = result.status();
  map_ = untaken_ = std::move(result).value_or(nullptr);
  done_ = true;
}

}  // namespace brazier

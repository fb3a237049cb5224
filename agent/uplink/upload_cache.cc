#include "agent/uplink/upload_cache.h"

#include <fcntl.h>
#include <grpcpp/channel.h>
#include <zstd.h>

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <map>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "agent/elf/refusals.h"
#include "agent/symbols/debuginfod.h"
#include "base/file.h"
#include "base/log.h"
#include "proto/debug_files.h"
#include "proto/uplink.grpc.pb.h"

namespace brazier {
namespace {

constexpr size_t kMaxQuestions = 8192;
constexpr uint64_t kMaxFolderBytes = uint64_t{2} << 30;
constexpr int kMaxWindowBits = 23;  // or an upload could make us take 128 MiB
constexpr absl::Duration kCallTimeout = absl::Minutes(2);
constexpr absl::Duration kAfterAFailure = absl::Seconds(30);
constexpr absl::Duration kBetweenDownloads = absl::Minutes(10);  // of one file

// Writes what the parts inflate to, and checks them against the digest.
class Unpacker {
 public:
  explicit Unpacker(int file) : file_(file), zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
    if (zstd_ == nullptr) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(zstd_.get(), ZSTD_d_windowLogMax, kMaxWindowBits);
  }

  absl::Status Add(absl::string_view part) {
    digest_.Add(part);
    std::string chunk(256 << 10, '\0');
    ZSTD_inBuffer in = {part.data(), part.size(), 0};
    for (bool full = false; in.pos < in.size || (full && wanted_ != 0);) {
      ZSTD_outBuffer out = {chunk.data(), chunk.size(), 0};
      wanted_ = ZSTD_decompressStream(zstd_.get(), &out, &in);
      if (ZSTD_isError(wanted_) != 0) return absl::DataLossError(ZSTD_getErrorName(wanted_));
      if ((size_ += out.pos) > kMaxDebugFileBytes) return absl::DataLossError("it is too large");
      RETURN_IF_ERROR(WriteAll(file_, {chunk.data(), out.pos}));
      full = out.pos == out.size;
    }
    return absl::OkStatus();
  }

  absl::Status Finish(const std::string& digest) {
    if (digest_.Finish() == digest && wanted_ == 0) return absl::OkStatus();
    return absl::DataLossError("it is damaged; upload it again");
  }

 private:
  const int file_;
  DebugFileDigest digest_;
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> zstd_;
  size_t wanted_ = 0;  // 0 at the end of a frame
  uint64_t size_ = 0;
};

// Each namespace has a folder, so that one's uploads cannot push out those of one that has less.
void EvictFromLargest(const std::string& folder) {
  namespace fs = std::filesystem;
  for (uint64_t before = UINT64_MAX;;) {
    std::map<std::string, uint64_t> used;
    uint64_t total = 0;
    std::error_code error, gone;
    for (fs::recursive_directory_iterator at(folder, error); at != end(at); at.increment(error)) {
      const uint64_t size = at->file_size(gone);
      if (gone) continue;
      used[at->path().parent_path()] += size;
      total += size;
    }
    if (total <= kMaxFolderBytes || total >= std::exchange(before, total)) return;
    const auto largest = std::ranges::max_element(used, {}, [](auto& each) { return each.second; });
    EvictOldest(largest->first, largest->second - 1);
  }
}

class Cache final : public UploadCache {
 public:
  Cache(std::string folder, NamespaceOf namespace_of)
      : folder_(std::move(folder)), namespace_of_(std::move(namespace_of)) {}
  ~Cache() override { Cache::Stop(); }

  void Update(const std::string& collector, const LinkSecurity& security,
              uint64_t version) override {
    const std::lock_guard lock(mutex_);
    if (stopping_ || (version == 0 && version_ == 0)) return;
    if (!thread_.joinable()) {
      collector_ = collector;
      security_ = security;
      thread_ = std::thread([this] { Run(); });
    }
    if (std::exchange(version_, version) != version || unsettled_) Wake();
  }

  void Stop() override {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    if (call_ != nullptr) call_->TryCancel();
    Wake();
    lock.unlock();
    if (thread_.joinable()) thread_.join();
  }

 private:
  using Question = std::tuple<std::string, std::string, std::string>;  // id, container and pod
  struct Answer {
    std::string path;
    uint64_t asked = 0;  // how lately
  };

  std::string Find(const ContainerRef& container, const std::string& id) override {
    const std::lock_guard lock(mutex_);
    if (answers_.size() >= kMaxQuestions) {
      std::erase_if(answers_, [&](const auto& entry) {
        return entry.second.asked + kMaxQuestions / 2 < questions_;
      });
    }
    const auto [entry, added] =
        answers_.try_emplace({id, container.container_id, container.pod_uid});
    Answer& answer = entry->second;
    answer.asked = ++questions_;
    const bool evicted = !answer.path.empty() && access(answer.path.c_str(), F_OK) != 0;
    if (evicted) answer.path.clear();
    if ((added || evicted) && files_.contains(id)) Wake();
    return answer.path;
  }

  void Wake() {
    due_ = true;
    changed_.notify_all();
  }

  void Run() {
    std::unique_lock lock(mutex_);
    for (uint64_t listed = 0;;) {
      changed_.wait(lock, [&] { return due_; });
      if (stopping_) return;
      due_ = false;
      const uint64_t version = version_;
      lock.unlock();
      if (version != listed && Report("the list", List())) listed = version;
      const bool settled = AnswerAll();
      stub_ = nullptr;
      lock.lock();
      unsettled_ = !settled || version != listed;
    }
  }

  bool Report(absl::string_view what, const absl::Status& status) {
    if (status.ok() || absl::IsCancelled(status)) return status.ok();
    Refuse(Refusal::kDownload, status.message());
    if (std::exchange(warned_, status) != status)
      LogWarning("the collector's debug files: %s: %s", what, status.message());
    return false;
  }

  absl::Status Call(const std::function<grpc::Status(grpc::ClientContext*)>& call) {
    if (stub_ == nullptr) {
      ASSIGN_OR_RETURN(endpoint_,
                       Endpoint::Prepare(collector_, security_, false, 2 * kDebugPartBytes));
      stub_ = v1::DebugFiles::NewStub(std::move(endpoint_.channel));
    }
    grpc::ClientContext context;
    endpoint_.Authorize(context);
    context.set_deadline(absl::ToChronoTime(absl::Now() + kCallTimeout));
    std::unique_lock lock(mutex_);
    if (stopping_) return absl::CancelledError();
    call_ = &context;
    lock.unlock();
    const grpc::Status status = call(&context);
    lock.lock();
    call_ = nullptr;
    return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
  }

  absl::Status List() {
    v1::DebugFileList list;
    RETURN_IF_ERROR(Call([&](auto* context) { return stub_->List(context, {}, &list); }));
    decltype(files_) files;
    for (const std::string& text : list.names()) {
      if (const auto name = DebugFileName::Parse(text); name.ok())
        files[name->id][name->name_space] = *name;
    }
    const std::lock_guard lock(mutex_);
    files_ = std::move(files);
    return absl::OkStatus();
  }

  // False if it is worth trying again soon.
  bool AnswerAll() {
    std::vector<Question> questions;
    std::unique_lock lock(mutex_);
    for (const auto& [question, answer] : answers_) {
      if (files_.contains(std::get<0>(question)) || !answer.path.empty())
        questions.push_back(question);
    }
    lock.unlock();
    bool settled = true;
    for (const Question& question : questions) {
      const std::string path = Fetch(question, settled);
      const std::lock_guard relock(mutex_);
      const auto answer = answers_.find(question);
      if (answer != answers_.end() && std::exchange(answer->second.path, path) != path)
        NoteChange();
    }
    return settled;
  }

  // A namespace's own file comes before one that is for all.
  std::string Fetch(const Question& question, bool& settled) {
    const auto& [id, container, pod] = question;
    const auto uploads = files_.find(id);
    if (uploads == files_.end()) return "";
    const std::string name_space = namespace_of_({container, pod});
    settled &= !name_space.empty() || pod.empty();
    auto found = uploads->second.find(name_space);
    if (found == uploads->second.end()) found = uploads->second.find("");
    if (found == uploads->second.end()) return "";

    // Named by the digest that it has been checked against.
    const DebugFileName& name = found->second;
    std::string path = folder_ + "/for-" + name.name_space + "/" + name.digest;
    if (access(path.c_str(), F_OK) == 0) return path;
    std::erase_if(not_before_, [](const auto& entry) { return entry.second < absl::Now(); });
    if (!not_before_.contains(name.Text())) {
      const absl::Status status = Download(name, path);
      not_before_[name.Text()] =
          absl::Now() +
          (status.ok() || absl::IsDataLoss(status) ? kBetweenDownloads : kAfterAFailure);
      if (Report(id, status)) return path;
    }
    settled = false;
    return "";
  }

  absl::Status Download(const DebugFileName& name, const std::string& path) {
    std::error_code error;
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(), error);
    const std::string partial = folder_ + "/partial";
    ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(partial, O_WRONLY | O_CREAT | O_TRUNC, 0600));
    const absl::Cleanup remove = [&] { unlink(partial.c_str()); };
    Unpacker unpacker(file.get());
    v1::PartRequest request;
    request.set_name(name.Text());
    for (uint32_t number = 0; number < name.parts(); ++number) {
      request.set_part(number);
      v1::DebugFilePart part;
      RETURN_IF_ERROR(Call([&](auto* context) { return stub_->Get(context, request, &part); }));
      RETURN_IF_ERROR(unpacker.Add(part.data()));
      // Pages that are not yet written count against our memory limit.
      if (fdatasync(file.get()) != 0) return ErrnoError(partial);
    }
    RETURN_IF_ERROR(unpacker.Finish(name.digest));
    if (rename(partial.c_str(), path.c_str()) != 0) return ErrnoError(path);
    EvictFromLargest(folder_);
    return absl::OkStatus();
  }

  const std::string folder_;
  const NamespaceOf namespace_of_;
  std::string collector_;  // these two are set before the thread starts
  LinkSecurity security_;
  std::thread thread_;

  // For the thread alone.
  Endpoint endpoint_;
  std::unique_ptr<v1::DebugFiles::Stub> stub_;  // while there is work
  std::map<std::string, absl::Time> not_before_;
  absl::Status warned_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Question, Answer> answers_;
  uint64_t questions_ = 0;
  // By id and namespace. Only the thread changes it.
  std::map<std::string, std::map<std::string, DebugFileName>> files_;
  uint64_t version_ = 0;
  bool due_ = false, unsettled_ = false, stopping_ = false;
  grpc::ClientContext* call_ = nullptr;
};

}  // namespace

std::shared_ptr<UploadCache> UploadCache::Create(std::string folder, NamespaceOf namespace_of) {
  return std::make_shared<Cache>(std::move(folder), std::move(namespace_of));
}

}  // namespace brazier

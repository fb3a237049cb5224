#include "collector/debug_files/shelf.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/folder.h"

namespace brazier {
namespace {

namespace fs = std::filesystem;

// Samples come first, and their database needs room for its log.
constexpr uint64_t kReserve = 128 << 20;

absl::Status Sync(const std::string& path) {
  ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(path, O_RDONLY));
  return fsync(file.get()) == 0 ? absl::OkStatus() : ErrnoError(path);
}

// A folder for each file, and in that a file for each part.
class FolderShelf final : public Shelf {
 public:
  explicit FolderShelf(std::string top) : top_(std::move(top)) {}

  absl::Status Put(const DebugFileName& name, uint32_t part, absl::string_view bytes) override {
    std::error_code error;
    if (fs::space(fs::path(top_).parent_path(), error).available < bytes.size() + kReserve)
      return absl::ResourceExhaustedError("the disk that holds " + top_ + " is nearly full");
    const std::string folder = FolderOf(name), path = absl::StrCat(folder, "/", part);
    if (fs::create_directories(folder, error); error) return ErrnoError(folder, error.value());
    RETURN_IF_ERROR(WriteFile(path, bytes, 0600));
    for (const std::string& each : {path, folder, top_, top_ + "/.."}) RETURN_IF_ERROR(Sync(each));
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Get(const DebugFileName& name, uint32_t part) override {
    return ReadFile(absl::StrCat(FolderOf(name), "/", part), kDebugPartBytes);
  }

  absl::Status Remove(const DebugFileName& name) override {
    std::error_code error;
    fs::remove_all(FolderOf(name), error);
    return error ? ErrnoError(FolderOf(name), error.value()) : absl::OkStatus();
  }

  absl::StatusOr<std::vector<Entry>> List() override {
    std::vector<Entry> entries;
    for (const std::string& text : ListFolder(top_)) {
      const absl::StatusOr<DebugFileName> name = DebugFileName::Parse(text);
      struct stat info{};
      if (!name.ok() || stat(FolderOf(*name).c_str(), &info) != 0) continue;
      entries.push_back({*name, static_cast<uint32_t>(NumberedEntries(FolderOf(*name)).size()),
                         absl::TimeFromTimespec(info.st_mtim)});
    }
    return entries;
  }

  bool shared() const override { return false; }

 private:
  std::string FolderOf(const DebugFileName& name) const { return top_ + "/" + name.Text(); }

  const std::string top_;
};

}  // namespace

std::unique_ptr<Shelf> OpenFolderShelf(const std::string& data_dir) {
  return std::make_unique<FolderShelf>(data_dir + "/debug-files");
}

absl::Status CopyShelf(Shelf& from, Shelf& to) {
  ASSIGN_OR_RETURN(std::vector<Shelf::Entry> entries, from.List());
  std::ranges::sort(entries, {}, &Shelf::Entry::time);
  for (const Shelf::Entry& entry : entries) {
    for (uint32_t part = 0; entry.complete() && part < entry.name.parts(); ++part) {
      ASSIGN_OR_RETURN(const std::string bytes, from.Get(entry.name, part));
      RETURN_IF_ERROR(to.Put(entry.name, part, bytes));
    }
  }
  return absl::OkStatus();
}

}  // namespace brazier

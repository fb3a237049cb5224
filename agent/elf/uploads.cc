#include "agent/elf/uploads.h"

#include <atomic>
#include <mutex>

namespace brazier {
namespace {

std::mutex mutex;
std::weak_ptr<Uploads> installed;
std::atomic<uint64_t> changes = 0;

}  // namespace

void Uploads::Install(const std::shared_ptr<Uploads>& uploads) {
  const std::lock_guard lock(mutex);
  installed = uploads;
}

std::string Uploads::PathFor(const ContainerRef* container, const std::string& id) {
  std::unique_lock lock(mutex);
  const std::shared_ptr<Uploads> uploads = installed.lock();
  lock.unlock();
  if (uploads == nullptr || id.empty()) return "";
  return uploads->Find(container != nullptr ? *container : ContainerRef(), id);
}

uint64_t Uploads::Changes() { return changes; }
void Uploads::NoteChange() { ++changes; }

}  // namespace brazier

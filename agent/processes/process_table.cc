#include "agent/processes/process_table.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "agent/containers/tasks.h"
#include "base/clock.h"

namespace brazier {
namespace {

constexpr size_t kMaxProcesses = 32768;
constexpr size_t kMaxMappings = 8192;
constexpr size_t kMaxThreadNames = 32768;

// A task is still sampled for a while after its exit record, as it frees its memory.
constexpr uint64_t kExitGrace = 500'000'000;
constexpr uint64_t kLookAgainAfter = 1'000'000'000;

// A program may still be filling a copy of its code, so a search that finds other bytes is repeated
// after 10 ms, and then after four times as long each time.
constexpr int kSearches = 6;
constexpr uint64_t kFirstPause = 10'000'000;

// JITs flip the protection of their pages all the time, some programs load one library over and
// over, and each is reported as a new mapping.
bool AddsNothing(const Mapping& added, const Mapping& known) {
  if (known.end < added.end) return false;
  if (known.anonymous() && added.anonymous()) return true;
  return added.file != nullptr && added.file == known.file &&
         added.area->start - added.area->offset == known.area->start - known.area->offset;
}

}  // namespace

ProcessTable::Process* ProcessTable::Find(int pid) {
  const auto found = processes_.find(pid);
  return found != processes_.end() ? &found->second : nullptr;
}

void ProcessTable::Remove(int pid) {
  const Process* process = Find(pid);
  if (process == nullptr) return;
  // A child that was never sampled may still be the last to hold its container's files.
  if (process->watched || process->draft.view != nullptr) hooks_.forget(process->draft.serial);
  if (process->draft.view != nullptr) process->draft.view->RemoveTask(process->draft.task);
  processes_.erase(pid);
  exiting_.erase(pid);
}

ProcessTable::Process* ProcessTable::Replace(int pid) {
  Remove(pid);
  if (processes_.size() >= kMaxProcesses) Reset();
  Process& process = processes_[pid];
  process.draft = {.serial = next_serial_++, .pid = pid, .task = pid};
  process.draft.lifetime = std::make_shared<char>();
  return &process;
}

void ProcessTable::Reset() {
  while (!processes_.empty()) Remove(processes_.begin()->first);
}

void ProcessTable::Recheck(int pid) {
  const Process* process = Find(pid);
  if (process == nullptr || !process->watched) return;
  const auto is_known = [&](const MemoryArea& area) {
    const Mapping* mapping = process->draft.Find(area.start);
    return mapping != nullptr && mapping->end >= area.end && mapping->area->inode == area.inode;
  };
  const auto areas = ReadExecutableAreas(process->draft.task);
  if (areas.ok() && !std::ranges::all_of(*areas, is_known)) Remove(pid);
}

void ProcessTable::Fork(int pid, int tid, int parent_pid, int parent_tid) {
  Process* child = pid == tid ? Replace(pid) : Find(pid);
  Process* parent = Find(parent_pid);
  if (child == nullptr) return;
  if (parent != nullptr && child->thread_names.size() < kMaxThreadNames) {
    const auto name = parent->thread_names.find(parent_tid);
    if (name != parent->thread_names.end()) child->thread_names[tid] = std::string(name->second);
  }
  if (pid != tid) return;
  child->parent = parent_pid;
  if (parent == nullptr) return;
  child->complete = parent->complete;
  child->searches_left = parent->searches_left;
  child->draft.mappings = parent->draft.mappings;
  child->draft.container = parent->draft.container;
  child->draft.view = parent->draft.view;
  if (const auto name = child->thread_names.find(tid); name != child->thread_names.end()) {
    child->draft.name = name->second;
  }
}

void ProcessTable::Exec(int pid, const std::string& name, bool certain) {
  const Process* old = Find(pid);
  const int parent = old != nullptr ? old->parent : 0;
  // These stand in if the new program is gone before we can look at it.
  auto view = old != nullptr ? old->draft.view : nullptr;
  auto container = old != nullptr ? old->draft.container : nullptr;
  Process& process = *Replace(pid);
  process.parent = parent;
  process.complete = certain;  // otherwise /proc says what it still maps
  process.draft.view = std::move(view);
  process.draft.container = std::move(container);
  process.draft.name = process.thread_names[pid] = name;
}

void ProcessTable::Rename(int pid, int tid, const std::string& name) {
  Process* process = Find(pid);
  if (process == nullptr) return;
  if (process->thread_names.size() < kMaxThreadNames) process->thread_names[tid] = name;
  if (pid != tid) return;
  process->draft.name = name;
  process->image = nullptr;
}

void ProcessTable::Map(int pid, int tid, MemoryArea area) {
  Process* process = Find(pid);
  if (process == nullptr) return;
  Mapping mapping = {.start = area.start, .end = area.end, .time = now_};
  if (process->watched) {
    Watch(*process, tid);
    mapping.file = files_.Open(process->draft, area, now_);
  }
  mapping.area = std::make_shared<MemoryArea>(std::move(area));
  const Mapping* known = process->draft.Find(mapping.start);
  const bool may_be_moved = MayBeMovedCode(mapping);
  if (known != nullptr && AddsNothing(mapping, *known)) {
    if (may_be_moved) process->next_search = 0;  // a copy is made read-only once it is filled
    return;
  }
  if (may_be_moved && known != nullptr && !known->anonymous() &&
      moved_code_.IsCopy(process->draft, mapping, *known, now_)) {
    return;
  }

  bool replaced = false;
  if (process->draft.mappings.size() < kMaxMappings) {
    replaced = process->draft.Map(std::move(mapping));
  } else {  // the new code stays unknown, but must not pass for what was there
    replaced = std::erase_if(process->draft.mappings, [&](const Mapping& old) {
      return old.start < mapping.end && mapping.start < old.end;
    });
  }
  if (replaced && process->watched) hooks_.forget(process->draft.serial);
  if (replaced && process->sampled) replaced_at_ = now_;
  // Until its file is opened, a copy on hugetlbfs looks like any other code.
  if (replaced && (may_be_moved || !process->watched)) {
    process->searches_left = kSearches;
    process->next_search = 0;
  }
  process->image = nullptr;
}

void ProcessTable::Exit(int pid, int tid) {
  Process* process = Find(pid);
  if (process == nullptr) return;
  if (pid == tid) {
    exiting_.emplace(pid, now_);
  } else {
    process->thread_names.erase(tid);
  }
  if (tid == process->draft.task) {
    if (process->draft.view != nullptr) process->draft.view->RemoveTask(tid);
    process->draft.task = 0;
  }
}

void ProcessTable::AttachView(Process& process, const Whereabouts& where) {
  ProcessImage& draft = process.draft;
  const bool known = where.root && views_.contains(*where.root);
  if (const std::optional<FileView::Key> key = known ? where.root : FileView::KeyOf(draft.task)) {
    std::weak_ptr<FileView>& shared = views_[*key];
    draft.view = shared.lock();
    if (draft.view == nullptr) shared = draft.view = std::make_shared<FileView>(*key);
    draft.view->AddTask(draft.task);
    if (where.container == nullptr) {
      draft.container = std::make_shared<ContainerRef>(ContainerOfProcess(draft.task));
    }
  } else if (const Process* parent = Find(process.parent); parent != nullptr && !draft.view) {
    draft.view = parent->draft.view;
    draft.container = parent->draft.container;
  }
  if (where.container != nullptr) {
    draft.container = where.container;
  } else if (draft.container && *draft.container == ContainerRef{} && !IsThreadAlive(draft.task)) {
    draft.container = nullptr;  // unknown: a parent on the host may have started it in a container
  }
}

// Fills in a process that started before we did.
void ProcessTable::Seed(Process& process) {
  ProcessImage& draft = process.draft;
  std::vector<MemoryArea> areas =
      ReadExecutableAreas(draft.task).value_or(std::vector<MemoryArea>());
  std::string name = ReadComm(draft.pid);
  if (hooks_.exec_is_pending(draft.pid)) areas.clear();
  if (areas.empty() && process.parent != 0) {
    // A child that is gone or has moved on had its parent's mappings, unless that moved on too.
    areas = ReadExecutableAreas(process.parent).value_or(areas);
    name = ReadComm(process.parent);
    const Process* parent = Find(process.parent);
    if (hooks_.exec_is_pending(process.parent) || (parent && parent->draft.serial > draft.serial)) {
      areas.clear();
    }
  }
  if (draft.name.empty()) draft.name = name;
  if (areas.empty()) {
    process.next_look = now_ + kLookAgainAfter;  // perhaps a kernel thread
    return;
  }
  areas.resize(std::min(areas.size(), kMaxMappings));
  const std::vector<Mapping> reported = std::exchange(draft.mappings, {});
  for (MemoryArea& area : areas) {
    draft.Map({area.start, area.end, std::make_shared<MemoryArea>(std::move(area))});
  }
  for (const Mapping& mapping : reported) draft.Map(mapping);
  process.complete = true;
  process.searches_left = kSearches;
}

void ProcessTable::RestoreMovedCode(Process& process) {
  MovedCodeFinder::Found found = moved_code_.Find(process.draft, now_);
  if (found.postponed) {
    process.next_search = now_ + kLookAgainAfter;
  } else {
    process.next_search = now_ + (kFirstPause << 2 * (kSearches - process.searches_left));
    process.searches_left = found.differs ? process.searches_left - 1 : 0;
  }
  if (found.mappings.empty()) return;
  for (Mapping& mapping : found.mappings) {
    if (process.draft.mappings.size() >= kMaxMappings) break;
    // Unless a sample has seen the copy as other code, it is as if it had always been the file's.
    if (!process.sampled) mapping.time = 0;
    process.draft.Map(std::move(mapping));
  }
  if (process.sampled) hooks_.forget(process.draft.serial);
  process.image = nullptr;
}

void ProcessTable::Watch(Process& process, int tid, const Whereabouts& where) {
  ProcessImage& draft = process.draft;
  const bool lost_task = draft.task == 0 && tid != draft.pid;
  const bool unseeded = !process.complete && now_ >= process.next_look;
  if (process.watched && !lost_task && !unseeded && !where.root) return;

  // Prefer the main thread, which tends to last, unless it has already exited.
  if (tid != draft.pid && (lost_task || !FileView::KeyOf(draft.task))) {
    draft.task = tid;
    exiting_.emplace(draft.pid, now_);
  }
  if (unseeded) Seed(process);
  AttachView(process, where);
  for (Mapping& mapping : draft.mappings) {
    if (mapping.file == nullptr) mapping.file = files_.Open(draft, *mapping.area, now_);
  }
  process.watched = true;
  process.image = nullptr;
}

void ProcessTable::Watch(int pid, int tid, const Whereabouts& where) {
  Process* process = Find(pid);
  if (process == nullptr) {
    process = Replace(pid);
    if (!IsProcessAlive(pid)) exiting_.emplace(pid, now_);  // its exit may have gone by already
  }
  Watch(*process, tid, where);
}

std::shared_ptr<const ProcessImage> ProcessTable::Image(int pid, int tid) {
  Watch(pid, tid);
  Process& process = *Find(pid);
  if (process.searches_left > 0 && now_ >= process.next_search) RestoreMovedCode(process);
  if (process.image == nullptr) {
    process.sampled = true;
    process.draft.version = next_serial_++;
    process.image = std::make_shared<ProcessImage>(process.draft);
  }
  return process.image;
}

std::string ProcessTable::ThreadName(int pid, int tid) {
  Process* process = Find(pid);
  if (process == nullptr) return ReadComm(tid);
  const auto known = process->thread_names.find(tid);
  if (known != process->thread_names.end()) return known->second;
  std::string name = hooks_.exec_is_pending(pid) ? "" : ReadComm(tid);
  if (name.empty()) return process->draft.name;
  if (process->thread_names.size() < kMaxThreadNames) process->thread_names[tid] = name;
  return name;
}

void ProcessTable::Sweep() {
  std::vector<int> ended;
  for (const auto& [pid, since] : exiting_) {
    // A main thread may exit and leave the others running. If nobody watches the process,
    // forgetting it is harmless, since /proc can seed it again.
    if (since + kExitGrace < now_ && (!Find(pid)->watched || !IsProcessAlive(pid)))
      ended.push_back(pid);
  }
  for (const int pid : ended) Remove(pid);
  files_.Trim(now_);
  std::erase_if(views_, [](const auto& entry) { return entry.second.expired(); });
}

absl::StatusOr<std::shared_ptr<const ProcessImage>> ReadImage(int pid) {
  RETURN_IF_ERROR(Annotate(ReadExecutableAreas(pid).status(), absl::StrCat("process ", pid)));
  ProcessTable processes({[](int) { return false; }, [](uint64_t) {}});
  processes.SetTime(MonotonicNow());
  return processes.Image(pid, pid);
}

}  // namespace brazier

// The one owner of process state. It is told of forks, execs, mappings and exits in time order,
// and gives each sample the image of its own moment. Not thread-safe.
//
// Every process that the kernel reports is tracked, which needs no I/O. Only a watched one, which
// a recording has sampled or will, has its /proc entries read and its files opened.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agent/processes/mapped_files.h"
#include "agent/processes/moved_code.h"
#include "agent/processes/process_image.h"
#include "agent/processes/whereabouts.h"

namespace brazier {

class ProcessTable {
 public:
  struct Hooks {
    // Whether the process has an exec that the table has yet to be told of. /proc then shows a
    // later program than the one in question.
    std::function<bool(int pid)> exec_is_pending;
    // What was derived from the images with this serial is out of date, or they have ended.
    std::function<void(uint64_t serial)> forget;
  };

  explicit ProcessTable(Hooks hooks) : hooks_(std::move(hooks)) {}

  // Moves the table's clock on. Call it before each of the others.
  void SetTime(uint64_t time) { now_ = time; }

  void Fork(int pid, int tid, int parent_pid, int parent_tid);
  void Exec(int pid, const std::string& name, bool certain = true);
  void Rename(int pid, int tid, const std::string& name);
  void Map(int pid, int tid, MemoryArea area);
  void Exit(int pid, int tid);

  // Records were lost, so every process must be read anew from /proc.
  void Reset();

  // For a process whose changes may have gone unreported: forgets it unless /proc still agrees.
  void Recheck(int pid);

  // Opens the process's files now, and from now on as it maps them.
  void Watch(int pid, int tid, const Whereabouts& where = {});

  // Watches the process. Never null, though it may have no mappings.
  std::shared_ptr<const ProcessImage> Image(int pid, int tid);

  std::string ThreadName(int pid, int tid);

  // Forgets processes that have ended. Call it about once a second.
  void Sweep();

  // When a sampled process last had code replaced, or 0.
  uint64_t replaced_at() const { return replaced_at_; }

 private:
  struct Process {
    ProcessImage draft;
    std::shared_ptr<const ProcessImage> image;  // of `draft`, or null if that has changed
    absl::flat_hash_map<int, std::string> thread_names;
    int parent = 0;
    bool complete = false;  // `draft` has every mapping, from an exec or from /proc
    bool watched = false;
    bool sampled = false;    // an image of it has been given out
    uint64_t next_look = 0;  // when /proc may be tried again, after it failed us
    int searches_left = 0;   // for code that was moved to huge pages
    uint64_t next_search = 0;
  };

  Process* Find(int pid);
  Process* Replace(int pid);
  void Remove(int pid);
  void Watch(Process& process, int tid, const Whereabouts& where = {});
  void Seed(Process& process);
  void RestoreMovedCode(Process& process);
  void AttachView(Process& process, const Whereabouts& where);

  Hooks hooks_;
  uint64_t now_ = 0;
  uint64_t replaced_at_ = 0;
  uint64_t next_serial_ = 1;
  std::map<int, Process> processes_;
  absl::flat_hash_map<int, uint64_t> exiting_;  // when each one's main thread exited
  std::map<FileView::Key, std::weak_ptr<FileView>> views_;
  MappedFiles files_;
  MovedCodeFinder moved_code_{files_};
};

// A process as /proc shows it now, for a look without a table.
absl::StatusOr<std::shared_ptr<const ProcessImage>> ReadImage(int pid);

}  // namespace brazier

// Plants the probes of one process, on a thread of its own. A probe costs a microsecond or two, so
// those on allocators stay only while that is within a budget. After that they come back for brief
// windows, at random times.
#pragma once

#include <atomic>
#include <mutex>
#include <random>
#include <thread>

#include "agent/containers/tasks.h"
#include "agent/memory/survivors.h"
#include "base/cancellation.h"

namespace brazier {

class HeapWatcher {
 public:
  // `place` is the process's in the kernel's maps. With `follows`, it tells which blocks survive.
  // `busy` counts the watchers that have gone over to windows, which share a budget.
  HeapWatcher(int pid, std::unique_ptr<ProcessHeap> heap, const HeapProbes& kernel, uint32_t place,
              bool follows, std::atomic<int>& busy);
  ~HeapWatcher() { Stop(); }

  // Waits until it is sampling.
  void AwaitStart() const { started_.Wait(absl::Seconds(5)); }

  // The probes are gone when it returns. After Cancel, it is quicker for many at once.
  void Cancel() { stop_.Cancel(); }
  void Stop();

  bool ended() const { return ended_; }  // the process has, or has started another program

  // These two are for after Stop.
  HeapReport Report() const;
  const std::vector<std::string>& gaps() const { return heap_->gaps; }

  // For any thread.
  std::string ClassName(uint64_t klass);
  std::vector<uint64_t> TakeDead();  // as Survivors'

 private:
  using Kind = ProcessHeap::Probes::Kind;

  struct Reading {
    uint64_t time = 0;
    double cpu = 0;
    bz_heap_counts counts{};
  };
  struct Window {
    uint64_t time;
    int64_t anonymous;  // bytes, but for those of the mappings that are counted
    Coverage::Seen seen;
  };

  void Run();
  void WatchAlways();
  void SampleWindow();
  void EndWindow(int window);
  bool Rest(double nanoseconds, bool watched);
  void Check(bool watched);
  enum class Sites { kAll, kQuiet, kBusy };
  void Plant(std::initializer_list<Kind> kinds, Sites sites, const bz_heap_counts& counts = {});
  void Unplant(std::initializer_list<Kind> kinds, Sites sites = Sites::kAll);
  bool IsPlanted(Kind kind) const;
  void FreeChildren();
  void LimitMappings();
  Reading Read() const;
  double Account();
  int64_t Unexplained() const;

  const int pid_;
  const ProgramKey program_ = ProgramOf(pid_);
  const std::unique_ptr<ProcessHeap> heap_;
  const HeapProbes& kernel_;
  const uint32_t place_;
  const bool follows_;
  std::atomic<int>& busy_;
  const std::string name_ = ReadComm(pid_);
  const ContainerRef container_ = ContainerOfProcess(pid_);
  std::mutex heap_mutex_;
  Survivors survivors_{pid_, *heap_, kernel_, place_};

  bz_heap_pace pace_{};
  std::multimap<std::pair<Kind, Sites>, UniqueFd> planted_;
  std::vector<std::jthread> closing_;
  uint64_t forks_ = 0, freed_children_at_ = 0;
  double credit_ = 0;  // nanoseconds that the probes may yet cost
  Reading accounted_, first_, windows_began_, checked_;
  int64_t first_anonymous_ = 0, anonymous_ = 0;
  std::optional<int64_t> first_surviving_, surviving_;
  std::vector<Window> windows_;
  std::minstd_rand dice_{std::random_device()()};

  Cancellation started_, stop_;
  std::atomic<bool> ended_ = false;
  std::thread thread_;
};

}  // namespace brazier

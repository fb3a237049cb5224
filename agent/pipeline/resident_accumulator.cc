#include "agent/pipeline/resident_accumulator.h"

#include "absl/strings/str_cat.h"
#include "agent/pipeline/held_stacks.h"
#include "base/units.h"
#include "profile/memory.h"

namespace brazier {
namespace {

constexpr size_t kMaxPages = 16384;
constexpr uint64_t kLatelyNanoseconds = 10'000'000'000;
constexpr char kUnattributed[] = "[touched earlier, or not sampled]";

struct Page {
  std::shared_ptr<HeldStack> stack;
  bz_touch touch;
  int64_t weight;
  uint64_t time;
  bool doubtful = false;  // its process has since shrunk below what it then had
};

struct Process {
  SampleInFlight owner;
  std::weak_ptr<const void> lifetime;
  int task = 0;
  std::map<uint64_t, Page> pages;   // by address
  uint64_t resident = 0, peak = 0;  // the second, since the pages were last doubted
  uint64_t killed_at = 0;
  bool ended = false;
};

class Residents : public Accumulator {
 public:
  Residents(bool continuous, std::function<PageReader(int)> open)
      : continuous_(continuous), open_(std::move(open)) {}

  void Add(const SampleInFlight& sample, absl::Span<const SharedNames> stack, Sink) override {
    const RawSample& raw = sample.raw;
    Process& process = processes_[sample.image->serial];
    if (process.task == 0) process = {ProcessOf(sample), sample.image->lifetime};
    process.task = sample.image->task ?: sample.image->pid;
    if (raw.about == BZ_ABOUT_KILL) {
      process.killed_at = sample.time;
      return NoteSize(process, raw.kill.anonymous + raw.kill.shared);
    }
    const bz_touch& touch = raw.touch;
    pages_ -= process.pages.size();
    NoteSize(process, touch.resident);
    if (touch.moved_by != 0) FollowMove(process, touch);
    process.pages.erase(
        process.pages.lower_bound(touch.address),
        process.pages.lower_bound(touch.address + std::max<uint64_t>(touch.size, 1)));
    if (raw.weight > 0) {
      std::vector<SharedNames> marked;
      if (touch.stands_in) {
        static const SharedNames mark = Placeholder("[set off a collection]", FrameKind::kState, 0);
        marked = {mark};
        marked.insert(marked.end(), stack.begin(), stack.end());
        stack = marked;
      }
      const bool fits = pages_ + process.pages.size() < kMaxPages;
      if (auto held = fits ? stacks_.Hold(sample, stack) : nullptr) {
        process.pages[touch.address] = {std::move(held), touch, raw.weight, sample.time};
      } else {
        ++dropped_;
      }
    }
    pages_ += process.pages.size();
  }

  void EndWindow(SnapshotSink sink, const Window& window) override {
    // One that has ended stays for a window, since word of its kill may be on its way.
    const Process* largest = nullptr;
    for (const auto& [serial, process] : processes_) {
      if (!continuous_ && (largest == nullptr || process.resident > largest->resident))
        largest = &process;
    }
    std::erase_if(processes_, [&](const auto& entry) {
      return entry.second.ended && entry.second.killed_at == 0 && &entry.second != largest;
    });
    bool any = false;
    for (auto& [serial, process] : processes_) {
      if (process.killed_at == 0 && !process.ended) Check(process);
      any |= process.killed_at != 0 || !process.ended;
    }
    if (continuous_ || window.last) {
      int64_t total = 0;
      for (const auto& [serial, process] : processes_) {
        if (process.killed_at != 0 || !process.ended || (!any && &process == largest))
          total += Give(process, sink);
      }
      std::erase_if(processes_, [](const auto& entry) { return entry.second.killed_at != 0; });
      if (!continuous_) window.notes[kResident] = Caption(total, !any && largest != nullptr);
    }
    pages_ = 0;
    for (const auto& [serial, process] : processes_) pages_ += process.pages.size();
    stacks_.Trim();
    if (dropped_ > 0) window.drops["too many pages"] += std::exchange(dropped_, 0);
  }

 private:
  static std::string Caption(int64_t total, bool ended) {
    return absl::StrCat(
        "about ", FormatSize(total), " was first touched during the capture and ",
        ended ? "was in memory shortly before the process ended" : "is still in memory",
        ". This tells what a spike was; for a slow leak, use -e retained");
  }

  // Nothing says which pages a process has freed, and once it is dead nothing can be asked.
  static void NoteSize(Process& process, uint64_t resident) {
    process.resident = resident;
    if (resident < process.peak / 4 * 3) {
      for (auto& [address, page] : process.pages) page.doubtful |= page.touch.resident > resident;
      process.peak = 0;
    }
    process.peak = std::max(process.peak, resident);
  }

  // realloc moves a large block's pages with mremap, which makes no fault.
  static void FollowMove(Process& process, const bz_touch& touch) {
    std::map<uint64_t, Page> moved;
    std::erase_if(process.pages, [&](const auto& entry) {
      const bz_touch& old = entry.second.touch;
      const uint64_t address = entry.first - old.moved_by + touch.moved_by;
      if (old.area != touch.area || old.moved_by == touch.moved_by || address < touch.area_start ||
          address >= touch.area_end)
        return false;
      (moved[address] = entry.second).touch.moved_by = touch.moved_by;
      return true;
    });
    process.pages.merge(moved);
  }

  void Check(Process& process) const {
    if (process.pages.empty() || process.lifetime.expired()) {
      process.ended = process.lifetime.expired();
      return;
    }
    const PageReader read = open_(process.task);
    std::vector<uint64_t> gone, not_its_own;
    int64_t total = 0;
    for (const auto& [address, page] : process.pages) {
      const std::optional<PageMap::Page> found = read(address);
      process.ended = !found;
      if (process.ended) return;
      // A page that was taken for huge may not be.
      const bool whole =
          page.touch.size <= static_cast<uint64_t>(getpagesize()) ||
          std::ranges::all_of(std::array{page.touch.size / 2, page.touch.size - 1},
                              [&, address = address](uint64_t offset) {
                                return read(address + offset).value_or(PageMap::Page()).present;
                              });
      if (!found->present || !whole || (found->of_file && !page.touch.shared)) {
        gone.push_back(address);
        continue;
      }
      total += page.weight;
      if (!found->exclusive && !page.touch.shared) not_its_own.push_back(address);
    }
    // After a fork they are in its count, and the page of zeros is not.
    if (static_cast<uint64_t>(total) > process.resident / 2 * 3)
      gone.insert(gone.end(), not_its_own.begin(), not_its_own.end());
    for (const uint64_t address : gone) process.pages.erase(address);
    for (auto& [address, page] : process.pages) page.doubtful = false;
  }

  static int64_t Give(const Process& process, SnapshotSink sink) {
    std::map<std::pair<const HeldStack*, bool>, std::pair<int64_t, int64_t>> sums;
    double total = 0;
    for (const auto& [address, page] : process.pages) {
      if (page.doubtful) continue;
      const bool lately =
          process.killed_at != 0 && page.time + kLatelyNanoseconds > process.killed_at;
      auto& [weight, count] = sums[{page.stack.get(), lately}];
      weight += page.weight, ++count;
      total += static_cast<double>(page.weight);
    }
    // A victim's size is known, and samples may add up to a little more.
    const auto resident = static_cast<double>(process.resident);
    const double scale = process.killed_at != 0 && total > resident ? resident / total : 1;
    static const Labels touched_lately = {{kTouchedLately, "in the last 10 s"}};
    for (const auto& [key, sum] : sums) {
      Entry entry = key.first->EntryOf(std::llround(static_cast<double>(sum.first) * scale));
      entry.count = sum.second;
      if (key.second) entry.attributes = &touched_lately;
      sink(key.first->owner, entry);
    }
    if (process.killed_at != 0 && total < resident)
      sink(process.owner, {{}, BZ_STOP_ROOT, std::llround(resident - total), kUnattributed});
    return std::llround(total * scale);
  }

  const bool continuous_;
  const std::function<PageReader(int)> open_;
  std::map<uint64_t, Process> processes_;  // by serial
  HeldStacks stacks_;
  size_t pages_ = 0;
  int64_t dropped_ = 0;
};

}  // namespace

PageReader ReadPages(int task) {
  return [pages = std::make_shared<PageMap>(task)](uint64_t address) { return pages->At(address); };
}

std::unique_ptr<Accumulator> MakeResidentAccumulator(bool continuous,
                                                     std::function<PageReader(int)> open) {
  return std::make_unique<Residents>(continuous, std::move(open));
}

}  // namespace brazier

// The layouts are those of g and gobuf in Go's runtime/runtime2.go.
#include "agent/runtimes/golang/goroutines.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"

namespace brazier {
namespace {

constexpr uint64_t kMaxStackBytes = BZ_MAX_COPY_PAGES * BZ_COPY_PAGE;
constexpr uint64_t kLongestList = 1 << 28;
constexpr size_t kMaxReasons = 64;
constexpr size_t kPiece = 8192;  // words

enum Status {
  kRunnable = 1,
  kRunning,
  kInSystemCall,
  kWaiting,
  kDead = 6,
  kPreempted = 9,
  kLeaked
};
constexpr uint32_t kScanned = 0x1000;

// Places in a g, in words.
constexpr size_t kStackLow = 0, kStackHigh = 1, kSavedSp = 7, kSavedPc = 8, kSelf = 9;
struct Layout {
  explicit Layout(int release)
      : link(release < 25 ? 12 : 11), call_sp(link + 2), status(call_sp + (release < 23 ? 4 : 5)) {}

  size_t link;     // then the frame pointer
  size_t call_sp;  // then the program counter, both during a system call
  size_t status;
  size_t top() const { return status - 2; }
  size_t id() const { return status + 1; }
  size_t waiting_since() const { return status + 3; }
  size_t reason() const { return status + 4; }
};
using Goroutine = std::array<uint64_t, 24>;

class Lister {
 public:
  Lister(ProcessHandle& process, const GoProgram& program, Inspection& inspection)
      : process_(process), program_(program), layout_(program.release), inspection_(inspection) {}

  void List() {
    const auto [list, length] = FindList();
    if (list == 0) {
      inspection_.notes["goroutines"] = "not listed: their list was not found, or cannot be read";
      return;
    }
    FindReasons();
    std::vector<uint64_t> piece;
    for (uint64_t done = 0; done < length; ++done) {
      if (done % kPiece == 0) piece.resize(std::min<uint64_t>(kPiece, length - done));
      if (!inspection_.Admit() ||
          (done % kPiece == 0 && !process_.Read(list + 8 * done, piece.data(), 8 * piece.size()))) {
        inspection_.omitted["goroutines beyond the limits, some of which may have ended"] =
            static_cast<int64_t>(length - done);
        return;
      }
      Add(piece[done % kPiece]);
    }
  }

 private:
  // A g points to itself, which nothing else is likely to do at just that place.
  bool Read(uint64_t address, Goroutine& g) const {
    return process_.Read(address, &g, sizeof g) && g[kSelf] == address;
  }

  // runtime.allgs is the slice that starts with the main goroutine.
  std::pair<uint64_t, uint64_t> FindList() const {
    std::pair<uint64_t, uint64_t> found;
    ScanWords(
        process_, program_.zeroed, program_.zeroed_bytes, 3, [&](uint64_t, const uint64_t* slice) {
          uint64_t first = 0;
          Goroutine g;
          if (slice[0] < kLongestList || slice[0] % 8 != 0 || slice[1] == 0 ||
              slice[1] > slice[2] || slice[2] > kLongestList ||
              !process_.Read(slice[0], &first, 8) || !Read(first, g) || g[layout_.id()] != 1) {
            return false;
          }
          found = {slice[0], slice[1]};
          return true;
        });
    return found;
  }

  // Each release numbers its reasons anew, but their table has always started alike.
  void FindReasons() {
    RemoteMemory& memory = process_.memory();
    memory.Forget();
    ScanWords(process_, program_.data, program_.data_bytes, 6,
              [&](uint64_t address, const uint64_t* table) {
                if (table[1] != 0 || table[3] != 17 || table[5] != 7 ||
                    memory.Bytes(table[4], 7) != "IO wait")
                  return false;
                for (uint64_t at = address; reasons_.size() < kMaxReasons; at += 16) {
                  const uint64_t size = memory.Get(at + 8);
                  if (size > 64) break;
                  reasons_.push_back(ValidUtf8(memory.Bytes(memory.Get(at), size)));
                }
                return true;
              });
  }

  void Walk(const Goroutine& g, bool in_call, Inspection::Task& task) {
    const uint64_t sp = g[in_call ? layout_.call_sp : kSavedSp];
    stack_.base = sp;
    stack_.bytes.resize(sp >= g[kStackLow] && sp < g[kStackHigh]
                            ? std::min(g[kStackHigh] - sp, kMaxStackBytes)
                            : 0);
    task.stop = BZ_STOP_BAD_STACK;
    if (stack_.bytes.empty() || !process_.Read(sp, stack_.bytes.data(), stack_.bytes.size()))
      return;
    bz_walk walk = {.pc = g[in_call ? layout_.call_sp + 1 : kSavedPc],
                    .known = 1U << BZ_REG_SP,
                    .max_depth = BZ_MAX_FRAMES,
                    .after_call = sp + 8 < g[layout_.top()]};  // or else it has yet to start
    walk.regs[BZ_REG_SP] = sp;
#ifdef BZ_ARM64
    walk.regs[BZ_REG_LINK] = g[layout_.link];
    walk.known |= 1U << BZ_REG_LINK;
#endif
    inspection_.walk(stack_, walk, task.frames);
    task.stop = walk.stop;
  }

  void Add(uint64_t address) {
    Goroutine g, after;
    if (!Read(address, g)) {
      // One that is only just being made has no registers yet.
      if (!process_.Read(address, &g, sizeof g) || g[kSelf] != 0)
        ++inspection_.omitted["goroutines that cannot be read"];
      return;
    }
    const auto status_of = [this](const Goroutine& of) {
      return static_cast<uint32_t>(of[layout_.status]) & ~kScanned;
    };
    const uint32_t status = status_of(g);
    if (status < kRunnable || status == kDead || status > kLeaked) return;
    Inspection::Task task = {"goroutine", absl::StrCat(g[layout_.id()])};
    if (status != kRunning) Walk(g, status == kInSystemCall, task);
    if (status != kRunning && inspection_.request_of_goroutine)
      task.request = inspection_.request_of_goroutine(address);
    // Its stack may have moved, too.
    if (status == kRunning || !Read(address, after) || status_of(after) != status ||
        !std::equal(&g[kSavedSp], &g[layout_.status], &after[kSavedSp])) {
      inspection_.Add({task.kind, task.name, {}, BZ_STOP_RUNNING, BZ_RUNNING});
      return;
    }
    if (status == kRunnable || status == kPreempted) task.state = BZ_READY;
    const uint8_t reason = g[layout_.reason()];
    if (status == kInSystemCall) {
      task.reason = "syscall";
    } else if (task.state == BZ_SLEEPING && reason < reasons_.size()) {
      task.reason = reasons_[reason];
    }
    // The first collection to find it waiting notes the time.
    const uint64_t since = g[layout_.waiting_since()];
    if (task.state == BZ_SLEEPING && since != 0 && since < now_)
      task.waited = static_cast<int64_t>(now_ - since);
    inspection_.Add(std::move(task));
  }

  ProcessHandle& process_;
  const GoProgram& program_;
  const Layout layout_;
  Inspection& inspection_;
  const uint64_t now_ = MonotonicNow();
  std::vector<std::string> reasons_;
  StackCopy stack_;
};

}  // namespace

void ListGoroutines(ProcessHandle& process, const GoProgram& program, Inspection& inspection) {
  Lister(process, program, inspection).List();
}

}  // namespace brazier

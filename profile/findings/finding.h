// What `explain` answers. docs/explain.md has each rule in words.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "profile/labels.h"

namespace brazier::findings {

// The note on evidence whose short waits were added up, as the continuous profile's are.
inline constexpr char kCoarseWaits[] = "coarse waits";

// A function, at the line where most of its time or memory went.
struct Culprit {
  std::string name;  // as it is folded; empty if no frame has one
  std::string file;
  uint32_t line = 0;
  bool own = false;  // else it is a library's, since the stacks have none of the program's

  // Without the file that a script's function has in its name.
  std::string Function() const;
  // "post_entry (ledger.py:41)"
  std::string Text() const;
};

struct Finding {
  enum class Kind : uint8_t {
    kCpu,
    kThrottled,
    kRunQueue,
    kGc,
    kLock,
    kDeadlock,
    kNetwork,
    kDisk,
    kStall,
    kMemoryGrowth,
    kOomKill,
    kRegression,
  };

  // Samples in a collector. Times are in Unix nanoseconds.
  struct Source {
    Labels labels;
    int64_t from = 0, until = 0;
    std::string capture_id;
  };

  Kind kind;
  std::string summary;  // one sentence, with its figure
  std::string detail;   // more sentences, or none
  Culprit culprit;
  // In threads that are held up, or in cores. Memory that lasts ten minutes more counts as one.
  double stake = 0;
  std::string event;  // whose profile proves it
  std::string step;   // the next, if it is not its kind's usual one

  Source source;
  Source baseline;                      // of a regression
  int32_t pid = 0;                      // for a target that is no container
  std::vector<std::string> other_pods;  // of the same workload, with the same finding
};

// What rules need, in the groups that come and go together.
enum class Subject : uint8_t {
  kCpu,
  kThrottling,
  kGc,
  kWaits,
  kReplies,
  kTasks,
  kMemory,
  kBaseline
};

struct Explanation {
  std::vector<Finding> findings;
  std::set<Subject> checked;
  std::map<Subject, std::string> why_not;  // where more is known than that samples are missing
  std::vector<std::string> remarks;        // what stands out, but proves no trouble
  std::set<Labels> growing;                // containers, as ContainerKey gives them

  void Add(Explanation other);
};

}  // namespace brazier::findings

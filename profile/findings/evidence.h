// One container's samples, sorted by what they say, and the sums that rules make of them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "profile/findings/stacks.h"

namespace brazier::findings {

using Samples = std::vector<Sample>;

struct Evidence {
  // Of `samples`, the mean number of threads or cores.
  double Threads(const Samples& samples) const;

  // Threads that run, are ready to, or are held up by a lock, a peer, the disk or the collector.
  double Active() const;

  // The waits that end in that frame, such as "[disk]".
  Samples InState(absl::string_view state) const;

  // The samples of an event that is none of those below.
  const Samples& Of(const std::string& event) const;

  // Who waits in them: "Requests" if most have one in hand, or else "Threads" or "Tasks".
  const char* Who(const Samples& samples) const;
  // "3.8 threads", or goroutines or tasks.
  std::string Amount(const Samples& samples) const;

  // A finding that is about these samples.
  Finding About(const Samples& samples, Finding finding) const;

  Stacks& stacks;
  Labels labels;  // those that all its series share
  std::string capture_id;
  int64_t from = 0, until = 0;  // what `running` and `waiting` cover
  double seconds = 0;

  Samples running;
  Samples waiting;  // without waits for work,
  Samples resting;  // which are these
  // Goroutines and asyncio tasks that do not run or wait for work. A dump is a sample of them all,
  // so each weighs its share of the time.
  Samples tasks;
  bool has_waits = false;
  std::vector<Samples> dumps;  // in order of time
  std::map<std::string, Samples> others;
};

// The labels that tell containers apart, or else services and nodes.
Labels ContainerKey(const Labels& labels);

std::vector<Evidence> SplitByContainer(Stacks& stacks);

Samples Where(const Samples& samples, absl::FunctionRef<bool(const Sample&)> test);
Samples Joined(Samples first, const Samples& second);
double Weight(const Samples& samples);

// A time in which some of the samples went on, without a break of more than `gap` nanoseconds.
struct Stretch {
  int64_t from = 0, until = 0;
  double weight = 0;
};
std::vector<Stretch> Stretches(Samples samples, int64_t gap);

// "0.42", "3.8", "120"
std::string Figure(double number);

}  // namespace brazier::findings

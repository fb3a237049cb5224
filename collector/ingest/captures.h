// Detailed captures that the collector asks agents for.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "collector/ingest/agents.h"
#include "collector/ingest/write_queue.h"
#include "profile/memory.h"

namespace brazier {

// All the nodes' parts as one. Its state is running, done if any part is, or else failed.
struct CombinedCapture : CapturePart {
  std::vector<std::string> nodes;
  bool stopping = false;

  // Its labels, and the labels that its selector fixes.
  Labels KnownLabels() const;

  bool IsOomKill() const { return origin == Origin::kTrigger && reason.starts_with(kOomKill); }
};

// Newest first. With an `id`, that one or none.
absl::StatusOr<std::vector<CombinedCapture>> ListCaptures(Reader& reader, const std::string& id,
                                                          TimeRange range, Millis now);

struct CaptureOrder {
  Selector selector;
  std::string event = "cpu";
  int64_t frequency = 99;
  Millis length = 30 * kSecond;
};

// Any thread may call.
class CaptureDispatcher {
 public:
  CaptureDispatcher(Store& store, WriteQueue& queue, Agents& agents)
      : store_(store), queue_(queue), agents_(agents) {}

  // Records the capture, sends it to the nodes that lately ran what it selects, and gives its id.
  // NotFound if there is no such agent, and FailedPrecondition if too many captures are running.
  absl::StatusOr<std::string> Start(const CaptureOrder& order, const Budget& budget);

  // Asks its agents to end the capture now. What they have sampled is kept.
  absl::Status Stop(const std::string& id, const Budget& budget);

 private:
  absl::StatusOr<std::vector<std::string>> ChooseNodes(Reader& reader, const CaptureOrder& order,
                                                       Millis now);

  Store& store_;
  WriteQueue& queue_;
  Agents& agents_;
  std::mutex starting_;
};

}  // namespace brazier

// What each kind of recording makes of its named samples.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "agent/events/event_kind.h"
#include "agent/pipeline/sample_in_flight.h"

namespace brazier {

// Not thread-safe.
class Accumulator {
 public:
  // One sample of the profile, with the time, thread and attributes of the sample in hand.
  struct Entry {
    absl::Span<const SharedNames> stack;  // innermost first
    uint8_t stop;
    int64_t weight;
    // These two close the stack, and take none of its depth. The tail is outermost first.
    absl::string_view state;
    absl::Span<const SharedNames> tail;
    const Labels* attributes = nullptr;  // beside the sample's
    int64_t count = 1;
    // If set, the weight is time that had passed this long before the sample's.
    std::optional<int64_t> ended_before;
    const Labels* request = nullptr;  // in place of the sample's attributes
  };
  using Sink = absl::FunctionRef<void(const Entry&)>;

  virtual ~Accumulator() = default;

  // Gives the sink any number of entries.
  virtual void Add(const SampleInFlight& sample, absl::Span<const SharedNames> stack,
                   Sink sink) = 0;

  // As a window ends, gives what is to have that time, each with a sample that says whose it is.
  using SnapshotSink = absl::FunctionRef<void(const SampleInFlight&, const Entry&)>;
  struct Window {
    bool last;
    std::map<std::string, int64_t>& drops;
    std::map<std::string, std::string>& notes;
  };
  virtual void EndWindow(SnapshotSink, const Window&) {}

  // These two are for waits, before and after each sweep; see agent/bpf/known_waits.h.
  virtual WaitGuidance Guide() { return {}; }
  virtual void AddSwept(const bz_swept&, SnapshotSink) {}
};

// Says whose a sample is, for a later entry. The sample's own image would keep the process's files
// open.
SampleInFlight OwnerOf(const SampleInFlight& sample);

// For the continuous profile of waits, `adapting_period` is the least. It grows when they are many.
// Those of memory are in their own headers.
std::unique_ptr<Accumulator> AccumulatorFor(const EventKind& event, int64_t adapting_period = 0);

}  // namespace brazier

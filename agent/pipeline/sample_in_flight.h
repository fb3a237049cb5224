// A sample on its way through the pipeline's stages.
#pragma once

#include <memory>
#include <vector>

#include "agent/pipeline/charge.h"
#include "agent/processes/process_image.h"
#include "agent/requests/publication.h"
#include "agent/runtimes/named_frames.h"
#include "agent/runtimes/runtime_facts.h"
#include "agent/sampling/events.h"
#include "agent/unwind/tables/unwind_table.h"

namespace brazier {

class ProfileBuilder;

// What is known of a binary by its content, wherever it is mapped. Immutable.
struct Binary {
  uint64_t serial = 0;
  ContentId id{};
  UnwindTable table;
};

struct LocatedFrame {
  const Mapping* mapping = nullptr;      // in the sample's image
  std::shared_ptr<const Binary> binary;  // null if the file could not be used
  uint64_t address = 0;                  // the ELF address, or without a binary the file offset
  SharedNames names;                     // a runtime's frames come named, the rest get them later
};

struct SampleInFlight {
  struct Repeat {
    uint64_t time;
    int64_t weight;
  };

  uint64_t time = 0;  // CLOCK_MONOTONIC
  int tid = 0;
  RawSample raw;
  std::shared_ptr<const ProcessImage> image;
  std::shared_ptr<ProfileBuilder> destination;
  std::vector<LocatedFrame> frames;                // innermost first: the walker's result
  std::shared_ptr<const RuntimeFacts> facts;       // null if the process has no runtime
  std::shared_ptr<const Publication> publication;  // null if it publishes nothing
  std::vector<Repeat> repeats;                     // later hits with the same stack
  Charge charge;
};

using SampleBatch = std::vector<SampleInFlight>;

}  // namespace brazier

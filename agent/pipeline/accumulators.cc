#include "agent/pipeline/accumulators.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "agent/pipeline/dump_accumulator.h"
#include "agent/pipeline/wait_accumulator.h"

namespace brazier {
namespace {

// A tracepoint's stack starts in functions that run only because it is traced. Which ones depends
// on who else is tracing it.
absl::Span<const SharedNames> WithoutTracing(absl::Span<const SharedNames> stack) {
  constexpr absl::string_view kPrefixes[] = {
      "perf_trace_", "perf_syscall_",  "perf_call_bpf_",      "__traceiter_",
      "__do_trace_", "trace_syscall_", "syscall_trace_enter", "syscall_exit_work"};
  const auto is_tracing = [&](const SharedNames& names) {
    return !names->frames.empty() && names->frames.front().kind == FrameKind::kKernel &&
           std::ranges::any_of(kPrefixes, [&](absl::string_view prefix) {
             return absl::StartsWith(names->frames.front().name, prefix);
           });
  };
  return stack.subspan(std::ranges::find_if_not(stack, is_tracing) - stack.begin());
}

class Samples : public Accumulator {
 public:
  void Add(const SampleInFlight& sample, absl::Span<const SharedNames> stack, Sink sink) override {
    sink({stack, sample.raw.stop, sample.raw.weight});
  }
};

class TracepointHits : public Samples {
 public:
  void Add(const SampleInFlight& sample, absl::Span<const SharedNames> stack, Sink sink) override {
    Samples::Add(sample, WithoutTracing(stack), sink);
  }
};

}  // namespace

SampleInFlight OwnerOf(const SampleInFlight& sample) {
  const RawSample& raw = sample.raw;
  return {.tid = sample.tid,
          .raw = {.thread_name = raw.thread_name,
                  .container = raw.container,
                  .attributes = raw.attributes,
                  .stop = raw.stop},
          .image = std::make_shared<ProcessImage>(
              ProcessImage{.pid = sample.image->pid, .name = sample.image->name}),
          .facts = sample.facts,
          .publication = sample.publication};
}

std::unique_ptr<Accumulator> AccumulatorFor(const EventKind& event, int64_t adapting_period) {
  if (event.counts_waits()) return MakeWaitAccumulator(adapting_period);
  if (event.is_dump()) return MakeDumpAccumulator();
  if (event.is_tracepoint()) return std::make_unique<TracepointHits>();
  return std::make_unique<Samples>();
}

}  // namespace brazier

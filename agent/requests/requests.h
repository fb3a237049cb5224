// Follows what processes publish of their services and requests, and makes that into labels and
// attributes. For one thread. It only ever reads a process, and survives any garbage there.
#pragma once

#include <memory>

#include "agent/bpf/shared.h"
#include "agent/processes/process_image.h"
#include "agent/requests/kept_attributes.h"
#include "agent/requests/publication.h"
#include "agent/runtimes/process_handle.h"
#include "agent/sampling/events.h"

namespace brazier {

// The thread-local variable of OpenTelemetry's thread context (OTEP 4947).
inline constexpr char kRecordSymbol[] = "otel_thread_ctx_v1";

// For each sample, it is called in this order, after ProcessHandle::BeginSample.
class ProcessRequests {
 public:
  virtual ~ProcessRequests() = default;

  // It is cheap. `started` is when the process did, or 0. True if `publisher` has changed.
  virtual bool Refresh(const ProcessImage& image, uint64_t started) = 0;

  // Sets `sample.attributes`, from the kernel's copy. Without one it reads the thread now, if that
  // was waiting and has not run since.
  virtual void Describe(RawSample& sample) = 0;

  // Of the goroutine whose g is there, if the process is Go's. The caller checks that it has not
  // run meanwhile.
  virtual Labels OfGoroutine(uint64_t address) = 0;

  bz_publisher publisher{};                        // for the kernel
  std::shared_ptr<const Publication> publication;  // null if there is nothing to say
};

class Requests {
 public:
  // Without `in_kernel`, no sample comes with a copy.
  static std::unique_ptr<Requests> Create(KeptAttributes kept, bool in_kernel);
  virtual ~Requests() = default;

  // Whether threads may publish their requests through this file.
  virtual bool MayPublish(const Mapping& mapping) = 0;

  // The result refers to this object, and to `process`.
  virtual std::unique_ptr<ProcessRequests> Follow(ProcessHandle& process) = 0;
};

}  // namespace brazier

// The agent's link to the collector. It sends profiles in order over one gRPC stream, spools to
// disk those that are not soon acknowledged, and forgets each only when the collector has it
// durably. It redials for ever. Any thread may call any method. Only Drain and the destructor wait
// for the disk or the network.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "agent/uplink/endpoint.h"
#include "base/status.h"
#include "profile/profile.h"

namespace brazier {

// What the collector may ask of an agent. The agent applies its own caps, opt-outs and list of
// events, and answers every request with FinishCapture or FailCapture.
struct CaptureRequest {
  std::string id;
  std::string selector;  // for Selector::Parse, over the labels that the agent sends
  std::string event = "cpu";
  int64_t frequency = 99;
  absl::Duration duration;
  std::string reason;  // only for a capture that the agent starts itself
};

struct UplinkOptions {
  std::string collector;  // HOST:PORT
  std::string node;       // becomes the label `node` of every series that lacks one
  std::string sampler;    // for the collector's list of agents

  std::string spool_dir;             // made if absent; empty keeps the spool in memory
  uint64_t spool_limit = 256 << 20;  // beyond it the oldest windows are dropped and counted

  LinkSecurity security;  // with the agent token, or a bound service-account token

  // Called on the uplink's own thread, so it must return soon. Without it requests are refused.
  std::function<void(const CaptureRequest&)> on_capture;

  // Likewise, with each answer of the collector: the version of its list of debug files.
  std::function<void(uint64_t)> on_debug_files;
};

struct UplinkState {
  bool connected = false;
  std::string error;            // why it is not, or why the collector refuses writes
  int64_t pending_batches = 0;  // not yet acknowledged
  uint64_t spool_bytes = 0;
  int64_t acknowledged_samples = 0;  // since Start
};

class Uplink {
 public:
  // Fails for a spool or a file that cannot be used, never for an unreachable collector. Batches
  // that an earlier run left in the spool are sent first. Its counters are in base/metrics.h.
  static absl::StatusOr<std::unique_ptr<Uplink>> Start(UplinkOptions options);

  // Spools what is still in memory, and hangs up.
  virtual ~Uplink() = default;

  // One window of the continuous profile, with its time range, labels and drops. Send empty
  // windows too: they tell the collector that the agent is alive.
  virtual void Send(Profile window) = 0;

  // Announces a capture that the agent starts by itself, and gives its id. `request.id` is unused.
  virtual std::string BeginTriggeredCapture(const CaptureRequest& request) = 0;

  // Progress is not spooled; once a second is enough.
  virtual void ReportProgress(const std::string& capture_id, int64_t samples) = 0;

  // Whether the collector has asked to end the capture early.
  virtual bool StopWanted(const std::string& capture_id) const = 0;

  // Ends a capture. The uplink sets the series' capture id.
  virtual void FinishCapture(const std::string& capture_id, Profile result) = 0;
  virtual void FailCapture(const std::string& capture_id, const absl::Status& why) = 0;

  // Waits until everything is acknowledged, and says whether it was. The rest stays in the spool.
  virtual bool Drain(absl::Duration timeout) = 0;

  virtual UplinkState state() const = 0;
};

}  // namespace brazier

#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "agent/containers/target.h"
#include "agent/pipeline/pipeline.h"
#include "agent/pods/pod_policy.h"
#include "agent/pods/pod_watcher.h"
#include "agent/uplink/otlp_exporter.h"
#include "agent/uplink/uplink.h"

namespace brazier {

// A threshold of 0 is off.
struct TriggerOptions {
  double cores = 0;
  double limit_percent = 0;      // use, of the container's CPU limit
  double throttled_percent = 0;  // of its CFS periods
  absl::Duration oom_within;     // the time in which steady growth would reach the memory limit
  absl::Duration window = absl::Seconds(5);
  absl::Duration duration = absl::Seconds(15);
  absl::Duration cooldown = absl::Minutes(10);
  int64_t frequency = 99;

  bool any() const {
    return cores > 0 || limit_percent > 0 || throttled_percent > 0 ||
           oom_within > absl::ZeroDuration();
  }
};

struct CaptureLimits {
  int64_t count = 6;  // at once, from every source together
  absl::Duration duration = absl::Minutes(10);
  // These two bind the collector's requests only.
  int64_t frequency = 999;
  std::vector<std::string> events = {"cpu",  "off-cpu",  "wall",       "page-faults",
                                     "dump", "resident", "inuse_space"};
};

struct AgentOptions {
  Target target;
  Labels labels;  // for every series; `node` is among them
  RecordingOptions recording = {.frequency = 19};
  bool off_cpu = false;  // beside `recording`, at its rate
  bool no_memory = false;
  PipelineOptions pipeline = {.long_lived = true, .attributes = {}};
  UplinkOptions uplink;  // either of these two may have no address
  OtlpOptions otlp;
  absl::Duration interval = absl::Seconds(10);
  absl::Duration look_back = absl::Minutes(15);
  std::string state_dir;
  std::string http;  // empty for no health and metrics server

  bool kubernetes = false;
  KubernetesApi api;
  PodPolicy policy;
  std::vector<std::string> pod_labels;
  std::string own_pod;  // the UID of the pod that we run in, if we are to replace an older one
  std::string sidecar;  // the downward API's folder

  CaptureLimits captures;
  TriggerOptions triggers;

  // Shares of the memory limit.
  uint64_t window_bytes() const { return pipeline.memory_limit / 8; }
  uint64_t unnamed_bytes() const { return pipeline.memory_limit / 32; }  // waiting for pods' names
  uint64_t held_bytes() const { return pipeline.memory_limit / 32; }  // waiting for pods' choices
  uint64_t history_bytes() const { return pipeline.memory_limit / 16; }
  uint64_t look_back_bytes() const { return pipeline.memory_limit / 4; }  // one answer
  uint64_t capture_bytes() const { return pipeline.memory_limit / 8; }
};

}  // namespace brazier

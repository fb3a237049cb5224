#include <unistd.h>

#include <climits>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "agent/control/channel.h"
#include "agent/daemon/daemon.h"
#include "base/http/server.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/support/sampling_flags.h"
#include "cli/support/target_flags.h"
#include "profile/selector.h"

namespace brazier {
namespace {

std::string HostName() {
  char name[HOST_NAME_MAX + 1] = "";
  gethostname(name, HOST_NAME_MAX);
  return name;
}

// Lists take commas, so that one variable can hold them.
auto ListInto(std::vector<std::string>* list) {
  return [list](const std::string& text) {
    for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipEmpty())) {
      list->emplace_back(item);
    }
    return absl::OkStatus();
  };
}

auto LabelsInto(Labels* labels) {
  return [labels](const std::string& text) {
    for (const absl::string_view item : absl::StrSplit(text, ',')) {
      const std::pair<std::string, std::string> pair =
          absl::StrSplit(item, absl::MaxSplits('=', 1));
      if (!IsLabelName(pair.first) || pair.second.empty()) {
        return absl::InvalidArgumentError("'" + std::string(item) + "' is not NAME=VALUE");
      }
      (*labels)[pair.first] = pair.second;
    }
    return absl::OkStatus();
  };
}

void AddUplinkFlags(Flags& flags, UplinkOptions& uplink) {
  LinkSecurity& security = uplink.security;
  flags.Add("--collector", "HOST:PORT", &uplink.collector, "The collector's gRPC address");
  flags.Add("--token-file", "FILE", &security.token_file, "Holds the agent token");
  flags.Add("--tls", &security.tls, "Use TLS; the flags below imply it");
  flags.Add("--tls-ca-file", "FILE", &security.ca_file, "Signs the collector's certificate");
  flags.Add("--tls-cert-file", "FILE", &security.cert_file, "Our certificate, for mutual TLS");
  flags.Add("--tls-key-file", "FILE", &security.key_file, "Its key");
  flags.Add("--tls-server-name", "NAME", &security.server_name,
            "In the collector's certificate, if not HOST");
  flags.AddSize("--spool-limit", &uplink.spool_limit,
                "Disk for what the collector does not have yet");
}

void AddOtlpFlags(Flags& flags, OtlpOptions& otlp) {
  LinkSecurity& security = otlp.security;
  flags.Add("--otlp", "HOST:PORT", &otlp.address, "Export to this OpenTelemetry receiver, by gRPC");
  flags.Add("--otlp-token-file", "FILE", &security.token_file, "Holds a bearer token for it");
  flags.Add("--otlp-tls", &security.tls, "Use TLS for it; the flags below imply it");
  flags.Add("--otlp-tls-ca-file", "FILE", &security.ca_file, "Signs the receiver's certificate");
  flags.Add("--otlp-tls-cert-file", "FILE", &security.cert_file, "Our certificate, for mutual TLS");
  flags.Add("--otlp-tls-key-file", "FILE", &security.key_file, "Its key");
}

void AddKubernetesFlags(Flags& flags, AgentOptions& options) {
  flags.Add("--kubernetes", &options.kubernetes, "Follow this node's pods through the API");
  flags.Add("--kubernetes-url", "URL", &options.api.url, "The API server, if not the pod's own");
  flags.Add("--kubernetes-credentials", "DIR", &options.api.credentials, "Holds ca.crt and token");
  flags.AddRepeated("--namespaces", "NAME,...", ListInto(&options.policy.namespaces),
                    "Sample only these namespaces");
  flags.AddRepeated("--exclude-namespaces", "NAME,...",
                    ListInto(&options.policy.excluded_namespaces), "Never sample these");
  const auto selector = [&options](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(options.policy.selector, PodSelector::Parse(text));
    return absl::OkStatus();
  };
  flags.AddParsed("--pod-selector", "SELECTOR", selector, "Sample only such pods, as kubectl -l");
  flags.AddRepeated("--pod-labels", "KEY,...", ListInto(&options.pod_labels),
                    "Pod labels to put on profiles");
  flags.Add("--own-pod", "UID", &options.own_pod,
            "Take over from the agent in an older pod of this one's DaemonSet");
  flags.Add("--sidecar", "DIR", &options.sidecar,
            "Sample our own pod, whose downward API is in DIR");
}

void AddLimitAndTriggerFlags(Flags& flags, AgentOptions& options, std::string& events) {
  flags.Add("--off-cpu", &options.off_cpu, "Also collect where threads wait, all the time");
  flags.Add("--no-memory", &options.no_memory,
            "Keep no profiles of memory, and no captures of OOM kills");
  flags.Add("--look-back", &options.look_back, "How much to keep for 'record --last'");
  CaptureLimits& limits = options.captures;
  flags.Add("--max-captures", "N", &limits.count, "Captures at once");
  flags.Add("--longest-capture", &limits.duration, "Ends any capture");
  flags.Add("--capture-events", "EVENT,...", &events, "What the collector may ask for");
  flags.Add("--max-capture-freq", "HZ", &limits.frequency, "The most that it may ask for");
  TriggerOptions& triggers = options.triggers;
  flags.Add("--trigger-cores", "N", &triggers.cores, "Capture a container that uses this much");
  flags.Add("--trigger-limit", "PERCENT", &triggers.limit_percent,
            "... or this share of its CPU limit");
  flags.Add("--trigger-throttled", "PERCENT", &triggers.throttled_percent,
            "... or is throttled in this share of periods");
  flags.Add("--trigger-window", &triggers.window, "... for this long");
  flags.Add(
      "--trigger-oom-within", &triggers.oom_within,
      "Capture what a container retains if it grows steadily, to reach its memory limit this soon");
  flags.Add("--trigger-duration", &triggers.duration, "The length of such a capture");
  flags.Add("--trigger-freq", "HZ", &triggers.frequency, "Its rate");
  flags.Add("--trigger-cooldown", &triggers.cooldown, "The pause before the same container's next");
}

// Empty if there is none.
std::string FindMistake(const AgentOptions& options) {
  const Target& target = options.target;
  const TriggerOptions& triggers = options.triggers;
  const bool sidecar = !options.sidecar.empty();
  const bool exports = !options.otlp.address.empty();
  const bool only_otlp = exports && options.uplink.collector.empty();
  const bool has_policy =
      options.policy.only_chosen() || !options.policy.excluded_namespaces.empty();
  const bool asks_for_paths = std::ranges::any_of(
      options.captures.events, [](const auto& event) { return absl::StrContains(event, '/'); });
  const std::pair<bool, const char*> checks[] = {
      {target.empty() && !sidecar, "name a target: -a for the whole machine, or see --help"},
      {!only_otlp && !HostPort::Parse(options.uplink.collector).ok(),
       "--collector needs HOST:PORT"},
      {exports && !HostPort::Parse(options.otlp.address).ok(), "--otlp needs HOST:PORT"},
      {only_otlp && triggers.any(), "triggers need a --collector to keep their captures"},
      {options.labels.at("node").empty(), "--node needs a name"},
      {options.recording.frequency < 1 || triggers.frequency < 1, "a rate must be 1 Hz or more"},
      {options.recording.max_stack < 1 || options.recording.max_stack > 1024,
       "--max-stack must be from 1 to 1024"},
      {options.interval < absl::Milliseconds(200) || options.interval > absl::Minutes(5),
       "--interval must be from 200ms to 5m"},
      {options.kubernetes && options.api.url.empty(), "outside a pod, pass --kubernetes-url"},
      {has_policy && !options.kubernetes, "choosing pods needs --kubernetes"},
      {!options.own_pod.empty() && !options.kubernetes, "--own-pod needs --kubernetes"},
      {!options.pod_labels.empty() && !options.kubernetes && !sidecar,
       "--pod-labels needs --kubernetes or --sidecar"},
      {sidecar && (options.kubernetes || target.names_cgroups() || !target.pids.empty() ||
                   !target.tids.empty() || triggers.any()),
       "--sidecar samples its whole pod, without --kubernetes or triggers; only --comm narrows it"},
      {options.captures.count < 0 || options.captures.count > 32, "--max-captures must be 0 to 32"},
      {asks_for_paths, "--capture-events cannot allow an event with a path"},
      {triggers.cores < 0 || triggers.limit_percent < 0 || triggers.throttled_percent < 0 ||
           triggers.limit_percent > 100 || triggers.throttled_percent > 100,
       "a trigger's threshold cannot be negative, or a share above 100"},
      {triggers.any() &&
           (triggers.window < absl::Seconds(1) || triggers.duration < absl::Seconds(1)),
       "--trigger-window and --trigger-duration must be 1s or more"},
      {triggers.any() &&
           (triggers.duration > options.captures.duration || options.captures.count == 0),
       "--longest-capture or --max-captures leaves no room for a trigger's capture"},
  };
  for (const auto& [failed, message] : checks) {
    if (failed) return message;
  }
  return "";
}

}  // namespace

int RunAgent(const Arguments& arguments) {
  AgentOptions options{.labels = {{"node", HostName()}}, .state_dir = DefaultStateDir()};
  std::string events = absl::StrJoin(options.captures.events, ",");
  Flags flags("agent", "Samples without end, and streams the stacks to a collector.");
  flags.UseEnvironment();
  AddTargetFlags(flags, &options.target);
  flags.Add("-F,--freq", "HZ", &options.recording.frequency, "Samples a second on each CPU");
  flags.Add("--max-stack", "N", &options.recording.max_stack, "Keep the innermost N frames");
  flags.Add("--interval", &options.interval, "How often to send");
  // Not Add, which would put this host's name in the help, and so in the manual page.
  const auto node = [&options](const std::string& name) {
    options.labels["node"] = name;
    return absl::OkStatus();
  };
  flags.AddParsed("--node", "NAME", node, "This machine's label (default: its host name)");
  flags.AddRepeated("--label", "NAME=VALUE", LabelsInto(&options.labels), "For every profile");
  flags.Add("--state-dir", "DIR", &options.state_dir, "For the spool and the socket");
  flags.Add("--http", "ADDR", &options.http, "Serve /healthz, /readyz and /metrics here");
  AddPipelineFlags(flags, &options.pipeline);
  AddUplinkFlags(flags, options.uplink);
  AddOtlpFlags(flags, options.otlp);
  AddKubernetesFlags(flags, options);
  AddLimitAndTriggerFlags(flags, options, events);
  flags.Footer("Each flag can also be set as a variable: --state-dir is BRAZIER_STATE_DIR.");
  if (const auto status = flags.Parse(arguments)) return *status;

  options.captures.events = absl::StrSplit(events, ',', absl::SkipEmpty());
  if (!options.api.url.empty()) options.kubernetes = true;
  if (options.api.url.empty()) options.api.url = InClusterUrl();
  if (const std::string mistake = FindMistake(options); !mistake.empty())
    return UsageError(mistake);

  SetLogStyle(LogStyle::kDaemon);
  StopSignal stop;
  return Finish(RunDaemon(options, stop));
}

}  // namespace brazier

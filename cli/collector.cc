#include "collector/collector.h"

#include <malloc.h>
#include <sys/resource.h>

#include <csignal>

#include "base/log.h"
#include "base/stop_signal.h"
#include "cli/commands.h"
#include "cli/support/clickhouse_flags.h"
#include "cli/support/memory_limit.h"

namespace brazier {
namespace {

void AddAccessFlags(Flags& flags, CollectorOptions& options) {
  AccessOptions& access = options.access;
  flags.Add("--agent-token-file", "FILE", &access.agent_token_file,
            "Tokens that may write, one a line");
  flags.Add("--user-token-file", "FILE", &access.user_token_file,
            "Tokens that may read and capture");
  flags.Add("--admin-token-file", "FILE", &access.admin_token_file, "Tokens that may also delete");
  flags.Add("--kubernetes-auth", &access.kubernetes_users,
            "Let Kubernetes tokens read and capture where RBAC allows");
  flags.Add("--agent-service-account", "NS/NAME", &access.agent_service_account,
            "Let this account's bound tokens write, each for its own node");
  flags.Add("--kubernetes-url", "URL", &access.kubernetes_url,
            "The API server, from outside a cluster");
  flags.Add("--kubernetes-account-dir", "DIR", &access.kubernetes_account_dir,
            "Holds token and ca.crt for it");
  flags.Add("--no-auth", &options.no_auth, "Listen beyond loopback without tokens");
  flags.Add("--tls-cert-file", "FILE", &options.tls.cert_file, "Serve TLS on both ports");
  flags.Add("--tls-key-file", "FILE", &options.tls.key_file, "The certificate's key");
  flags.Add("--plain-http", &options.plain_http, "Serve TLS only on the port for agents");
  flags.Add("--tls-client-ca-file", "FILE", &options.tls.client_ca_file,
            "Require client certificates of this authority");
}

void PrepareProcess() {
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  // A thread for each agent would otherwise spread the heap over dozens of arenas.
  mallopt(M_ARENA_MAX, 4);
  // By default each would keep up to 64 MiB at its top after a large query.
  mallopt(M_TRIM_THRESHOLD, 2 << 20);
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  // Each agent holds a socket, and the usual soft limit is 1,024.
  if (rlimit files; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace

int RunCollector(const Arguments& arguments) {
  CollectorOptions options;
  absl::Duration retention = absl::Milliseconds(options.store.retention);
  int64_t max_series = options.store.max_series;
  Flags flags("collector", "Stores what agents send, and serves queries and the web UI.");
  flags.UseEnvironment();
  flags.Add("--data", "DIR", &options.data_dir, "Where the store lives");
  AddClickHouseFlags(flags, &options.clickhouse);
  flags.Add("--grpc", "ADDR", &options.grpc_address, "The port for agents");
  flags.Add("--http", "ADDR", &options.http_address, "The port for people");
  flags.Add("--retention", &retention, "How long samples are kept");
  flags.AddSize("--disk-limit", &options.store.disk_limit,
                "The oldest samples go to stay under this (default 80% of the volume)");
  flags.AddSize("--debug-limit", &options.debug_limit, "For uploaded debug files, beside that");
  options.memory_limit = DefaultMemoryLimit();
  flags.AddSize("--memory-limit", &options.memory_limit,
                "For the whole collector: its cgroup's limit, or else half of the machine");
  flags.Add("--max-series", "N", &max_series, "The most label sets in the store");
  flags.Add("--query-timeout", &options.api.query_timeout, "The longest that a query may take");
  flags.AddSize("--query-memory", &options.api.query_memory, "The most that one query may gather");
  flags.AddRepeated(
      "--source-url", "[FOLDER=]URL",
      [&](const std::string& text) { return options.api.source_links.Add(text); },
      "Link hot lines to a repository. URL may hold {path}, {line} and any {LABEL}");
  AddAccessFlags(flags, options);
  flags.Footer("Each flag can also be set in the environment: --disk-limit is BRAZIER_DISK_LIMIT.");
  if (const auto status = flags.Parse(arguments)) return *status;
  if (!options.clickhouse.urls.empty() && (flags.Given("--data") || flags.Given("--disk-limit"))) {
    return UsageError("--data and --disk-limit are for the embedded store, not for --clickhouse");
  }
  if (max_series < 5) return UsageError("--max-series must be 5 or more");
  options.store.max_series = max_series;
  options.store.retention = std::min(absl::ToInt64Milliseconds(retention), kEndOfTime);
  if (const absl::Status status = options.Check(); !status.ok())
    return UsageError(status.message());

  StopSignal stop;
  PrepareProcess();
  SetLogStyle(LogStyle::kDaemon);
  auto collector = Collector::Start(options);
  if (!collector.ok()) return Finish(collector.status());
  LogInfo("agents connect to %s; the web UI is at %s", (*collector)->grpc_address(),
          (*collector)->url());
  while (!stop.Wait(absl::Seconds(2))) malloc_trim(0);  // what queries have left amid the heap
  LogInfo("stopping");
  return kExitDone;
}

}  // namespace brazier

#include "collector/api.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/compress.h"
#include "base/embedded.h"
#include "base/metrics.h"
#include "collector/http/debug_file_routes.h"
#include "collector/http/diff_export_route.h"
#include "collector/http/findings_route.h"
#include "collector/http/gzipped.h"
#include "collector/http/otlp_route.h"
#include "collector/http/pyroscope/connect.h"
#include "collector/http/pyroscope/drilldown_routes.h"
#include "collector/ui/pages.h"

BRAZIER_EMBEDDED(OpenApi, openapi)

namespace brazier {
namespace {

constexpr size_t kWorthCompressing = 4 << 10;
constexpr absl::Duration kPatience = absl::Seconds(10);  // for a slot, and for memory

Counter responses("brazier_collector_http_responses_total", "HTTP answers, by status.", "code");
Counter route_calls("brazier_collector_route_calls_total", "Requests that were let in, by route.",
                    "route");
Counter route_seconds("brazier_collector_route_seconds_total", "Time spent on them, by route.",
                      "route");

enum class Who { kProbe, kAnyone, kUser, kWriter, kBuilder };

struct Route {
  const char* method;
  absl::string_view path;  // '*' stands for one part
  Who who;
  bool heavy;  // takes a query slot
  Answer (*answer)(Call&);
};

Answer GetPage(Call& call) { return ServePage(call.request); }

Answer GetOpenApi(Call&) { return ServerResponse{200, "application/yaml", std::string(OpenApi())}; }
Answer GetMetrics(Call&) { return ServerResponse{200, kMetricsContentType, MetricsText()}; }
Answer GetHealth(Call&) { return ServerResponse{.body = "ok\n"}; }

Answer GetReadiness(Call& call) {
  call.budget.deadline = absl::Now() + absl::Seconds(10);
  const absl::StatusOr<Reader*> reader = call.Read();
  absl::Status status =
      reader.ok() ? (*reader)->FindSeries({.range = {0, 0}}, {}).status() : reader.status();
  status.Update(call.backend.store.Readiness());
  if (!status.ok()) return absl::UnavailableError(status.message());
  return GetHealth(call);
}

constexpr Route kRoutes[] = {
    {"GET", "/healthz", Who::kProbe, false, GetHealth},
    {"GET", "/readyz", Who::kProbe, false, GetReadiness},
    {"GET", "/metrics", Who::kProbe, false, GetMetrics},
    {"GET", "/", Who::kAnyone, false, GetPage},
    {"GET", "/index.html", Who::kAnyone, false, GetPage},
    {"GET", "/api/v1/openapi.yaml", Who::kAnyone, false, GetOpenApi},
    {"GET", "/api/v1/status", Who::kUser, false, GetStatus},
    {"GET", "/api/v1/events", Who::kUser, false, GetEvents},
    {"GET", "/api/v1/labels", Who::kUser, false, GetLabelNames},
    {"GET", "/api/v1/labels/*/values", Who::kUser, false, GetLabelValues},
    {"GET", "/api/v1/agents", Who::kUser, false, GetAgents},
    {"GET", "/api/v1/captures", Who::kUser, false, GetCaptures},
    {"GET", "/api/v1/captures/*", Who::kUser, false, GetCapture},
    {"POST", "/api/v1/captures", Who::kUser, false, PostCapture},
    {"POST", "/api/v1/captures/*/stop", Who::kUser, false, PostStop},
    {"DELETE", "/api/v1/captures/*", Who::kUser, false, DeleteCapture},
    {"DELETE", "/api/v1/profile", Who::kUser, false, DeleteProfile},
    {"GET", "/api/v1/damage", Who::kUser, true, GetDamage},
    {"GET", "/api/v1/losses", Who::kUser, true, GetLosses},
    {"GET", "/api/v1/profile", Who::kUser, true, GetProfile},
    {"GET", "/api/v1/tree", Who::kUser, true, GetTree},
    {"GET", "/api/v1/timeline", Who::kUser, true, GetTimeline},
    {"GET", "/api/v1/heatmap", Who::kUser, true, GetHeatMap},
    {"GET", "/api/v1/functions", Who::kUser, true, GetFunctions},
    {"GET", "/api/v1/sandwich", Who::kUser, true, GetSandwich},
    {"GET", "/api/v1/diff", Who::kUser, true, GetDiff},
    {"GET", "/api/v1/diff/file", Who::kUser, true, GetDiffFile},
    {"GET", "/api/v1/findings", Who::kUser, true, GetFindings},
    {"GET", "/api/v1/waits", Who::kUser, true, GetWaits},
    {"GET", "/api/v1/threads", Who::kUser, true, GetThreads},
    {"GET", "/api/v1/dump", Who::kUser, true, GetDump},
    {"POST", "/api/v1/uploads", Who::kUser, true, PostUpload},
    {"GET", "/api/v1/debug-files", Who::kUser, false, GetDebugFiles},
    {"POST", "/api/v1/debug-files/*", Who::kBuilder, true, PostDebugFile},
    {"POST", "/ingest", Who::kWriter, true, PostIngest},
    {"POST", kOtlpPath, Who::kWriter, true, PostOtlp},
    {"POST", "/push.v1.PusherService/Push", Who::kWriter, true, PusherPush},
    {"POST", "/querier.v1.QuerierService/ProfileTypes", Who::kUser, false, QuerierProfileTypes},
    {"POST", "/querier.v1.QuerierService/LabelNames", Who::kUser, false, QuerierLabelNames},
    {"POST", "/querier.v1.QuerierService/LabelValues", Who::kUser, false, QuerierLabelValues},
    {"POST", "/querier.v1.QuerierService/GetProfileStats", Who::kUser, false, QuerierStats},
    {"POST", "/querier.v1.QuerierService/Series", Who::kUser, true, QuerierSeries},
    {"POST", "/querier.v1.QuerierService/SelectSeries", Who::kUser, true, QuerierSelectSeries},
    {"POST", "/querier.v1.QuerierService/SelectMergeStacktraces", Who::kUser, true,
     QuerierStacktraces},
    {"POST", "/querier.v1.QuerierService/SelectMergeProfile", Who::kUser, true, QuerierProfile},
    {"POST", "/querier.v1.QuerierService/SelectMergeSpanProfile", Who::kUser, true,
     QuerierSpanProfile},
    {"POST", "/querier.v1.QuerierService/Diff", Who::kUser, true, QuerierDiff},
    {"POST", "/settings.v1.SettingsService/Get", Who::kUser, false, SettingsGet},
    {"GET", "/pyroscope/render-diff", Who::kUser, true, GetRenderedDiff},
};

bool Matches(const Route& route, absl::string_view path, std::string& argument) {
  const size_t star = route.path.find('*');
  if (star == route.path.npos) return path == route.path;
  if (!absl::ConsumePrefix(&path, route.path.substr(0, star)) ||
      !absl::ConsumeSuffix(&path, route.path.substr(star + 1))) {
    return false;
  }
  if (path.empty() || absl::StrContains(path, '/')) return false;
  argument = std::string(path);
  return true;
}

int HttpStatusOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kOutOfRange:
      return 422;
    case absl::StatusCode::kCancelled:
      return 499;
    case absl::StatusCode::kUnimplemented:
      return 501;
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDeadlineExceeded:
      return 504;
    case absl::StatusCode::kResourceExhausted:
      return 507;
    default:
      return 500;
  }
}

void Compress(const ServerRequest& request, ServerResponse& response) {
  if (response.status >= 400 || !absl::StrContains(request.header("accept-encoding"), "gzip"))
    return;
  if (response.stream) {
    response.stream = Gzipped(std::move(response.stream));
  } else if (response.body.size() > kWorthCompressing && !IsCompressed(response.body) &&
             ReserveMemory(response.body.size()).ok()) {
    response.body = Gzip(response.body);
    response.body.shrink_to_fit();
  } else {
    return;
  }
  response.headers.emplace_back("Content-Encoding", "gzip");
}

// Runs `answer` within the memory budget, perhaps more than once. The lease lasts until the answer
// has been sent.
Answer WithLease(MemoryPool& memory, const ServerRequest& request,
                 const std::function<Answer()>& answer) {
  const auto lease = std::make_shared<MemoryLease>(memory);
  ServerResponse response;
  const absl::Status status = lease->Run(kPatience, [&] {
    response = {};
    ASSIGN_OR_RETURN(response, answer());
    return absl::OkStatus();
  });
  if (lease->starved()) return ErrorResponse(429, status.message());
  RETURN_IF_ERROR(status);
  const HeapMeter::Scope scope(lease.get());
  Compress(request, response);
  lease->Settle();
  response.held_until_sent = lease;
  return response;
}

// On every answer, so that no route can forget it. The text needs no escaping.
void NoteDamage(const Call& call, ServerResponse& response) {
  const std::string damage = call.DescribeDamage();
  if (damage.empty()) return;
  response.headers.emplace_back("Brazier-Damage", damage);
  if (absl::StartsWith(call.request.path, "/api/v1/") && call.request.path != "/api/v1/profile" &&
      absl::StartsWith(response.body, "{\"")) {
    response.body.insert(1, R"("damage":")" + damage + R"(",)");
  }
}

ServerResponse Finish(Answer answer) {
  ServerResponse response =
      answer.ok() ? *std::move(answer)
                  : ErrorResponse(HttpStatusOf(answer.status()), answer.status().message());
  response.headers.emplace_back("Cache-Control", "no-store");
  if (response.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (response.status == 429) response.headers.emplace_back("Retry-After", "5");
  responses.Add(1, absl::StrCat(response.status));
  return response;
}

}  // namespace

bool Api::IsInstant(const ServerRequest& request) {
  return request.path == "/healthz" || request.path == "/metrics";
}

ServerResponse Api::Handle(const ServerRequest& request) {
  return Finish(Dispatch(request, false));
}

ServerResponse Api::Admit(const ServerRequest& request) {
  Answer verdict = Dispatch(request, true);
  return verdict.ok() && verdict->status == 200 ? *verdict : Finish(std::move(verdict));
}

// A page elsewhere can make a browser call a loopback address, also under a name of its own.
absl::Status Api::CheckOrigin(const ServerRequest& request) const {
  const std::string& host = request.header("host");
  const bool has_port = host.rfind(':') != host.npos && !absl::EndsWith(host, "]");
  const absl::StatusOr<HostPort> address = HostPort::Parse(has_port ? host : host + ":0");
  if (!address.ok() || !IsLoopback(address->host)) {
    return absl::PermissionDeniedError(
        "the collector listens on loopback, and answers only to localhost; see --http");
  }
  const std::string& origin = request.header("origin");
  if (origin.empty() || origin == "http://" + host || origin == "https://" + host)
    return absl::OkStatus();
  return absl::PermissionDeniedError("pages from other origins may not use the collector");
}

Answer Api::Dispatch(const ServerRequest& request, bool admit_only) {
  if (options_.loopback) RETURN_IF_ERROR(CheckOrigin(request));
  Call call = {request, backend_, options_};
  call.budget = {absl::Now() + options_.query_timeout, options_.query_memory, request.client_gone};
  const Route* route = nullptr;
  std::string allowed;
  for (const Route& each : kRoutes) {
    if (!Matches(each, request.path, call.argument)) continue;
    absl::StrAppend(&allowed, allowed.empty() ? "" : ", ", each.method);
    if (request.method == each.method) route = &each;
  }
  if (allowed.empty() && IsConnectPath(request.path))
    return absl::UnimplementedError("Brazier does not serve this method");
  if (allowed.empty())
    return absl::NotFoundError("there is no such route; see /api/v1/openapi.yaml");
  if (route == nullptr) {
    ServerResponse response = ErrorResponse(405, "this route takes " + allowed);
    response.headers.emplace_back("Allow", allowed);
    return response;
  }

  if (options_.need_certificate && route->who != Who::kProbe && !request.certified) {
    return absl::PermissionDeniedError("a client certificate is needed");
  }
  if (route->who == Who::kWriter)
    RETURN_IF_ERROR(backend_.access.AdmitWriter(request.header("authorization")));
  if (route->who == Who::kBuilder) {
    RETURN_IF_ERROR(backend_.access.AdmitBuilder(request.header("authorization"),
                                                 request.parameter("namespace")));
  }
  if (route->who == Who::kUser) {
    ASSIGN_OR_RETURN(call.user, backend_.access.AdmitUser(request.header("authorization")));
  }
  if (IsConnectPath(request.path)) {
    if (auto refusal = AdmitConnect(call)) return *refusal;
  }
  if (admit_only)
    return request.method == "GET" ? ErrorResponse(400, "a GET has no body") : ServerResponse();
  if (stopping_ && route->answer == GetReadiness)
    return absl::UnavailableError("the collector is stopping");

  const auto answer = [&]() -> Answer {
    if (route->heavy && !slots_.try_acquire_for(absl::ToChronoSeconds(kPatience))) {
      return ErrorResponse(429, "the collector is busy with other queries; try again");
    }
    const absl::Time start = absl::Now();
    const absl::Cleanup done = [&] {
      if (route->heavy) slots_.release();
      route_seconds.Add(absl::ToDoubleSeconds(absl::Now() - start), route->path);
    };
    Call attempt = {request, backend_, options_, call.user, call.budget, call.argument, call.now};
    ASSIGN_OR_RETURN(ServerResponse response, route->answer(attempt));
    NoteDamage(attempt, response);
    return response;
  };
  route_calls.Add(1, route->path);
  return route->who == Who::kProbe ? answer() : WithLease(backend_.memory, request, answer);
}

}  // namespace brazier

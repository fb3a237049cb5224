#include "agent/uplink/endpoint.h"

#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <sys/prctl.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "base/file.h"
#include "base/http/server.h"
#include "proto/grpc_setup.h"

namespace brazier {
namespace {

constexpr unsigned long kTimerSlackNanoseconds = 3'000'000'000;

absl::StatusOr<std::string> ReadIfNamed(const std::string& path) {
  return path.empty() ? std::string() : ReadFile(path);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(const LinkSecurity& options) {
  if (options.cert_file.empty() != options.key_file.empty()) {
    return absl::InvalidArgumentError("mutual TLS needs both a certificate and its key");
  }
  if (!options.uses_tls()) {
    return grpc::InsecureChannelCredentials();
  }
  grpc::SslCredentialsOptions files;
  ASSIGN_OR_RETURN(files.pem_root_certs, ReadIfNamed(options.ca_file));
  ASSIGN_OR_RETURN(files.pem_cert_chain, ReadIfNamed(options.cert_file));
  ASSIGN_OR_RETURN(files.pem_private_key, ReadIfNamed(options.key_file));
  if (!options.ca_file.empty() && files.pem_root_certs.empty()) {
    return absl::InvalidArgumentError(options.ca_file + " is empty");
  }
  return grpc::SslCredentials(files);
}

// The first line of the file.
absl::StatusOr<std::string> ReadToken(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadIfNamed(path));
  absl::string_view token = absl::StripAsciiWhitespace(text);
  token = absl::StripAsciiWhitespace(token.substr(0, token.find('\n')));
  if (path.empty() || (!token.empty() && std::ranges::all_of(token, absl::ascii_isgraph))) {
    return std::string(token);
  }
  return absl::InvalidArgumentError(path + " must hold a token: printable ASCII without spaces");
}

}  // namespace

absl::StatusOr<Endpoint> Endpoint::Prepare(const std::string& address, const LinkSecurity& security,
                                           bool keep_alive, int max_answer) {
  // gRPC's timer threads wake five times a second for nothing. They start here, and inherit this.
  prctl(PR_SET_TIMERSLACK, kTimerSlackNanoseconds);
  const absl::Cleanup restore = [] { prctl(PR_SET_TIMERSLACK, 0); };
  SetUpGrpc();
  ASSIGN_OR_RETURN(const HostPort target, HostPort::Parse(address));
  ASSIGN_OR_RETURN(const std::string token, ReadToken(security.token_file));
  ASSIGN_OR_RETURN(const auto credentials, Credentials(security));
  grpc::ChannelArguments arguments;
  // A link that goes silent is noticed in 36 seconds. Other people's servers hang up on such pings.
  if (keep_alive) {
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  // Callers do their own retrying, and a shared subchannel would add its back-off to theirs.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetMaxReceiveMessageSize(max_answer);
  if (!security.server_name.empty()) arguments.SetSslTargetNameOverride(security.server_name);
  return Endpoint{grpc::CreateCustomChannel("dns:///" + target.ToString(), credentials, arguments),
                  token};
}

void Endpoint::Authorize(grpc::ClientContext& context) const {
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
}

}  // namespace brazier

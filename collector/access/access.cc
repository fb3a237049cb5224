#include "collector/access/access.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/http/server.h"
#include "base/log.h"
#include "collector/access/tokens.h"

namespace brazier {
namespace {

constexpr char kAgentAudience[] = "brazier";

const char* VerbOf(Right right) {
  return right == Right::kRead ? "get" : right == Right::kDelete ? "delete" : "create";
}
const char* ResourceOf(Right right) {
  if (right == Right::kUploadDebugFiles) return "debugfiles";
  return right == Right::kCapture ? "captures" : "profiles";
}

// A file that cannot be read lets nobody in.
bool Listed(const std::string& path, absl::string_view token) {
  if (path.empty() || token.empty()) return false;
  const absl::StatusOr<bool> found = FileHasToken(path, token);
  if (!found.ok()) LogError("%s", found.status().message());
  return found.value_or(false);
}

absl::Status NotValid(absl::string_view token) {
  return absl::UnauthenticatedError(token.empty()
                                        ? "a token is needed, as 'Authorization: Bearer TOKEN'"
                                        : "the token is not valid");
}

absl::StatusOr<std::string> ClusterUrl() {
  const char* host = getenv("KUBERNETES_SERVICE_HOST");
  const char* port = getenv("KUBERNETES_SERVICE_PORT");
  if (host != nullptr && port != nullptr) return "https://" + HostPort{host, atoi(port)}.ToString();
  return absl::FailedPreconditionError(
      "Kubernetes tokens cannot be checked outside a cluster without --kubernetes-url");
}

}  // namespace

absl::StatusOr<bool> User::Has(Right right, const std::string& name_space) const {
  if (reviewer_ == nullptr) return admin_ || right != Right::kDelete;
  return reviewer_->Allows(identity_, VerbOf(right), ResourceOf(right), name_space);
}

absl::Status User::Require(Right right, const std::string& name_space) const {
  ASSIGN_OR_RETURN(const bool allowed, Has(right, name_space));
  if (allowed) return absl::OkStatus();
  if (reviewer_ == nullptr)
    return absl::PermissionDeniedError(
        "deleting needs a token of the collector's --admin-token-file");
  return absl::PermissionDeniedError(absl::StrCat(
      identity_.user, " may not ", VerbOf(right), " ", ResourceOf(right), ".brazier.dev in ",
      name_space.empty() ? "all namespaces" : "the namespace " + name_space,
      "; ask for a role that allows it"));
}

absl::StatusOr<std::unique_ptr<Access>> Access::Create(AccessOptions options) {
  for (const std::string& path :
       {options.agent_token_file, options.user_token_file, options.admin_token_file}) {
    if (!path.empty()) RETURN_IF_ERROR(FileHasToken(path, "").status());
  }
  const std::string& account = options.agent_service_account;
  if (!account.empty() && std::ranges::count(account, '/') != 1) {
    return absl::InvalidArgumentError("the agents' service account must be NAMESPACE/NAME");
  }
  std::unique_ptr<Access> access(new Access(options));
  if (options.kubernetes_users || !account.empty()) {
    if (options.kubernetes_url.empty()) {
      ASSIGN_OR_RETURN(options.kubernetes_url, ClusterUrl());
    }
    access->reviewer_ = std::make_unique<KubernetesReviewer>(options.kubernetes_url,
                                                             options.kubernetes_account_dir);
  }
  return access;
}

absl::StatusOr<std::string> Access::AdmitAgent(absl::string_view header) const {
  const std::string token = TokenOf(header);
  if (!options_.guards_writing() || Listed(options_.agent_token_file, token)) return "";
  if (Listed(options_.user_token_file, token)) {
    return absl::PermissionDeniedError("the user token cannot write; give the agent token");
  }
  if (token.empty() || options_.agent_service_account.empty()) return NotValid(token);
  ASSIGN_OR_RETURN(const KubernetesIdentity who, reviewer_->Identify(token, kAgentAudience));
  if (who.user != "system:serviceaccount:" +
                      absl::StrReplaceAll(options_.agent_service_account, {{"/", ":"}})) {
    return absl::PermissionDeniedError(who.user + " is not the agents' service account");
  }
  if (who.node.empty()) {
    return absl::PermissionDeniedError(
        "the token names no node; it must be projected into a pod, on Kubernetes 1.30 or later");
  }
  return who.node;
}

absl::Status Access::AdmitWriter(absl::string_view header) const {
  const std::string token = TokenOf(header);
  if (!options_.guards_writing() && !options_.guards_reading()) return absl::OkStatus();
  if (Listed(options_.agent_token_file, token)) return absl::OkStatus();
  if (!Listed(options_.user_token_file, token)) return NotValid(token);
  if (!options_.guards_writing()) return absl::OkStatus();
  return absl::PermissionDeniedError("the user token cannot write; give the agent token");
}

absl::Status Access::AdmitBuilder(absl::string_view header, const std::string& name_space) const {
  const absl::Status as_writer = AdmitWriter(header);
  const std::string token = TokenOf(header);
  if (!absl::IsUnauthenticated(as_writer) || token.empty() || !options_.kubernetes_users)
    return as_writer;
  ASSIGN_OR_RETURN(KubernetesIdentity who, reviewer_->Identify(token, ""));
  return User(reviewer_.get(), std::move(who)).Require(Right::kUploadDebugFiles, name_space);
}

absl::StatusOr<User> Access::AdmitUser(absl::string_view header) const {
  const std::string token = TokenOf(header);
  const bool unguarded = options_.loopback && !options_.guards_reading() &&
                         !options_.guards_writing() && options_.admin_token_file.empty();
  if (unguarded || Listed(options_.admin_token_file, token)) return User::Admin();
  if (!options_.guards_reading() || Listed(options_.user_token_file, token)) return User();
  if (Listed(options_.agent_token_file, token)) {
    return absl::PermissionDeniedError("the agent token can only write; give the user token");
  }
  if (token.empty() || !options_.kubernetes_users) return NotValid(token);
  ASSIGN_OR_RETURN(KubernetesIdentity who, reviewer_->Identify(token, ""));
  return User(reviewer_.get(), std::move(who));
}

}  // namespace brazier

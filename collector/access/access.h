// Who may write, read, capture and delete. docs/access.md gives the rules.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "collector/access/kubernetes.h"

namespace brazier {

struct AccessOptions {
  std::string agent_token_file;
  std::string user_token_file;
  std::string admin_token_file;
  bool loopback = false;  // whether only this machine can reach the HTTP port

  bool kubernetes_users = false;
  std::string agent_service_account;  // NAMESPACE/NAME
  std::string kubernetes_url;         // the default is the cluster's own
  std::string kubernetes_account_dir = "/var/run/secrets/kubernetes.io/serviceaccount";

  bool guards_writing() const {
    return !agent_token_file.empty() || !agent_service_account.empty();
  }
  bool guards_reading() const { return !user_token_file.empty() || kubernetes_users; }
};

enum class Right { kRead, kCapture, kDelete, kUploadDebugFiles };

// Someone who has been let in to read.
class User {
 public:
  // May do everything but delete.
  User() = default;
  static User Admin() {
    User user;
    user.admin_ = true;
    return user;
  }
  User(KubernetesReviewer* reviewer, KubernetesIdentity identity)
      : reviewer_(reviewer), identity_(std::move(identity)) {}

  // No namespace means all of them.
  absl::StatusOr<bool> Has(Right right, const std::string& name_space) const;

  // PermissionDenied names the RBAC rule that is missing.
  absl::Status Require(Right right, const std::string& name_space) const;

 private:
  KubernetesReviewer* reviewer_ = nullptr;
  KubernetesIdentity identity_;
  bool admin_ = false;
};

// Each method takes an Authorization header. Failures are Unauthenticated, PermissionDenied or
// Unavailable, and never quote the token. Any thread may call.
class Access {
 public:
  static absl::StatusOr<std::unique_ptr<Access>> Create(AccessOptions options);

  // Gives the node that the token proves, or "" if the agent may name any.
  absl::StatusOr<std::string> AdmitAgent(absl::string_view header) const;

  // For adding to the continuous profile over HTTP.
  absl::Status AdmitWriter(absl::string_view header) const;

  // For uploading a debug file: a writer, or whom RBAC allows. No namespace means all of them.
  absl::Status AdmitBuilder(absl::string_view header, const std::string& name_space) const;

  absl::StatusOr<User> AdmitUser(absl::string_view header) const;

 private:
  explicit Access(AccessOptions options) : options_(std::move(options)) {}

  const AccessOptions options_;
  std::unique_ptr<KubernetesReviewer> reviewer_;
};

}  // namespace brazier

#pragma once

#include <memory>
#include <string>

#include "base/status.h"

namespace grpc {
class Channel;
class ClientContext;
}  // namespace grpc

namespace brazier {

// How to prove ourselves to a gRPC server, and check it. Files are read again for each connection,
// so they may be rotated.
struct LinkSecurity {
  std::string token_file;  // its first line is sent as a bearer token
  bool tls = false;        // implied by any of the files below
  std::string ca_file;     // the default is the system's roots
  std::string cert_file;   // with `key_file`, for mutual TLS
  std::string key_file;
  std::string server_name;  // expected in the server's certificate, if not HOST

  bool uses_tls() const { return tls || !ca_file.empty() || !cert_file.empty(); }
};

// A connection of its own, which is dialled by its first call.
struct Endpoint {
  // Reads the token and the TLS files, and does not touch the network. `address` is HOST:PORT.
  static absl::StatusOr<Endpoint> Prepare(const std::string& address, const LinkSecurity& security,
                                          bool keep_alive, int max_answer = 256 << 10);

  void Authorize(grpc::ClientContext& context) const;

  std::shared_ptr<grpc::Channel> channel;
  std::string token;
};

}  // namespace brazier

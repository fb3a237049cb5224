// The names that conventions and tracing SDKs give a request's endpoint and ids. The agent and the
// readers of files both go by them.
#pragma once

#include <array>

#include "absl/strings/string_view.h"
#include "profile/labels.h"
#include "profile/trace_ids.h"

namespace brazier {

class RequestNames {
 public:
  enum Role : uint8_t {
    // These say what the endpoint is, the best first.
    kRoute,
    kResource,
    kMethod,
    kRootSpanName,

    kService,  // of kMethod
    kTrace,
    kSpan,
    kDecimalSpan,
    kUnusedId,
    kOther,
  };
  static constexpr size_t kNames = 27;

  static Role RoleOf(absl::string_view name);

  // Whether it is never a series' label. Most such would make a series of each request.
  static bool IsPerRequest(absl::string_view name);

  // The last value for a name counts. It must outlive this.
  Role Add(absl::string_view name, absl::string_view value);

  // The value of the best name that has one, or "".
  absl::string_view Best(Role role) const;

  // Sets the endpoint and the ids, as far as they are known. `ids` come before any that were added.
  void Put(TraceIds ids, Labels& attributes) const;

 private:
  TraceIds Ids() const;

  std::array<absl::string_view, kNames> values_;
};

}  // namespace brazier

// One request that has been let in, and the routes that answer such requests.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/http/server.h"
#include "collector/http/backend.h"
#include "collector/query/query.h"

namespace brazier {

inline constexpr int64_t kDefaultTreeNodes = 8192;
inline constexpr int64_t kMaxTreeNodes = 200'000;

// A bad parameter is InvalidArgument, and names the parameter.
struct Call {
  // Opened when first asked for.
  absl::StatusOr<Reader*> Read();

  // To the namespaces that the user may read. Every route that reads samples or labels passes its
  // selector through here.
  absl::Status Narrow(Selector& selector, const std::string& capture_id);

  // The parameter `name`, narrowed.
  absl::StatusOr<Selector> VisibleSelector(const std::string& name, const std::string& capture_id);

  // Makes room for a view of these profiles, of which any may be null, with up to `rows` nodes or
  // rows. A tree or a fold spells out each sample's stack, however many samples share it.
  absl::Status ReserveForView(std::initializer_list<const Profile*> profiles, size_t bytes_per_step,
                              size_t rows) const;

  // query, from, until, event and capture. Without `from`, the range is all time.
  absl::StatusOr<SeriesFilter> ListingFilter();

  // Those, the filters, and the defaults of a query for samples. With a baseline's `after`, the
  // parameters that start with base_.
  absl::StatusOr<Query> SampleQuery(const Query* after = nullptr);

  // The merged profiles of a diff, in one scale.
  absl::StatusOr<std::pair<Profile, Profile>> BothSides(Query before, Query after,
                                                        const std::vector<std::string>& group_by);

  // NotFound also for one that the user may not see.
  absl::StatusOr<CombinedCapture> FindCapture(const std::string& id);
  absl::StatusOr<bool> MaySee(const CombinedCapture& capture) const;

  // A sentence about `damaged`, or nothing.
  std::string DescribeDamage() const;

  absl::StatusOr<Millis> Time(const std::string& name, Millis otherwise) const;
  absl::StatusOr<int64_t> Number(const std::string& name, int64_t otherwise, int64_t most) const;
  absl::StatusOr<std::optional<Pattern>> Expression(const std::string& name) const;
  absl::StatusOr<std::vector<std::string>> GroupLabels() const;
  absl::StatusOr<std::vector<uint32_t>> Path() const;
  absl::StatusOr<bool> Flag(const std::string& name) const;

  // One of `choices`, of which the first is the default.
  absl::StatusOr<std::string> Choice(const std::string& name,
                                     const std::vector<std::string>& choices) const;

  const ServerRequest& request;
  const Backend& backend;
  const ApiOptions& options;
  User user;
  Budget budget;
  std::string argument;  // the part of the path that the route leaves open
  const Millis now = NowMillis();
  std::unique_ptr<Reader> reader;
  TimeRange damaged = {0, 0};  // covers where what has been read has lost data
};

absl::Status BadParameter(const std::string& name, absl::string_view why);
absl::StatusOr<Selector> ParseSelector(const std::string& name, absl::string_view text);

using Answer = absl::StatusOr<ServerResponse>;

// export_route.cc
Answer GetProfile(Call& call);

// profile_routes.cc
Answer GetTree(Call& call);
Answer GetTimeline(Call& call);
Answer GetHeatMap(Call& call);
Answer GetFunctions(Call& call);
Answer GetSandwich(Call& call);
Answer GetDiff(Call& call);

// wait_routes.cc
Answer GetWaits(Call& call);
Answer GetThreads(Call& call);
Answer GetDump(Call& call);

// fleet_routes.cc
Answer GetStatus(Call& call);
Answer GetEvents(Call& call);
Answer GetLabelNames(Call& call);
Answer GetLabelValues(Call& call);
Answer GetAgents(Call& call);
Answer GetLosses(Call& call);
Answer GetDamage(Call& call);
Answer GetCaptures(Call& call);
Answer GetCapture(Call& call);
Answer PostCapture(Call& call);
Answer PostStop(Call& call);
// The answer to making a capture, which needs no right to read it.
Answer CaptureMade(Call& call, const std::string& id, int status);

// deletion_routes.cc
Answer DeleteProfile(Call& call);
Answer DeleteCapture(Call& call);

// upload_routes.cc
Answer PostUpload(Call& call);
Answer PostIngest(Call& call);
Answer PusherPush(Call& call);

// querier_listings.cc
Answer QuerierProfileTypes(Call& call);
Answer QuerierLabelNames(Call& call);
Answer QuerierLabelValues(Call& call);
Answer QuerierSeries(Call& call);
Answer QuerierStats(Call& call);

// querier_profiles.cc
Answer QuerierSelectSeries(Call& call);
Answer QuerierStacktraces(Call& call);
Answer QuerierProfile(Call& call);
Answer QuerierSpanProfile(Call& call);
Answer QuerierDiff(Call& call);

}  // namespace brazier

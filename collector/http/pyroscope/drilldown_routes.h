// What Grafana's Profiles Drilldown asks for beyond the QuerierService.
#pragma once

#include "collector/http/call.h"

namespace brazier {

Answer SettingsGet(Call& call);
Answer GetRenderedDiff(Call& call);

namespace pyroscope {
class DiffRequest;
class FlameGraph;
}  // namespace pyroscope

// In querier_profiles.cc.
absl::Status PutDiff(Call& call, const pyroscope::DiffRequest& request,
                     pyroscope::FlameGraph& graph);

}  // namespace brazier

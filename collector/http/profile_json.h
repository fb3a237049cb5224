// How the API spells trees, functions and their costs. openapi.yaml has the schemas.
#pragma once

#include <string>
#include <vector>

#include "collector/http/json.h"
#include "collector/query/query.h"
#include "profile/call_tree.h"
#include "profile/changes.h"
#include "profile/views/hot_lines.h"

namespace brazier {

Json FrameJson(const Function& function);
Json RootJson();
Json SummaryJson(const Profile& profile, const Query& query);
Json TreeJson(const CallTree& tree, const FunctionTable& functions, const Json& root,
              const Comparison* comparison = nullptr);

// For each of `shown`, the groups of series that spend the most in it.
absl::StatusOr<std::vector<Json>> GroupsJson(Profile& profile,
                                             const std::vector<uint32_t>& function_of_frame,
                                             size_t function_count,
                                             const std::vector<uint32_t>& shown);

// The first of a function's lines. `url_of` may give "".
Json LinesJson(absl::Span<const HotLine> lines,
               const std::function<std::string(const HotLine&)>& url_of);

// The source around those in the first one's file, or why there is none.
Json SourceJson(const std::string& folder, absl::Span<const HotLine> lines);

Json CostJson(const Cost& cost, const Json& summary);

// What turns a weight into cores, or into weight a second. A level stays as it is.
double RateOf(const std::string& event, const std::string& unit, double seconds);

}  // namespace brazier

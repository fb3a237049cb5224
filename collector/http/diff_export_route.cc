#include "collector/http/diff_export_route.h"

#include "absl/strings/str_cat.h"
#include "collector/http/view_memory.h"
#include "profile/fold_diff.h"
#include "profile/formats/folded.h"
#include "profile/formats/formats.h"
#include "profile/views/flame.h"
#include "profile/views/flame_layout.h"
#include "profile/views/growth.h"

namespace brazier {
namespace {

Answer ListGrowth(const Call& call, const Profile& before, const Profile& after,
                  const Filter& filter, bool json) {
  double points = 1;
  if (const std::string& text = call.request.parameter("above");
      !text.empty() && (!absl::SimpleAtod(text, &points) || !(points >= 0 && points <= 100)))
    return BadParameter("above", "give points of share, from 0 to 100");
  const std::vector<Growth> grown = GrownFunctions(before, after, points, filter);
  if (json) return ServerResponse{200, "application/json", GrowthJson(grown, points)};
  return ServerResponse{.body = GrowthText(grown, points)};
}

}  // namespace

Answer GetDiffFile(Call& call) {
  ASSIGN_OR_RETURN(const std::string format,
                   call.Choice("format", {"folded", "svg", "text", "json"}));
  ASSIGN_OR_RETURN(const Query query, call.SampleQuery());
  ASSIGN_OR_RETURN(const Query base, call.SampleQuery(&query));
  ASSIGN_OR_RETURN(const auto sides, call.BothSides(base, query, {}));
  const auto& [before, after] = sides;
  const bool drawn = format == "svg";
  if (format != "folded" && (before.samples.empty() || after.samples.empty())) {
    return absl::NotFoundError(absl::StrCat("there are no ", query.series.event, " samples ",
                                            after.samples.empty() ? "after" : "before"));
  }
  // Each side is folded, and then both again as one.
  const size_t per_step = 4 * sizeof(uint32_t) + (drawn ? sizeof(FlameBox) : 0);
  RETURN_IF_ERROR(KeepMemory(TableBytes(before, per_step) + TableBytes(after, per_step) +
                             4 * (TextBytes(before) + TextBytes(after))));
  if (!drawn && format != "folded")
    return ListGrowth(call, before, after, query.filter, format == "json");

  FoldOptions fold = {.group_by = {.thread = false}};
  if (drawn) fold.order = StackOrder::kFrames;
  auto stacks = std::make_shared<FoldedStacks>(DiffStacks(before, after, {fold}));
  if (drawn) NormalizeDiff(*stacks, /*exact=*/true);
  ServerResponse response = {200, (*FormatNamed(format))->content_type};
  const FlameOptions flame = {
      .title = absl::StrCat(query.series.event, " ", call.request.parameter("query")),
      .captions = {"Change in share"}};
  response.stream = [stacks, drawn, flame](const PieceSink& sink) {
    return drawn ? StreamFlameSvg(*stacks, flame, sink) : StreamFolded(*stacks, sink);
  };
  return response;
}

}  // namespace brazier

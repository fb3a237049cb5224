#include "collector/http/findings_route.h"

#include "collector/findings/stored.h"
#include "profile/attributes.h"
#include "profile/findings/explain.h"
#include "profile/findings/wording.h"

namespace brazier {

Answer GetFindings(Call& call) {
  ASSIGN_OR_RETURN(const std::string format, call.Choice("format", {"json", "text"}));
  ASSIGN_OR_RETURN(const Query query, call.SampleQuery());
  for (const Selector::Matcher& matcher : query.series.selector.matchers()) {
    if (IsAttribute(matcher.name))
      return BadParameter("query", "findings are about whole containers, and not " + matcher.name);
  }
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  const findings::StoredEvidence stored = {*reader, query, call.budget};
  findings::Explanation explanation;
  if (query.series.capture_id.empty()) {
    ASSIGN_OR_RETURN(explanation, stored.ExplainRange(call.now));
  } else {
    ASSIGN_OR_RETURN(const CombinedCapture capture, call.FindCapture(query.series.capture_id));
    ASSIGN_OR_RETURN(explanation, stored.ExplainCapture(capture));
  }
  findings::Rank(explanation);
  if (format == "json")
    return ServerResponse{200, "application/json", findings::ExplanationAsJson(explanation)};
  return ServerResponse{.body = findings::ExplanationAsText(explanation, /*dated=*/true)};
}

}  // namespace brazier

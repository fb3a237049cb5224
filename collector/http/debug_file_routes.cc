#include "collector/http/debug_file_routes.h"

#include "collector/debug_files/debug_files.h"
#include "collector/http/json.h"

namespace brazier {

// Api has checked the right to the namespace, before it read the body.
Answer PostDebugFile(Call& call) {
  const ServerRequest& request = call.request;
  DebugFileName name = {request.parameter("namespace"), call.argument, request.parameter("digest")};
  uint32_t part = 0;
  if (!absl::SimpleAtoi(request.parameter("size"), &name.size))
    return BadParameter("size", "give the bytes of all parts together");
  if (!absl::SimpleAtoi(request.parameter("part"), &part))
    return BadParameter("part", "give a number, from 0");
  ASSIGN_OR_RETURN(const bool complete, call.backend.debug_files.Put(name, part, request.body));
  return JsonResponse({{"complete", complete}});
}

Answer GetDebugFiles(Call& call) {
  ASSIGN_OR_RETURN(const std::vector<Shelf::Entry> entries, call.backend.debug_files.List());
  Json files = Json::array();
  for (const auto& [name, parts, time] : entries) {
    ASSIGN_OR_RETURN(const bool visible, call.user.Has(Right::kRead, name.name_space));
    if (!visible) continue;
    files.push_back({{"id", name.id},
                     {"namespace", name.name_space},
                     {"bytes", name.size},
                     {"time", Seconds(absl::ToUnixMillis(time))}});
  }
  return JsonResponse({{"files", std::move(files)}});
}

}  // namespace brazier

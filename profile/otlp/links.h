// A Link, which ties a sample to its trace and span.
#pragma once

#include "profile/otlp/message.h"
#include "profile/trace_ids.h"

namespace brazier::otlp {

std::string WriteLink(const TraceIds& ids);

// Nothing if an id is neither empty nor of its length.
std::optional<TraceIds> ReadLink(Message link);

}  // namespace brazier::otlp

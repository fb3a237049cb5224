#include "agent/capture/sparing_importer.h"

#include "profile/trace_ids.h"

namespace brazier {

Sample& SparingImporter::Append(Sample sample) {
  const Labels& attributes = from_.attributes(sample.attributes);
  const bool has_ids = attributes.contains(kTraceId) || attributes.contains(kSpanId);
  if (!has_ids || to_.bytes() < max_bytes_ / 4)
    return to_.samples.emplace_back(importer_.Import(sample));
  Labels rest = attributes;
  TakeTraceIds(rest);
  sample.attributes = {};
  Sample& added = to_.samples.emplace_back(importer_.Import(sample));
  added.attributes = to_.AddAttributes(std::move(rest));
  to_.notes.try_emplace("trace ids", "the later samples lack them, for want of memory");
  return added;
}

}  // namespace brazier

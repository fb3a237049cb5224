#include "agent/pipeline/request_budget.h"

#include "absl/hash/hash.h"
#include "profile/attributes.h"
#include "profile/selector.h"

namespace brazier {
namespace {

constexpr size_t kBytesOfSet = 128, kBytesOfPair = 96;  // beside the texts

}  // namespace

AttributesId RequestBudget::Charge(Profile& profile, Share& share, Labels attributes) {
  const uint32_t before = profile.attributes_count();
  const AttributesId id = profile.AddAttributes(std::move(attributes));
  if (Index(id) < before) return id;
  size_t bytes = kBytesOfSet;
  for (const auto& [name, value] : profile.attributes(id))
    bytes += kBytesOfPair + name.size() + value.size();
  share.bytes += static_cast<int64_t>(bytes);
  free_ -= static_cast<int64_t>(bytes);
  return id;
}

AttributesId RequestBudget::Add(Profile& profile, absl::string_view tenant, const Labels& request,
                                const Labels* own) {
  Share& share = shares_[tenant];
  Labels attributes = own != nullptr ? *own : Labels();
  if (share.bytes < free_) {
    attributes.insert(request.begin(), request.end());
    return Charge(profile, share, std::move(attributes));
  }
  const std::string& endpoint = LabelValue(request, kEndpoint);
  std::string& kept = attributes[kEndpoint] = endpoint;
  const size_t hash = absl::HashOf(attributes);
  if (share.bytes < 2 * free_) {
    share.endpoints.insert(hash);
  } else if (!endpoint.empty() && !share.endpoints.contains(hash)) {
    kept = kOtherEndpoint;
  }
  reduced_ += kept != endpoint || request.size() > (endpoint.empty() ? 0 : 1);
  return Charge(profile, share, std::move(attributes));
}

}  // namespace brazier

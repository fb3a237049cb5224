#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/elf/uploads.h"
#include "agent/uplink/endpoint.h"

namespace brazier {

// Fetches the uploaded debug files that this node's processes need, on a thread of its own, into a
// bounded folder. It lists them all, so the collector learns only which of those are in use here.
class UploadCache : public Uploads {
 public:
  // Empty while it is not known. It is called on the cache's thread, until Stop returns.
  using NamespaceOf = std::function<std::string(const ContainerRef&)>;

  static std::shared_ptr<UploadCache> Create(std::string folder, NamespaceOf namespace_of);

  // Call it with each of the collector's acknowledgements. Until one has a version other than 0,
  // the cache only notes what it is asked.
  virtual void Update(const std::string& collector, const LinkSecurity& security,
                      uint64_t version) = 0;

  virtual void Stop() = 0;
};

}  // namespace brazier

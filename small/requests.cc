#include "agent/requests/requests.h"

namespace brazier {
namespace {

class NoRequests : public Requests, public ProcessRequests {
 public:
  bool MayPublish(const Mapping&) override { return false; }
  std::unique_ptr<ProcessRequests> Follow(ProcessHandle&) override {
    return std::make_unique<NoRequests>();
  }

  bool Refresh(const ProcessImage& image, uint64_t) override {
    if (std::exchange(version_, image.version) == image.version) return false;
    for (const Mapping& mapping : image.mappings) {
      if (mapping.Exports(kRecordSymbol))
        publication = std::make_shared<Publication>(Publication{{}, "not read by the small build"});
    }
    return false;
  }
  void Describe(RawSample&) override {}
  Labels OfGoroutine(uint64_t) override { return {}; }

 private:
  uint64_t version_ = 0;
};

}  // namespace

std::unique_ptr<Requests> Requests::Create(KeptAttributes, bool) {
  return std::make_unique<NoRequests>();
}

}  // namespace brazier

#include "agent/requests/requests.h"

#include <elf.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/elf/find_symbols.h"
#include "agent/elf/go_table.h"
#include "agent/requests/copies.h"
#include "agent/requests/decoder.h"
#include "agent/requests/go_labels.h"
#include "agent/requests/process_context.h"
#include "agent/runtimes/thread_local.h"
#include "base/bytes.h"
#include "base/lru_cache.h"
#include "base/text.h"
#include "profile/attributes.h"
#include "profile/selector.h"

namespace brazier {
namespace {

constexpr absl::string_view kRecordSchemas[] = {"", "tls_v1", "tlsdesc_v1_dev"};

// Each of these makes few series. Others of a resource, such as service.instance.id, do not.
constexpr const char* kResourceLabels[] = {kOwnServiceName, "service.namespace", "service.version",
                                           "deployment.environment.name"};
constexpr int kMaxRenamings = 8;

// Nothing tells of a new process context, and a look at a process's mappings costs as much as ten
// samples or more. So each look waits as long again as the process has had to publish one.
constexpr uint64_t kLeastAge = 1'000'000'000;  // unless its threads publish
constexpr uint64_t kShortestPause = 10'000'000, kLongestPause = 300'000'000'000;
constexpr uint64_t kUpdatePause = 1'000'000'000;
constexpr size_t kMaxMapsBytes = 8 << 20;

constexpr size_t kMaxRemembered = 256;  // bytes of a process's last request
constexpr size_t kGoCacheBytes = 64 << 10;
constexpr uint32_t kMaxModule = 4096;  // beyond it, a lazy descriptor is not resolved yet

class AllRequests : public Requests {
 public:
  AllRequests(KeptAttributes wanted, bool has_kernel)
      : kept(std::move(wanted)), in_kernel(has_kernel) {}

  bool MayPublish(const Mapping& mapping) override {
    return mapping.Exports(kRecordSymbol) || GoLabelsOf(mapping);
  }
  std::unique_ptr<ProcessRequests> Follow(ProcessHandle& process) override;

  std::optional<GoLabels> GoLabelsOf(const Mapping& mapping) {
    const MappedFile* file = mapping.file.get();
    if (file == nullptr || !file->elf || !IsGo(*file->elf)) return std::nullopt;
    const std::optional<GoLabels>* known = go_labels_.Find(file->stamp);
    return known != nullptr ? *known : go_labels_.Insert(file->stamp, FindGoLabels(*file->elf), 0);
  }

  const KeptAttributes kept;
  const bool in_kernel;

 private:
  LruCache<MappedFile::Stamp, std::optional<GoLabels>> go_labels_{kGoCacheBytes};
};

class Follower : public ProcessRequests {
 public:
  Follower(AllRequests& all, ProcessHandle& process) : all_(all), process_(process) {}

  bool Refresh(const ProcessImage& image, uint64_t started) override {
    const uint64_t now = process_.time();
    if (version_ == 0) since_ = started != 0 ? started : now - kLeastAge;
    if (std::exchange(version_, image.version) != image.version && !has_file_ &&
        std::ranges::any_of(image.mappings, [this](auto& each) { return all_.MayPublish(each); })) {
      has_file_ = true;
      since_ = next_look_ = now;
    }
    if (now >= next_look_ && (has_file_ || now >= since_ + kLeastAge)) Look(image, now);
    return BytesOf(std::exchange(told_, publisher)) != BytesOf(publisher);
  }

  void Describe(RawSample& sample) override {
    std::string copy = std::exchange(sample.request, {});
    if (copy.empty() && publisher.form != BZ_NO_REQUESTS && process_.thread().was_waiting())
      copy = CopyOfSleeper(sample.wait.inner_tid);
    // Before it has an identity, the kernel may take a process for the one that had its PID.
    if (copy.empty() || copy[BZ_REQUEST_FORM_AT] != publisher.form) {
      if (of_resource_ != nullptr) sample.attributes = of_resource_;
      return;
    }
    // A burst's samples are alike, and so are those of a long request.
    sample.attributes =
        copy == last_copy_ ? last_attributes_ : std::make_shared<Labels>(Decode(copy));
    if (copy.size() > kMaxRemembered) return;
    last_attributes_ = sample.attributes;
    last_copy_ = std::move(copy);
  }

  Labels OfGoroutine(uint64_t address) override {
    if (publisher.labels_at == 0) return {};
    const std::string copy = CopyLabels(process_, publisher, address);
    return copy.empty() ? Labels() : Decode(copy);
  }

 private:
  void Look(const ProcessImage& image, uint64_t now) {
    if (has_file_ && found_.form == BZ_NO_REQUESTS) FindPublisher(image);
    if (header_ == 0) {
      header_ =
          FindProcessContext(ReadFile(ProcPath(image.task, "maps"), kMaxMapsBytes).value_or(""));
    }
    Update();
    const uint64_t waited = now - std::min(now, since_);
    const bool settled = published_ != 0 && (!has_file_ || found_.form != BZ_NO_REQUESTS);
    next_look_ = now + (settled ? kUpdatePause : std::clamp(waited, kShortestPause, kLongestPause));
  }

  // OpenTelemetry's comes first, since a library in Go does not serve its host's requests.
  void FindPublisher(const ProcessImage& image) {
    auto holder = std::ranges::find_if(image.mappings,
                                       [](auto& each) { return each.Exports(kRecordSymbol); });
    const bool has_record = holder != image.mappings.end();
    if (!has_record)
      holder = std::ranges::find_if(image.mappings,
                                    [this](auto& each) { return all_.MayPublish(each); });
    if (holder == image.mappings.end()) return;
    const ElfFile& elf = *holder->file->elf;
    const MemoryArea& area = *holder->area;
    const std::optional<uint64_t> bias =
        elf.LoadBias(area.start, area.end - area.start, area.offset);
    if (!bias) return;
    access_ = process_.CheckAccess(holder->start);
    has_record ? FindRecord(image, elf, *bias) : FindLabels(*all_.GoLabelsOf(*holder), elf, *bias);
  }

  void FindRecord(const ProcessImage& image, const ElfFile& elf, uint64_t bias) {
    const std::optional<bz_thread_local> variable = FindThreadLocal(
        process_, image, elf, bias, FindSymbols(elf, {kRecordSymbol})[kRecordSymbol].address);
    if (!variable || variable->module > kMaxModule || !std::in_range<int32_t>(variable->offset))
      return;
    found_ = {static_cast<int32_t>(variable->offset), static_cast<uint16_t>(variable->module),
              static_cast<uint8_t>(variable->musl), BZ_REQUEST_RECORD};
  }

  void FindLabels(GoLabels labels, const ElfFile& elf, uint64_t bias) {
    __s32& offset = labels.publisher.offset;
    if (labels.offset_slot != 0 &&
        (!process_.Read(bias + labels.offset_slot, &offset, sizeof offset) || offset == 0))
      return;
    found_ = labels.publisher;
    if (const ElfSection* section = elf.FindSection(".rodata"))
      constants_ = {bias + section->address, section->size};
  }

  void Update() {
    if (header_ != 0) {
      const absl::StatusOr<ProcessContext> context =
          ReadProcessContext(process_, header_, published_);
      if (context.ok()) TakeContext(*context);
      if (absl::IsNotFound(context.status())) header_ = published_ = 0;
    }
    publisher = found_.form != BZ_REQUEST_RECORD || schema_.empty() ? found_ : bz_publisher{};
    const std::string note =
        !has_file_        ? ""
        : !all_.in_kernel ? "not read by the perf sampler, since it may have changed by then"
        : absl::IsPermissionDenied(access_) ? absl::StrCat("not all read: ", access_.message())
        : publisher.form != found_.form ? absl::StrCat("not read: its schema is '", schema_, "'")
        : cut_ ? "not all read: a request has too many attributes, or too large ones"
               : "";
    Publication latest = {labels_, note, has_file_};
    if (publication != nullptr ? latest != *publication : latest != Publication{})
      publication = std::make_shared<Publication>(std::move(latest));
  }

  void TakeContext(const ProcessContext& context) {
    const auto text_of = [](const std::string& value) {
      return ValidUtf8(value.substr(0, kMaxAttributeValue));
    };
    published_ = context.published;
    keys_ = RecordKeys(context.keys, all_.kept);
    last_copy_.clear();
    schema_ = std::ranges::count(kRecordSchemas, context.schema) > 0 ? "" : text_of(context.schema);

    Labels labels, attributes;
    for (const char* name : kResourceLabels)
      labels[name] = text_of(LabelValue(context.resource, name));
    if (absl::StartsWith(labels[kOwnServiceName], "unknown_service")) labels[kOwnServiceName] = "";
    std::erase_if(labels, [](const auto& each) { return each.second.empty(); });
    if (labels != labels_ && ++renamings_ <= kMaxRenamings) labels_ = std::move(labels);

    for (const std::string& key : all_.kept.keys) {
      if (context.resource.contains(key))
        attributes[AttributeFor(key)] = text_of(context.resource.at(key));
    }
    of_resource_ = attributes.empty() ? nullptr : std::make_shared<Labels>(std::move(attributes));
  }

  Labels Decode(absl::string_view copy) {
    const auto decode = [&] {
      return DecodeRequest(copy, keys_, all_.kept, [this](uint64_t address, size_t size) {
        return Fits(address - constants_.first, size, constants_.second)
                   ? process_.memory().Bytes(address, size)
                   : "";
      });
    };
    DecodedRequest decoded = decode();
    // Keys are only ever added, so later names hold for this sample too.
    if (decoded.unknown_key && process_.time() >= next_keys_) {
      next_keys_ = process_.time() + keys_pause_;
      keys_pause_ = std::min(2 * keys_pause_, kUpdatePause);
      Update();
      decoded = decode();
    }
    if (decoded.cut && !std::exchange(cut_, true)) Update();
    if (of_resource_ != nullptr) decoded.attributes.merge(Labels(*of_resource_));
    return std::move(decoded.attributes);
  }

  std::string CopyOfSleeper(uint32_t inner_tid) {
    const SampledThread& sampled = process_.thread();
    bz_request_thread thread = {.thread_pointer = sampled.stack->thread_pointer,
                                .inner_tid = inner_tid};
#ifdef BZ_ARM64
    thread.go_register = sampled.start.regs[BZ_GO_REGISTER];
#endif
    const std::string copy = CopyRequest(process_, publisher, thread);
    return !copy.empty() && sampled.HasNotRun() ? copy : "";
  }

  AllRequests& all_;
  ProcessHandle& process_;
  uint64_t version_ = 0;
  uint64_t since_ = 0;  // its start, or when it was first seen with the file below
  uint64_t next_look_ = 0;
  uint64_t next_keys_ = 0, keys_pause_ = kShortestPause;

  // Of the file through which its threads may publish.
  bool has_file_ = false;
  bz_publisher found_{}, told_{};
  std::pair<uint64_t, uint64_t> constants_;  // an address and a size
  absl::Status access_;
  bool cut_ = false;

  // Of its process context.
  uint64_t header_ = 0;
  uint64_t published_ = 0;
  std::string schema_;  // if it is one that we do not know
  RecordKeys keys_;
  Labels labels_;
  int renamings_ = 0;
  std::shared_ptr<const Labels> of_resource_;

  std::string last_copy_;
  std::shared_ptr<const Labels> last_attributes_;
};

std::unique_ptr<ProcessRequests> AllRequests::Follow(ProcessHandle& process) {
  return std::make_unique<Follower>(*this, process);
}

}  // namespace

std::unique_ptr<Requests> Requests::Create(KeptAttributes kept, bool in_kernel) {
  return std::make_unique<AllRequests>(std::move(kept), in_kernel);
}

}  // namespace brazier

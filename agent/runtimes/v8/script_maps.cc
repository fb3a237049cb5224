#include "agent/runtimes/v8/script_maps.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/elf/refusals.h"
#include "agent/symbols/source_maps/loader.h"
#include "agent/symbols/source_maps/outline.h"
#include "base/bytes.h"
#include "base/clock.h"

namespace brazier {

struct MappedScript {
  std::string path;
  std::shared_ptr<MapLoad> load;
  uint64_t patient_until;
};

namespace {

constexpr uint64_t kPatience = 5'000'000'000;
constexpr uint64_t kTryAgainAfter = 30'000'000'000;

// The collector moves strings up to this size, so they are copied at once.
constexpr uint64_t kLargestMoved = 256 << 10;
constexpr uint64_t kLongestScript = 256 << 20;

bool ReadNarrowed(int task, const TextPiece& text, uint32_t offset, char* out, uint32_t count) {
  if (text.width == 1) return ReadProcessMemory(task, text.address + offset, out, count);
  std::u16string wide(count, u'\0');
  if (!ReadProcessMemory(task, text.address + 2 * uint64_t{offset}, wide.data(), 2 * wide.size()))
    return false;
  std::ranges::transform(wide, out, [](char16_t unit) { return std::min<char16_t>(unit, 0x80); });
  return true;
}

class OriginalNames : public PendingNames {
 public:
  explicit OriginalNames(const std::vector<V8Frame>& frames) {
    for (const V8Frame& frame : frames) frames_.emplace_back(frame.script, frame.function);
  }

  bool Ready() const override {
    return AllScripts([](const MappedScript& script) {
      return script.load->done() || MonotonicNow() > script.patient_until;
    });
  }

  bool IsFinal() const {
    return AllScripts([](const MappedScript& script) {
      return !absl::IsUnavailable(script.load->result().status());
    });
  }

  SharedNames Finish(const NamedFrames& names) const override {
    auto finished = std::make_shared<NamedFrames>(NamedFrames{names.frames});
    for (size_t i = 0; i < std::min(frames_.size(), names.frames.size()); ++i) {
      auto [script, function] = frames_[i];
      if (script == nullptr) continue;
      NamedFrame& frame = finished->frames[i];
      if (frame.line == 0) function.position.reset();
      const auto map = script->load->result();
      const std::optional<SourceFrame> original = map.ok() ? (*map)->Find(function) : std::nullopt;
      if (!original) continue;
      frame.name = JavascriptName(original->name, original->file, original->start_line);
      frame.file = original->file;
      frame.line = original->line;
      frame.start_line = original->start_line;
    }
    return finished;
  }

 private:
  bool AllScripts(absl::FunctionRef<bool(const MappedScript&)> test) const {
    return std::ranges::all_of(
        frames_, [&](const auto& frame) { return frame.first == nullptr || test(*frame.first); });
  }

  std::vector<std::pair<std::shared_ptr<const MappedScript>, ScriptFunction>> frames_;
};

// Maps are costly to read again, so they go last, as perf maps' indexes do.
class ProcessMaps : public ScriptMaps, NameCache::Part {
 public:
  ProcessMaps(ProcessHandle& process, RuntimeFacts& facts)
      : Part(process.cache(), true),
        facts_(facts),
        max_bytes_(process.cache().budget() / 2),
        scripts_(process.cache().budget()) {}

  bool Refresh(const ProcessImage& image) override {
    task_ = image.task;
    if (view_ != image.view) view_ = image.view;
    const size_t notes = facts_.notes.size();
    std::erase_if(loading_, [&](const auto& entry) {
      const bool done = entry.second->load->done();
      if (done) Settle(entry.first, entry.second);
      return done;
    });
    return facts_.notes.size() != notes;
  }

  std::shared_ptr<const MappedScript> Find(
      uint64_t identity, const std::string& file,
      absl::FunctionRef<std::optional<TextPiece>()> source) override {
    if (file.empty() || absl::StartsWith(file, "node:") || view_ == nullptr) return nullptr;
    const uint64_t key = absl::HashOf(identity, file);
    if (const Kept* known = scripts_.Find(key); known != nullptr && !IsDue(known->script.get()))
      return known->script;
    const std::optional<TextPiece> text = source();
    if (!text) return nullptr;
    std::shared_ptr<const MappedScript> script = Start(file, *text);
    if (script != nullptr) loading_.emplace_back(key, script);
    Keep(key, script, 0);
    return script;
  }

  std::shared_ptr<const PendingNames> Originals(const std::vector<V8Frame>& frames) override {
    const bool any = std::ranges::any_of(frames, [](auto& each) { return each.script != nullptr; });
    return any ? std::make_shared<OriginalNames>(frames) : nullptr;
  }

  bool IsFinal(const PendingNames& names) const override {
    return static_cast<const OriginalNames&>(names).IsFinal();
  }

 private:
  // Frames that are remembered refer to the script, and must not keep its map.
  struct Kept {
    std::shared_ptr<const MappedScript> script;
    std::shared_ptr<const void> map;
  };

  static bool IsDue(const MappedScript* script) {
    return script != nullptr && script->load->done() &&
           absl::IsUnavailable(script->load->result().status()) &&
           MonotonicNow() > script->patient_until + kTryAgainAfter;
  }

  std::shared_ptr<const MappedScript> Start(const std::string& file, const TextPiece& text) {
    if (text.count > kLongestScript) return nullptr;
    const auto size = static_cast<uint32_t>(text.count);
    Script script = {.path = absl::StartsWith(file, "file:") ? ResolveUrl("", file) : file,
                     .text = {size, std::bind_front(ReadNarrowed, task_, text)},
                     .open = std::bind_front(&FileView::Open, view_)};
    if (!MayHaveMap(script)) return nullptr;
    if (text.count * text.width <= kLargestMoved) {
      const auto copy = std::make_shared<std::string>(script.text.From(0, size));
      script.held_bytes = copy->size();
      script.text = {size, [copy](uint32_t offset, char* out, uint32_t count) {
                       return !copy->empty() && copy->copy(out, count, offset) == count;
                     }};
    }
    MappedScript mapped = {script.path, nullptr, MonotonicNow() + kPatience};
    mapped.load = MapLoad::Start(std::move(script), max_bytes_, account_);
    return std::make_shared<MappedScript>(std::move(mapped));
  }

  void Settle(uint64_t key, const std::shared_ptr<const MappedScript>& script) {
    const auto taken = script->load->Take();
    // The scripts that share a map share its cost.
    if (taken.ok()) return Keep(key, script, (*taken)->bytes() / taken->use_count(), *taken);
    // Many packages link to maps that they do not ship.
    const bool absent = absl::IsNotFound(taken.status());
    if (absent && absl::StrContains(script->path, "/node_modules/")) return;
    const std::string why = absl::StrCat("not used for ", script->path, ": ",
                                         absent ? "it is not there" : taken.status().message());
    if (!absent) Refuse(Refusal::kSourceMap, why);
    facts_.notes.try_emplace("JavaScript source map", why);
  }

  void Keep(uint64_t key, std::shared_ptr<const MappedScript> script, size_t bytes,
            std::shared_ptr<const void> map = nullptr) {
    if (script != nullptr) bytes += sizeof(MappedScript) + sizeof(MapLoad) + script->path.size();
    scripts_.Insert(key, {std::move(script), std::move(map)}, bytes);
    SetBytes(scripts_.bytes());
  }

  void ShrinkTo(size_t bytes) override {
    scripts_.ShrinkTo(bytes);
    SetBytes(scripts_.bytes());
  }

  RuntimeFacts& facts_;
  const size_t max_bytes_;
  int task_ = 0;
  std::shared_ptr<FileView> view_;
  const std::shared_ptr<MapLoad::Account> account_ = std::make_shared<MapLoad::Account>();
  LruCache<uint64_t, Kept> scripts_;
  std::vector<std::pair<uint64_t, std::shared_ptr<const MappedScript>>> loading_;
};

}  // namespace

std::unique_ptr<ScriptMaps> ScriptMaps::Create(ProcessHandle& process, RuntimeFacts& facts) {
  return std::make_unique<ProcessMaps>(process, facts);
}

}  // namespace brazier

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace brazier {

// An isolate numbers its scripts in order, so the sight of one shows that all before it exist.
class ScriptAges {
 public:
  static constexpr size_t kMaxBytes = 2048;

  // Times never go back.
  void Saw(uint32_t script, uint64_t time) {
    if (!sights_.empty() && script <= sights_.back().script) return;
    // A sight that is dropped only makes fewer scripts count as old. The first says when we began.
    if (sights_.size() > 1 && sights_.back().time < sights_.end()[-2].time + kSpacing) {
      sights_.pop_back();
    }
    if (sights_.size() == kMaxSights) sights_.erase(sights_.begin() + 1);
    sights_.push_back({time, script});
  }

  // The newest script that is known to have existed then. Empty if none had been seen.
  std::optional<uint32_t> NewestAt(uint64_t time) const {
    const auto later = std::ranges::upper_bound(sights_, time, {}, &Sight::time);
    return later != sights_.begin() ? std::optional(later[-1].script) : std::nullopt;
  }

 private:
  static constexpr uint64_t kSpacing = 100'000'000;

  struct Sight {
    uint64_t time;
    uint32_t script;
  };

  static constexpr size_t kMaxSights = kMaxBytes / sizeof(Sight);

  std::vector<Sight> sights_;
};

}  // namespace brazier

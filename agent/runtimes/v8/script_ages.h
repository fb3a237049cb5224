#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>

namespace brazier {

// V8 numbers its scripts in order, so the sight of one shows that all before it exist by then.
class ScriptAges {
 public:
  // Times never go back.
  void Saw(uint32_t script, uint64_t time) {
    if (!sights_.empty() && script <= sights_.back().script) return;
    // Without a sight, fewer scripts count as old. The first is kept, to say when we began.
    if (sights_.size() == kMaxSights) sights_.erase(sights_.begin() + 1);
    sights_.push_back({time, script});
  }

  // The newest script that is known to have existed then. Empty if none had been seen.
  std::optional<uint32_t> NewestAt(uint64_t time) const {
    const auto later = std::ranges::upper_bound(sights_, time, {}, &Sight::time);
    return later != sights_.begin() ? std::optional(later[-1].script) : std::nullopt;
  }

 private:
  static constexpr size_t kMaxSights = 256;

  struct Sight {
    uint64_t time;
    uint32_t script;
  };

  std::deque<Sight> sights_;
};

}  // namespace brazier

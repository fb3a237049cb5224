#pragma once

#include <string>
#include <vector>

namespace brazier {

// Which of a request's attributes are kept beside its endpoint and its ids. They may hold personal
// data.
struct KeptAttributes {
  static constexpr size_t kMaxOthers = 10;  // a sample has a few attributes of its own too

  bool all = false;
  std::vector<std::string> keys;  // as programs publish them
};

}  // namespace brazier

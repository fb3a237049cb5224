// A Go program's variables, which are found by their shapes since it may be stripped.
#pragma once

#include <algorithm>
#include <vector>

#include "agent/runtimes/process_handle.h"

namespace brazier {

struct GoProgram {
  int release = 0;  // 26 for Go 1.26
  // Where its variables are: those that the file gives a value, and the others.
  uint64_t data = 0, data_bytes = 0;
  uint64_t zeroed = 0, zeroed_bytes = 0;
  uint64_t bias = 0;
};

// Calls visit(address, words) at each word, with at least `width` of them, until that gives true.
void ScanWords(const ProcessHandle& process, uint64_t start, uint64_t bytes, size_t width,
               auto visit) {
  constexpr uint64_t kMaxBytes = 16 << 20, kPiece = 8192;
  const uint64_t end = (start + std::min(bytes, kMaxBytes)) / 8 * 8;
  std::vector<uint64_t> words;
  for (uint64_t at = (start + 7) / 8 * 8; at + 8 * width <= end; at += 8 * kPiece) {
    words.resize(std::min<uint64_t>(kPiece + width - 1, (end - at) / 8));
    if (!process.Read(at, words.data(), 8 * words.size())) return;
    for (size_t i = 0; i + width <= words.size(); ++i) {
      if (visit(at + 8 * i, &words[i])) return;
    }
  }
}

}  // namespace brazier

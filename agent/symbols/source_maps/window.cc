#include "agent/symbols/source_maps/window.h"

#include <algorithm>

#include "absl/strings/escaping.h"

namespace brazier {

Window Window::Of(absl::string_view text) {
  return {static_cast<uint32_t>(text.size()), [text](uint32_t offset, char* out, uint32_t count) {
            return text.copy(out, count, offset) == count;
          }};
}

Window Window::Decoded(uint32_t from, uint32_t to) const {
  const auto read = [read = read_, from, to](uint32_t offset, char* out, uint32_t count) {
    const uint32_t first = from + offset / 3 * 4;
    std::string coded(std::min(to - first, (offset % 3 + count + 2) / 3 * 4), '\0');
    std::string plain;
    return read(first, coded.data(), coded.size()) && absl::Base64Unescape(coded, &plain) &&
           plain.size() >= offset % 3 && plain.copy(out, count, offset % 3) == count;
  };
  return {static_cast<uint32_t>(uint64_t{to - from} * 3 / 4), read};
}

Window Window::Guarded(std::function<bool()> allowed) const {
  return {size_, [read = read_, allowed = std::move(allowed)](auto... arguments) {
            return allowed() && read(arguments...);
          }};
}

Window Window::WithBuffer(uint32_t buffer) const {
  Window window(size_, read_);
  window.buffer_size_ = buffer;
  return window;
}

absl::string_view Window::Fill(uint32_t offset, uint32_t least) {
  if (offset >= size_ || failed_) return {};
  if (offset < start_ || start_ + buffer_.size() < size_) {
    start_ = offset;
    buffer_.resize(std::min(size_ - offset, std::max(least, buffer_size_)));
    failed_ = !read_(offset, buffer_.data(), buffer_.size());
    if (failed_) buffer_.clear();
  }
  return absl::string_view(buffer_).substr(offset - start_);
}

}  // namespace brazier

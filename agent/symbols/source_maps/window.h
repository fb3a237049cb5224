#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/strings/string_view.h"

namespace brazier {

// A text of any size, seen through a small buffer. A copy has its own buffer.
class Window {
 public:
  using Read = std::function<bool(uint32_t offset, char* out, uint32_t count)>;

  Window() = default;
  Window(uint32_t size, Read read) : size_(size), read_(std::move(read)) {}

  // `text` must outlive the window.
  static Window Of(absl::string_view text);

  // What the base64 between two offsets stands for. It ends early if that is not base64.
  Window Decoded(uint32_t from, uint32_t to) const;

  // The same text, which can be read only while `allowed` says so.
  Window Guarded(std::function<bool()> allowed) const;

  // The same text, read so many bytes at a time.
  Window WithBuffer(uint32_t buffer) const;

  // At least `least` bytes from the offset on, unless the text ends sooner, and maybe many more.
  // Empty if they cannot be read. Valid until the next call.
  absl::string_view From(uint32_t offset, uint32_t least = 1) {
    if (offset < start_ || uint64_t{offset} + least > start_ + buffer_.size())
      return Fill(offset, least);
    return {buffer_.data() + (offset - start_), buffer_.size() - (offset - start_)};
  }

  uint32_t size() const { return size_; }
  bool failed() const { return failed_; }

 private:
  absl::string_view Fill(uint32_t offset, uint32_t least);

  uint32_t size_ = 0;
  Read read_;
  uint32_t buffer_size_ = 64 << 10;
  uint32_t start_ = 0;
  std::string buffer_;
  bool failed_ = false;
};

}  // namespace brazier

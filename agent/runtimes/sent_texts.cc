#include "agent/runtimes/sent_texts.h"

#include <algorithm>

#include "absl/types/span.h"
#include "agent/runtimes/script_names.h"

namespace brazier {
namespace {

bool Is(const bz_frame& frame, bz_heap_tag tag) { return bz_tag_of(frame.first) == tag; }

// Moves past a text and its pieces. Empty if it is not whole.
std::string TakeText(absl::Span<const bz_frame>& rest) {
  const auto size = static_cast<uint16_t>(rest.front().first);
  const auto width = static_cast<uint8_t>(rest.front().first >> 16);
  std::string bytes;
  for (rest.remove_prefix(1); !rest.empty() && Is(rest.front(), BZ_HEAP_PIECE);
       rest.remove_prefix(1)) {
    const uint64_t words[] = {rest.front().second, rest.front().first};
    bytes.append(reinterpret_cast<const char*>(words), BZ_HEAP_PIECE_BYTES);
  }
  if (bytes.size() < size || (width > 2 && width != 4)) return {};
  bytes.resize(size);
  return width == 0 ? ValidUtf8(bytes) : WideToUtf8(bytes, width);
}

}  // namespace

std::vector<SentTexts> TakeSentTexts(std::vector<bz_frame>& heap) {
  std::vector<SentTexts> sent;
  for (absl::Span<const bz_frame> rest = heap; rest.size() > 1;) {
    const bz_frame frame = rest.front();
    rest.remove_prefix(1);
    if (!Is(frame, BZ_HEAP_CODE) || !Is(rest.front(), BZ_HEAP_TEXT)) continue;
    sent.push_back({frame, rest.front().second});
    while (!rest.empty() && Is(rest.front(), BZ_HEAP_TEXT))
      sent.back().texts.push_back(TakeText(rest));
  }
  std::erase_if(heap, [](const bz_frame& frame) {
    return Is(frame, BZ_HEAP_TEXT) || Is(frame, BZ_HEAP_PIECE);
  });
  return sent;
}

}  // namespace brazier

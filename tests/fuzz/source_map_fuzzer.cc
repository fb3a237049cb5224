// The input is a script, a NUL, and the map beside it. tests/fixtures/source-maps has some.
#include "agent/symbols/source_maps/loader.h"
#include "tests/unit/memory_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kBudget = 4096;
  const absl::string_view bytes(reinterpret_cast<const char*>(data), size);
  const absl::string_view text = bytes.substr(0, bytes.find('\0'));
  const brazier::Script script = {
      "/app/a.js", brazier::Window::Of(text), [&](const std::string&) {
        return brazier::MemoryFile(absl::ClippedSubstr(bytes, text.size() + 1));
      }};
  brazier::MayHaveMap(script);
  const auto map = brazier::LoadMap(script, kBudget, [] { return true; });
  if (!map.ok()) return 0;
  if ((*map)->bytes() > 4 * kBudget) __builtin_trap();
  for (uint32_t start = 0; start < text.size(); ++start)
    (*map)->Find({start % 2 == 0 ? "" : "a", start, start + 1 + start % 50, start + start % 7});
  return 0;
}

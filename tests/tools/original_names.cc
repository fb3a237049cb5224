// Usage: original_names SCRIPT < FUNCTIONS
// For each line "START END NAME", prints the function's original name, file and first line, with
// tabs between them, or nothing.
#include <fcntl.h>

#include <iostream>

#include "agent/symbols/source_maps/loader.h"
#include "base/file.h"

int main(int argc, char** argv) {
  constexpr size_t kMaxBytes = 6 << 20;
  const auto utf8 = brazier::ReadFile(argc == 2 ? argv[1] : "", 1 << 30);
  if (!utf8.ok()) return std::cerr << utf8.status().message() << '\n', 2;
  std::string text;
  for (const char c : *utf8) {
    if ((c & 0xc0) != 0x80) text.append((c & 0xf8) == 0xf0 ? 2 : 1, c);
  }
  const auto open = [](const std::string& path) { return brazier::OpenFile(path, O_RDONLY); };
  const auto map =
      brazier::LoadMap({argv[1], brazier::Window::Of(text), open}, kMaxBytes, [] { return true; });
  if (!map.ok()) return std::cerr << map.status().message() << '\n', 1;
  std::cerr << (*map)->bytes() << " bytes\n";
  for (brazier::ScriptFunction function; std::cin >> function.start >> function.end;
       std::cout << '\n') {
    std::getline(std::cin, function.name);
    function.name.erase(0, 1);
    if (const auto found = (*map)->Find(function))
      std::cout << found->name << '\t' << found->file << '\t' << found->start_line;
  }
}

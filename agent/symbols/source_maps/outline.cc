#include "agent/symbols/source_maps/outline.h"

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "agent/symbols/source_maps/json_cursor.h"
#include "base/http/escapes.h"

namespace brazier {
namespace {

constexpr size_t kLongestPath = 1024;

bool IsAbsolute(absl::string_view url) {
  const size_t stop = url.find_first_of("/:");
  return stop != url.npos && (stop == 0 || url[stop] == ':');
}

class OutlineReader {
 public:
  OutlineReader(const Window& map, absl::string_view folder, size_t max_bytes)
      : json_(map), folder_(folder), room_(static_cast<int64_t>(max_bytes)) {
    // A byte order mark, and the line that keeps a browser from running it.
    Window start = map.WithBuffer(kLongestPath);
    absl::string_view rest = start.From(0);
    const size_t size = rest.size();
    absl::ConsumePrefix(&rest, "\xef\xbb\xbf");
    if (absl::StartsWith(rest, ")]}")) rest.remove_prefix(rest.find('\n') + 1);
    json_.Seek(size - rest.size());
  }

  absl::StatusOr<std::vector<MapSection>> Read() {
    MapSection whole = Map([&] { json_.Elements([&] { Section(); }); });
    if (room_ < 0) return absl::ResourceExhaustedError("it is too large");
    if (json_.failed()) {
      return absl::InvalidArgumentError(
          absl::StrCat("it is not a source map of version 3, at byte ", json_.offset()));
    }
    if (sections_.empty()) sections_.push_back(std::move(whole));
    return std::move(sections_);
  }

 private:
  void Spend(size_t bytes) {
    if ((room_ -= static_cast<int64_t>(bytes)) < 0) json_.Fail();
  }

  MapSection Map(absl::FunctionRef<void()> read_sections) {
    MapSection section;
    std::string root;
    uint32_t version = 0;
    json_.Members([&](const std::string& name) {
      if (name == "version") {
        version = json_.Number();
      } else if (name == "sections") {
        read_sections();
      } else if (name == "sourceRoot") {
        root = json_.Text(kLongestPath);
      } else if (name == "sources") {
        json_.Elements([&] {
          Spend(sizeof(std::string) +
                section.sources.emplace_back(json_.Text(kLongestPath)).size());
        });
      } else if (name == "sourcesContent") {
        json_.Elements([&] { Content(section.lines.emplace_back()); });
      } else if (name == "names") {
        json_.Elements([&] {
          section.names.push_back(json_.offset());
          Spend(sizeof(uint32_t));
          json_.Skip();
        });
      } else {
        if (name == "mappings" && json_.Peek() == '"') section.mappings = json_.offset() + 1;
        json_.Skip();
      }
    });
    if (version != 3 || (section.mappings == 0 && sections_.empty())) json_.Fail();
    if (!root.empty() && !absl::EndsWith(root, "/")) root += '/';
    for (std::string& source : section.sources) {
      if (source.empty() || json_.failed()) continue;
      Spend(folder_.size() + root.size());
      source = ResolveUrl(folder_, IsAbsolute(source) ? source : root + source);
    }
    return section;
  }

  void Content(std::vector<uint32_t>& lines) {
    Spend(sizeof(std::vector<uint32_t>));
    if (json_.Peek() != '"') return json_.Skip();
    json_.SkipText([&](uint32_t offset) {
      lines.push_back(offset);
      Spend(sizeof offset);
    });
    lines.shrink_to_fit();
  }

  void Section() {
    MapSection section;
    uint32_t line = 0, column = 0;
    json_.Members([&](const std::string& name) {
      if (name == "map") {
        section = Map([&] { json_.Fail(); });
      } else if (name == "offset") {
        json_.Members([&](const std::string& part) {
          if (part != "line" && part != "column") return json_.Skip();
          (part == "line" ? line : column) = json_.Number();
        });
      } else {
        json_.Skip();
      }
    });
    if (section.mappings == 0) json_.Fail();
    section.line = line;
    section.column = column;
    sections_.push_back(std::move(section));
    Spend(sizeof(MapSection));
  }

  JsonCursor json_;
  const absl::string_view folder_;
  int64_t room_;
  std::vector<MapSection> sections_;
};

}  // namespace

absl::StatusOr<std::vector<MapSection>> ReadOutline(const Window& map, absl::string_view folder,
                                                    size_t max_bytes) {
  return OutlineReader(map, folder, max_bytes).Read();
}

std::string ResolveUrl(absl::string_view folder, absl::string_view url) {
  // webpack://PACKAGE/./src/cart.ts?hash is a path from the top of the project.
  if (absl::string_view path = url; absl::ConsumePrefix(&path, "webpack://")) {
    if (absl::StartsWith(path, "@")) path.remove_prefix(path.find('/') + 1);
    path.remove_prefix(path.find('/') + 1);
    if (absl::StartsWith(path, "webpack/")) return std::string(url);  // its own code
    return absl::StrCat(absl::StartsWith(path, ".") ? "" : "./", path.substr(0, path.find('?')));
  }
  if (!absl::ConsumePrefix(&url, "file://") && IsAbsolute(url) && url[0] != '/')
    return std::string(url);
  return (std::filesystem::path(std::string(folder)) / PercentDecode(url)).lexically_normal();
}

}  // namespace brazier

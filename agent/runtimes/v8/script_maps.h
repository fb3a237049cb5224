#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "agent/processes/process_image.h"
#include "agent/runtimes/named_frames.h"
#include "agent/runtimes/process_handle.h"
#include "agent/runtimes/runtime_facts.h"
#include "agent/symbols/source_maps/source_map.h"

namespace brazier {

struct MappedScript;

// A frame as V8 knows it.
struct V8Frame : NamedFrame {
  std::shared_ptr<const MappedScript> script;  // null if its script has no source map
  ScriptFunction function;
};

// Where the characters of a string are.
struct TextPiece {
  uint64_t address = 0;
  uint64_t count = 0;
  size_t width = 1;
};

// "total (cart.ts)", or "(anonymous) (routes.ts:12)".
std::string JavascriptName(absl::string_view function, absl::string_view file, uint32_t start_line);

// The source maps of one process's scripts.
class ScriptMaps {
 public:
  // Null in a build that reads none, which the facts then say.
  static std::unique_ptr<ScriptMaps> Create(ProcessHandle& process, RuntimeFacts& facts);
  virtual ~ScriptMaps() = default;

  // As RuntimeProcess::Refresh.
  virtual bool Refresh(const ProcessImage& image) = 0;

  // Starts to read the script's map, when it is first asked. Null if there is none.
  virtual std::shared_ptr<const MappedScript> Find(
      uint64_t identity, const std::string& file,
      absl::FunctionRef<std::optional<TextPiece>()> source) = 0;

  // What gives these frames, or the first few, their original names. Null if none has a map.
  virtual std::shared_ptr<const PendingNames> Originals(const std::vector<V8Frame>& frames) = 0;

  // Of a result of Originals: whether asking again would give no better names.
  virtual bool IsFinal(const PendingNames& names) const = 0;
};

}  // namespace brazier

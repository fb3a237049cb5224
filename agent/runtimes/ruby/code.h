#pragma once

#include <optional>
#include <vector>

#include "agent/runtimes/ruby/objects.h"

namespace brazier {

// A copy of what names the frames of one method, block or other instruction sequence.
class RubyCode {
 public:
  struct Source {
    ProcessHandle& process;
    RubyObjects& objects;
    const RubyLayout& layout;
  };

  // Nothing unless the frame's stamp still holds. `within` is as BZ_RB_WITHIN, or 0.
  static std::optional<RubyCode> Read(const Source& source, const bz_frame& frame, uint64_t within);

  NamedFrames At(const bz_frame& frame) const;

  size_t bytes() const {
    return names_.name.size() + names_.file.size() + lines_.size() * sizeof(Line);
  }

 private:
  struct Line {
    uint32_t from;  // a word of the bytecode
    uint32_t number;
  };

  void ReadLines(const Source& source, uint64_t body);

  NamedFrame names_;
  uint64_t bytecode_ = 0;
  uint32_t words_ = 0;
  std::vector<Line> lines_;
};

}  // namespace brazier

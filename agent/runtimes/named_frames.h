#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/shared_text.h"
#include "profile/profile.h"

namespace brazier {

struct NamedFrame {
  SharedText name;
  SharedText file;
  uint32_t line = 0;
  uint32_t start_line = 0;
  FrameKind kind = FrameKind::kNative;
  uint8_t flags = 0;  // Frame::Flag

  bool operator==(const NamedFrame&) const = default;
};

struct NamedFrames;

// Better names that are on their way from a file, which another thread reads. The samples of that
// process wait for them, and no others. Any thread may call it.
class PendingNames {
 public:
  virtual ~PendingNames() = default;

  // True within a few seconds, whatever becomes of the file.
  virtual bool Ready() const = 0;

  // The best names that there are by now, with nothing pending.
  virtual std::shared_ptr<const NamedFrames> Finish(const NamedFrames& names) const = 0;
};

// What one frame of a walk is called: a function, then those inlined into it. Whoever names a
// frame should keep these and hand out the same one again, since a recording copies each only once.
struct NamedFrames {
  std::vector<NamedFrame> frames;  // outermost first
  SharedText module;
  SharedText build_id;
  uint64_t address = 0;
  std::shared_ptr<const PendingNames> pending;

  bool operator==(const NamedFrames&) const = default;

  // As if it shared no text.
  size_t bytes() const {
    size_t total = sizeof *this + module.size() + build_id.size() + 64;
    for (const NamedFrame& frame : frames)
      total += sizeof frame + frame.name.size() + frame.file.size();
    return total;
  }
};

using SharedNames = std::shared_ptr<const NamedFrames>;

inline SharedNames Placeholder(const char* name, FrameKind kind, uint8_t flags) {
  return std::make_shared<NamedFrames>(NamedFrames{{{.name = name, .kind = kind, .flags = flags}}});
}

}  // namespace brazier

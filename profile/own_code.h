// Tells a program's own functions from those of the kernel, its runtime and its libraries, by the
// conventions in ecosystems.h.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace brazier {

struct CodeName {
  FrameKind kind = FrameKind::kNative;
  absl::string_view name, file, module;
};

CodeName CodeNameOf(const Profile& profile, FrameId frame);

// What a frame is by itself. frame_choice.h goes by its place in a stack too.
struct CodeRole {
  enum Part : uint8_t {
    kMark,  // is not code, or is not known
    kKernel,
    kPlumbing,   // a runtime's machine code
    kHost,       // that which shares a file with a runtime, such as Node's zlib
    kCollector,  // of garbage
    kLibrary,
    kOwn,
  };

  Part part = kOwn;
  bool language = false;  // as opposed to machine code
  bool start_up = false;
  bool named_own = false;  // by the user
  bool unnamed = false;
  std::optional<Part> if_embedded;  // in a main program, among a language's frames
};

CodeRole RoleOf(const CodeName& code);

// For a script's function, its name with its module's path in place of its file's name:
// "View.dispatch (django/views/generic/base.py)". Empty if that adds nothing.
std::string NameWithPath(const CodeName& code);

// As a role other than kOwn, but a shared library that is not the system's is not counted.
bool IsLibraryCode(const CodeName& code);

// Whether it is a language's, as opposed to machine code or a mark.
bool IsLanguage(FrameKind kind);

// The places in `stack` of the frames that say the most about the program, in their order: its own
// in its language if it has any, or else the nearest thing to those.
std::vector<size_t> TellingFrames(absl::Span<const CodeName> stack);

}  // namespace brazier

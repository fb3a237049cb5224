// The names of PHP's frames. They go by stamp and not by address, so a container's processes share
// them, and they outlast the request and the worker that they came from.
#pragma once

#include "agent/runtimes/named_frames.h"
#include "agent/runtimes/php/frames.h"
#include "agent/runtimes/process_handle.h"
#include "agent/runtimes/sent_texts.h"

namespace brazier {

class PhpNames {
 public:
  PhpNames(ProcessHandle& process, const bz_php_settings& settings)
      : process_(process), settings_(settings) {}

  // Processes that give the same number trust one another's names.
  void ShareWith(uint64_t family) { family_ = family; }

  void Learn(const SentTexts& sent);

  // Of a frame from the heap. Null if its texts were not sent and its function is gone.
  SharedNames Name(const bz_frame& frame);

 private:
  struct Tables {
    explicit Tables(NameCache& cache) : functions(cache), places(cache) {}

    NameCache::Table<NamedFrame> functions;  // by family and stamp
    NameCache::Table<SharedNames> places;    // by family, and stamp with line
  };

  Tables& tables();
  const NamedFrame& Add(uint64_t stamp, absl::Span<const std::string> texts, uint32_t first_line);
  const NamedFrame* Read(uint64_t address, uint64_t stamp);

  ProcessHandle& process_;
  const bz_php_settings& settings_;
  uint64_t family_ = 0;
  Tables* tables_ = nullptr;
};

// Whether a string stays when the request ends, as those in opcache do.
bool IsPermanentPhpText(RemoteMemory& memory, uint64_t text);

}  // namespace brazier

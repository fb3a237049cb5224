// The names of Perl's frames. They go by stamp and not by address, so they outlast their code.
#pragma once

#include "agent/runtimes/named_frames.h"
#include "agent/runtimes/perl/frames.h"
#include "agent/runtimes/process_handle.h"
#include "agent/runtimes/sent_texts.h"

namespace brazier {

class PerlNames {
 public:
  PerlNames(ProcessHandle& process, const bz_pl_settings& settings)
      : process_(process), settings_(settings) {}

  void Learn(const SentTexts& sent);

  // Null if its texts were not sent and its code is gone.
  SharedNames Name(const bz_frame& frame);

 private:
  const NamedFrame& Add(const bz_frame& frame, absl::Span<const std::string> texts,
                        uint32_t first_line);
  const NamedFrame* Read(const bz_frame& frame);

  ProcessHandle& process_;
  const bz_pl_settings& settings_;
  NameCache::Table<NamedFrame, uint64_t> code_{process_.cache()};    // by stamp
  NameCache::Table<SharedNames, uint64_t> lines_{process_.cache()};  // by `second`
};

}  // namespace brazier

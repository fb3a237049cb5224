#pragma once

#include "collector/access/access.h"
#include "collector/http/source_links.h"
#include "collector/ingest/captures.h"

namespace brazier {

class Baselines;
class DebugFileStore;

struct ApiOptions {
  bool loopback = false;          // refuse foreign Host and Origin headers
  bool need_certificate = false;  // of every client but probes and scrapers
  absl::Duration query_timeout = absl::Seconds(30);
  uint64_t query_memory = 256 << 20;
  uint64_t max_upload = 32 << 20;  // the body; the profile in it may take four times that
  bool view = false;               // serves local files, not a fleet
  struct {
    int number = 0;
    bool token = false, tls = false;
  } agent_port;  // what an agent needs to connect
  SourceLinks source_links;
  std::string source_dir;  // only for `view`
};

// What routes work with. Any thread may use it.
struct Backend {
  Store& store;
  WriteQueue& queue;
  Agents& agents;
  CaptureDispatcher& captures;
  const Access& access;
  MemoryPool& memory;
  DebugFileStore& debug_files;
  Baselines* baselines;  // null if the store is shared
};

}  // namespace brazier

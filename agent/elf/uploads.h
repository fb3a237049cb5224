// The debug files that teams have given the collector. Whatever names frames asks here, and only an
// agent has any. Any thread may call.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "agent/cgroups/cgroup_path.h"

namespace brazier {

class Uploads {
 public:
  virtual ~Uploads() = default;

  // A program has one collector at most.
  static void Install(const std::shared_ptr<Uploads>& uploads);

  // The path of the file with this id, in lower-case hex, that is meant for the container. Empty if
  // there is none, or it has yet to come. It never waits for the network.
  static std::string PathFor(const ContainerRef* container, const std::string& id);

  // Rises when PathFor has another answer to a question that it was asked.
  static uint64_t Changes();

 protected:
  virtual std::string Find(const ContainerRef& container, const std::string& id) = 0;
  static void NoteChange();
};

}  // namespace brazier

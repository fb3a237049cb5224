// Reads objects on the Java heap. They may move meanwhile, and ZGC's pointers are not understood,
// so any of it may give 0 or nothing.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "agent/runtimes/hotspot/jvm.h"

namespace brazier {

class JavaObjects {
 public:
  JavaObjects(RemoteMemory& memory, const Jvm& jvm, const VmStructs& tables);

  // The place of the first of these members that the JVM has, or 0.
  uint64_t PlaceOf(std::initializer_list<const char*> names) const;

  // The object that a field refers to.
  uint64_t Reference(uint64_t object, const std::string& field);

  uint64_t ClassOf(uint64_t object);
  std::string ClassName(uint64_t object);
  std::string Text(uint64_t string);

 private:
  struct Compression {
    uint64_t base = 0;
    uint32_t shift = 0;

    uint64_t Expand(uint64_t narrow) const {
      return narrow != 0 ? base + (narrow << shift % 32) : 0;
    }
  };

  uint32_t OffsetOf(uint64_t object, const std::string& field);
  uint32_t OwnOffset(uint64_t klass, const std::string& field);

  RemoteMemory& memory_;
  const Jvm& jvm_;
  const VmStructs& tables_;
  bool narrow_references_ = false, narrow_classes_ = false, compact_headers_ = false;
  Compression references_, classes_;
  absl::flat_hash_map<std::pair<uint64_t, std::string>, uint32_t> offsets_;  // by class and field
};

}  // namespace brazier

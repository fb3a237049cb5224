// Gathers a recording's parts into a profile of limited size. A sample with ids of its own takes
// ten times the memory of another, so those are given up long before the limit costs a sample.
#pragma once

#include "profile/merge.h"

namespace brazier {

class SparingImporter {
 public:
  // Both profiles must outlive it.
  SparingImporter(const Profile& from, Profile& to, size_t max_bytes)
      : from_(from), to_(to), importer_(from, to), max_bytes_(max_bytes) {}

  // Once `to` has a quarter of `max_bytes`, the trace and span ids are left out, with a note.
  Sample& Append(Sample sample);

 private:
  const Profile& from_;
  Profile& to_;
  Importer importer_;
  const size_t max_bytes_;
};

}  // namespace brazier

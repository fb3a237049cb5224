// The labels that Pyroscope's SDK for Java sends beside a flight recording. Its build of
// async-profiler puts a context's number in each event, and this says what those stand for.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "profile/labels.h"

namespace brazier::jfr {

// It throws Malformed, and TooLarge once it has spelt out more than `max_bytes`.
class ContextLabels {
 public:
  struct TooLarge {};

  // `message` is the SDK's LabelsSnapshot, may be empty, and must outlive this.
  ContextLabels(absl::string_view message, size_t max_bytes);

  // Both are empty for a number that the message lacks.
  Labels Of(uint64_t context);
  std::string Text(uint64_t number);

 private:
  void Charge(size_t bytes);

  absl::flat_hash_map<uint64_t, absl::string_view> contexts_, strings_;
  size_t allowance_;
};

}  // namespace brazier::jfr

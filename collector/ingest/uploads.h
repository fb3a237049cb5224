// Storing whole profiles that arrive as files.
#pragma once

#include <optional>
#include <string>

#include "collector/ingest/write_queue.h"

namespace brazier {

// Pyroscope's spelling: app{key=value,...}, where `app` becomes service_name.
absl::StatusOr<Labels> ParseApplication(absl::string_view name);

// What a sender may say that a file's bare numbers are.
inline constexpr absl::string_view kUploadUnits[] = {
    "samples", "cycles", "bytes", "nanoseconds", "microseconds", "milliseconds", "seconds"};

struct Upload {
  Labels labels;               // these override the file's own
  std::optional<Millis> from;  // the default is the file's own time, or else now
  std::string event = "cpu";   // for a file that names none
  std::string unit;            // likewise; "samples" are ticks at the rate
  int64_t sample_rate = 100;   // turns a count of CPU samples into time
  Millis length = 0;           // if the sender says, and the file covers less
};

// Calls `read` with a limit on what it may make, having reserved the memory for that. The limit
// grows up to `most` while `read` is ResourceExhausted, so a small file reserves little.
template <typename Result>
absl::StatusOr<Result> WithinMemory(size_t input_bytes, size_t most,
                                    const std::function<absl::StatusOr<Result>(size_t)>& read) {
  // The inflated file, a reader's tables, and the profile's while they move to larger ones.
  constexpr size_t kPeakOverLimit = std::is_same_v<Result, std::string> ? 3 : 5;
  // The first try at a tiny file fits in what any request may have.
  constexpr size_t kTiny = 32 << 10, kUsual = 4 << 20;
  for (size_t limit = input_bytes <= kTiny ? 10 * kTiny : std::max(input_bytes, kUsual);;
       limit = std::max(2 * limit, kUsual)) {
    RETURN_IF_ERROR(ReserveMemory(kPeakOverLimit * std::min(limit, most)));
    absl::StatusOr<Result> result = read(std::min(limit, most));
    if (limit >= most || !absl::IsResourceExhausted(result.status())) return result;
  }
}

// Gives the profile its place in time, its labels and our units. InvalidArgument for more time than
// any machine has, which comes of a wrong unit.
absl::StatusOr<Profile> PrepareUpload(Profile profile, const Upload& upload);

// Adds what PrepareUpload gave to the continuous profile, all of it or none, and gives the number
// of samples. Those of a profile that is known to be a repeat (repeats.h) are not stored again.
absl::StatusOr<int64_t> StoreUpload(WriteQueue& queue, const Profile& profile);

// Stores the profile as the capture `id`. It keeps its own times unless they would expire within
// the hour or are no dates; then it has just ended, and is not `dated`. `warnings` are its
// reader's.
absl::Status StoreAsCapture(WriteQueue& queue, Profile profile, const std::string& id,
                            const std::string& name, std::string warnings);

}  // namespace brazier

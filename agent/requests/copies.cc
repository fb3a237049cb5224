#include "agent/requests/copies.h"

namespace brazier {
namespace {

// `begin` is as bz_begin_request.
std::string Copy(ProcessHandle& process, const bz_publisher& publisher, auto begin) {
  bz_request_reader reader{};
  __u8 copy[BZ_MAX_REQUEST_BYTES];
  process.memory().Forget();
  bool more = begin(reader, copy);
  for (int turn = 0; more && turn < BZ_MAX_LABEL_TURNS; ++turn)
    more = !bz_copy_label(process.env(), &reader, copy);
  return {reinterpret_cast<const char*>(copy), bz_end_request(&reader, &publisher, copy)};
}

}  // namespace

std::string CopyRequest(ProcessHandle& process, const bz_publisher& publisher,
                        const bz_request_thread& thread) {
  return Copy(process, publisher, [&](bz_request_reader& reader, __u8* copy) {
    return bz_begin_request(process.env(), &reader, &publisher, &thread, copy);
  });
}

std::string CopyLabels(ProcessHandle& process, const bz_publisher& publisher, uint64_t goroutine) {
  return Copy(process, publisher, [&](bz_request_reader& reader, __u8*) {
    return bz_begin_labels(process.env(), &reader, &publisher, goroutine);
  });
}

}  // namespace brazier

#include "profile/formats/foreign/foreign.h"
#include "small/left_out.h"

namespace brazier {
namespace {

absl::Status NoReader(absl::string_view format) {
  return LeftOut(absl::StrCat("reader of ", format));
}

}  // namespace

absl::Status ReadJfr(Input&, const ReadOptions&, Profile&) { return NoReader("JFR"); }
absl::Status ReadCpuProfile(Input&, const ReadOptions&, Profile&) {
  return NoReader(".cpuprofile");
}
absl::Status ReadBcc(Input&, const ReadOptions&, Profile&) { return NoReader("bcc's text"); }
absl::Status ReadDtrace(Input&, const ReadOptions&, Profile&) { return NoReader("DTrace's text"); }

absl::Status StreamFirefox(const Profile&, const WriteOptions&, const PieceSink&) {
  return LeftOut("writer of Firefox's format", "write .data for the full build's 'convert'");
}

}  // namespace brazier

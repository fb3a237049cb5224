#include "profile/views/growth.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "profile/changes.h"

namespace brazier {
namespace {

double TotalWeight(const Profile& profile) {
  double total = 0;
  for (const Sample& sample : profile.samples) total += static_cast<double>(sample.weight);
  return std::max(total, 1.0);
}

std::string JsonString(absl::string_view text) {
  std::string out = "\"";
  for (const char c : ValidUtf8(text)) {
    if (c == '"' || c == '\\') out += '\\';
    out += c >= 0 && c < ' ' ? absl::StrFormat("\\u%04x", c) : std::string(1, c);
  }
  return out + "\"";
}

}  // namespace

std::vector<Growth> GrownFunctions(const Profile& before, const Profile& after, double points,
                                   const Filter& filter) {
  const double before_total = TotalWeight(before), after_total = TotalWeight(after);
  const auto share = [](const Estimate& part, double total) {
    return 100 * static_cast<double>(part.weight) / total;
  };
  FunctionTable functions;
  std::vector<Growth> grown;
  const Comparison comparison(before, after, ChangeOf::kShare, functions);
  std::vector<FunctionChange> changes = comparison.Rank().changes;
  if (filter.frames != Frames::kAll) comparison.PutCauseFirst(changes, functions, filter.rules);
  for (const FunctionChange& change : changes) {
    const Growth growth = {
        std::string(functions[change.function].name), share(change.before.self, before_total),
        share(change.after.self, after_total), share(change.before.total, before_total),
        share(change.after.total, after_total)};
    if (growth.self_after - growth.self_before > points ||
        growth.total_after - growth.total_before > points) {
      grown.push_back(growth);
    }
  }
  return grown;
}

std::string GrowthText(const std::vector<Growth>& grown, double points) {
  if (grown.empty()) {
    return absl::StrFormat("No function's share grew by more than %g points beyond doubt.\n",
                           points);
  }
  std::string text = absl::StrFormat(
      "Shares that grew by more than %g points:\n\n%17s %17s  Function\n", points, "Self", "Total");
  for (const Growth& growth : grown) {
    absl::StrAppendFormat(&text, "%6.1f%% -> %5.1f%% %6.1f%% -> %5.1f%%  %s\n", growth.self_before,
                          growth.self_after, growth.total_before, growth.total_after,
                          Printable(growth.name));
  }
  return text;
}

std::string GrowthJson(const std::vector<Growth>& grown, double points) {
  std::string json = absl::StrFormat(R"({"fail_above":%g,"tripped":%s,"functions":[)", points,
                                     grown.empty() ? "false" : "true");
  for (const Growth& growth : grown) {
    absl::StrAppendFormat(
        &json,
        R"(%s{"name":%s,"self_before":%.3f,"self_after":%.3f,"total_before":%.3f,"total_after":%.3f})",
        &growth == grown.data() ? "" : ",", JsonString(growth.name), growth.self_before,
        growth.self_after, growth.total_before, growth.total_after);
  }
  return json + "]}\n";
}

}  // namespace brazier

#include "profile/findings/explain.h"

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "base/file.h"
#include "base/log.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/support/capture_flags.h"
#include "cli/support/collector_client.h"
#include "cli/support/inputs.h"
#include "cli/support/sampling_flags.h"
#include "profile/accounts.h"
#include "profile/findings/regression.h"
#include "profile/findings/wording.h"
#include "profile/formats/data.h"
#include "profile/memory.h"
#include "profile/merge.h"
#include "profile/sums.h"

namespace brazier {
namespace {

constexpr absl::Duration kUsualLength = absl::Seconds(15);
constexpr absl::Duration kLeakHunt = absl::Seconds(20);

struct Explained {
  Profile evidence;
  findings::Explanation explanation;
};

// `earlier` is from the file `base`. `file` has the evidence, unless it was not kept.
void CompareWith(const Profile& earlier, const std::string& base, const std::string& file,
                 const OwnCodeRules& rules, Explained& explained) {
  Profile before, after;
  Merge(earlier, before);
  Merge(explained.evidence, after);
  const auto cores = [](Profile& profile) {
    const double used = findings::CoresOf(profile);
    KeepEvent(profile, "cpu");
    return used;
  };
  const findings::CpuUse was = {before, cores(before)}, is = {after, cores(after)};
  findings::Explanation& explanation = explained.explanation;
  if (was.cores == 0 || is.cores == 0) {
    explanation.why_not[findings::Subject::kBaseline] = "each side needs CPU samples, with times";
    return;
  }
  explanation.checked.insert(findings::Subject::kBaseline);
  if (auto finding = findings::FindRegression(was, is, std::string(BaseName(base)), rules)) {
    finding->step = absl::StrCat(
        file.empty() ? "keep the evidence with -o after.data, and then: " : "", "brazier diff ",
        findings::Quoted(base), " ", findings::Quoted(file.empty() ? "after.data" : file),
        " -e cpu --frames own -o diff.svg");
    explanation.findings.push_back(*std::move(finding));
  }
}

// `judge` gives the evidence its explanation.
absl::Status ExplainLive(CaptureFlags& wanted, bool may_probe, Explained& explained,
                         absl::FunctionRef<void()> judge) {
  StopSignal stop;
  ASSIGN_OR_RETURN(explained.evidence, wanted.Take(stop));
  judge();
  findings::Explanation& explanation = explained.explanation;
  const bool has_worse = !explanation.findings.empty() &&
                         explanation.findings[0].kind != findings::Finding::Kind::kMemoryGrowth;
  if (explanation.growing.empty() || has_worse || !may_probe || stop.Wait(absl::ZeroDuration()))
    return absl::OkStatus();

  LogInfo("its memory grows steadily; probes will show who keeps it");
  wanted.spec.events = {kRetained, kAccounts};
  wanted.spec.duration = kLeakHunt;
  const absl::StatusOr<Profile> retained = wanted.Take(stop);
  if (!retained.ok()) {
    explanation.remarks.push_back(
        absl::StrCat("Nothing shows what stays allocated: ", retained.status().message(), "."));
    return absl::OkStatus();
  }
  Merge(*retained, explained.evidence);
  judge();
  return absl::OkStatus();
}

}  // namespace

int RunExplain(const Arguments& arguments) {
  Flags flags("explain", "Says why a target is slow, stuck or growing.");
  std::vector<std::string> words;
  std::string base, output;
  bool json = false, no_probes = false;
  CollectorClient::Parameters parameters;
  flags.Positional("FILE|SELECTOR", &words, "A profile, or what a collector has stored");
  CaptureFlags live(flags, kEvidence, FilterFlags::kOnlyRules);
  AddDurationFlag(flags, &live.spec.duration);
  flags.Add("--json", &json, "Print JSON");
  flags.Add("--no-probes", &no_probes, "Do not go on to a retained capture if memory grows");
  flags.Add("-o,--output", "FILE", &output, "Also keep a target's evidence, as .data");
  flags.Add("--base", "FILE", &base, "An earlier profile, to find a regression against");
  flags.Add("--from", "TIME", &parameters["from"], "For a selector; the default is now-15m");
  flags.Add("--until", "TIME", &parameters["until"], "The default is now");
  flags.Add("--capture", "ID", &parameters["capture"], "One of a collector's captures");
  const CollectorClient client(flags);
  flags.Footer(
      "A target is watched for 15s, and for 20s more if its memory grows.\n\n"
      "  brazier explain --pod shop/cart-0\n"
      "  brazier explain cart.data --base yesterday.data\n"
      "  brazier explain '{namespace=\"shop\"}' --from now-1h");
  if (const std::optional<int> status = flags.Parse(arguments)) return *status;

  const bool is_live = !live.spec.target.empty();
  const bool is_stored =
      !parameters["capture"].empty() || (words.size() == 1 && absl::EndsWith(words[0], "}"));
  if (words.size() > 1 || is_live == (is_stored || !words.empty())) {
    return UsageError(
        "say what to explain: one target, such as --pod NAME or -p PID; one file; or one selector, "
        "such as '{namespace=\"shop\"}'");
  }
  for (const auto& [flag, applies] : {std::pair("-d", is_live),
                                      {"-o", is_live},
                                      {"--no-probes", is_live},
                                      {"--from", is_stored},
                                      {"--until", is_stored},
                                      {"--base", !is_stored}}) {
    if (flags.Given(flag) && !applies)
      return UsageError(absl::StrCat(flag, " does not apply here"));
  }
  if (!flags.Given("-d")) live.spec.duration = kUsualLength;

  return Finish([&]() -> absl::Status {
    if (is_stored) {
      ASSIGN_OR_RETURN(const auto rules, live.filters.Parameters(words.empty() ? "" : words[0]));
      parameters.insert(rules.begin(), rules.end());
      parameters["format"] = json ? "json" : "text";
      ASSIGN_OR_RETURN(const std::string answer, client.Get("/api/v1/findings", parameters));
      return Print(answer);
    }
    if (!output.empty()) RETURN_IF_ERROR(CheckWritable(output));
    const OwnCodeRules& rules = live.filters.filter.rules;
    Profile before;
    if (!base.empty()) {
      ASSIGN_OR_RETURN(before, Inputs("").Read({base}));
    }
    Explained explained;
    const auto judge = [&] {
      explained.explanation = findings::Explain(explained.evidence, rules);
      if (!base.empty()) CompareWith(before, base, is_live ? output : words[0], rules, explained);
      findings::Rank(explained.explanation);
    };
    if (is_live) {
      RETURN_IF_ERROR(ExplainLive(live, !no_probes, explained, judge));
      if (!output.empty()) RETURN_IF_ERROR(WriteFile(output, WriteData(explained.evidence)));
    } else {
      ASSIGN_OR_RETURN(explained.evidence, Inputs("").Read(words));
      judge();
    }
    return Print(json ? findings::ExplanationAsJson(explained.explanation)
                      : findings::ExplanationAsText(explained.explanation, /*dated=*/false));
  }());
}

}  // namespace brazier

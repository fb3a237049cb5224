#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "agent/symbols/dwarf/helper.h"
#include "cli/commands.h"
#include "cli/program.h"

namespace brazier {
namespace {

struct Subcommand {
  const char* name;
  int (*run)(const Arguments&);
  const char* summary;
};

const std::vector<Subcommand> kSubcommands = {
    // Sampling
    {"explain", RunExplain, "Say why a target is slow, stuck or growing"},
    {"record", RunRecord, "Sample a container, a process or a command into a profile"},
    {"top", RunTop, "Watch a target's hottest functions"},
    {"dump", RunDump, "Show every thread's stack now, as jstack and py-spy dump do"},
    {"stat", RunStat, "Count a target's CPU time, faults, cycles and other events"},
    {"list", RunList, "List the events that can be sampled or counted"},
    {"ps", RunPs, "List containers, processes and threads by CPU use"},
    {"doctor", RunDoctor, "Check what this machine allows, and how a target is unwound"},
    {"perf-map", RunPerfMap, "Write a running JVM's perf map, for perf and bpftrace"},

    // Files
    {"report", RunReport, "Show where a profile's samples fell, as perf report does"},
    {"script", RunScript, "Print each sample with its stack, as perf script does"},
    {"annotate", RunAnnotate, "Show a function's source, with its samples by line"},
    {"fold", RunFold, "Fold stacks, as stackcollapse-perf.pl does"},
    {"flame", RunFlame, "Draw a flame graph, as flamegraph.pl does"},
    {"diff", RunDiff, "Compare two profiles, as difffolded.pl does"},
    {"convert", RunConvert, "Write a profile in another format"},
    {"view", RunView, "Show profiles in the web UI, or write them as one page"},

    // Fleet
    {"agent", RunAgent, "Sample without end, for a collector"},
    {"collector", RunCollector, "Store what agents send, and serve the web UI"},
    {"query", RunQuery, "Fetch a merged profile from a collector"},
    {"upload", RunUpload, "Add a profile to a collector"},
    {"delete", RunDelete, "Delete a capture, or a selector's samples, from a collector"},
    {"migrate", RunMigrate, "Copy a collector's store into ClickHouse"},
};

void PrintUsage(FILE* out) {
  fputs("Brazier profiles containers and processes.\n\nUsage: brazier COMMAND [FLAGS]\n\n", out);
  for (const Subcommand& command : kSubcommands) {
    absl::FPrintF(out, "  %-11s%s\n", command.name, command.summary);
  }
  fputs("\n'brazier COMMAND --help' lists a command's flags.\n", out);
}

int Main(const Arguments& words) {
  if (words.empty()) {
    PrintUsage(stderr);
    return kExitUsage;
  }
  const std::string& name = words.front();
  if (name == "help" && words.size() > 1) return Main({words[1], "--help"});
  if (name == "help" || name == "--help" || name == "-h") {
    PrintUsage(stdout);
    return kExitDone;
  }
  if (name == kDwarfHelperCommand) return RunDwarfHelper({words.begin() + 1, words.end()});
  if (name == "version" || name == "--version") {
    puts(VersionLine().c_str());
    return kExitDone;
  }
  for (const Subcommand& command : kSubcommands) {
    if (name == command.name) return command.run({words.begin() + 1, words.end()});
  }
  return UsageError(absl::StrCat("there is no command '", name, "'; see 'brazier --help'"));
}

}  // namespace
}  // namespace brazier

int main(int argc, char** argv) {
  brazier::UseBuiltInResolvers();
  return brazier::Main({argv + 1, argv + argc});
}

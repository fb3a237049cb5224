// The subcommands. Each parses its arguments, calls a library, prints, and gives the exit status.
#pragma once

#include "cli/support/flags.h"

namespace brazier {

// Sampling
int RunExplain(const Arguments& arguments);
int RunRecord(const Arguments& arguments);
int RunDoctor(const Arguments& arguments);
int RunTop(const Arguments& arguments);
int RunDump(const Arguments& arguments);
int RunStat(const Arguments& arguments);
int RunList(const Arguments& arguments);
int RunPs(const Arguments& arguments);
int RunPerfMap(const Arguments& arguments);

// Files
int RunReport(const Arguments& arguments);
int RunScript(const Arguments& arguments);
int RunAnnotate(const Arguments& arguments);
int RunFold(const Arguments& arguments);
int RunFlame(const Arguments& arguments);
int RunDiff(const Arguments& arguments);
int RunConvert(const Arguments& arguments);
int RunView(const Arguments& arguments);

// Fleet
int RunAgent(const Arguments& arguments);
int RunCollector(const Arguments& arguments);
int RunQuery(const Arguments& arguments);
int RunDelete(const Arguments& arguments);
int RunUpload(const Arguments& arguments);
int RunMigrate(const Arguments& arguments);

}  // namespace brazier

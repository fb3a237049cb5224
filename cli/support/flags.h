// A subcommand's command line. This wraps CLI11, which is slow to compile, so that one file
// includes it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"

namespace brazier {

// The words after the subcommand's name.
using Arguments = std::vector<std::string>;

enum ExitStatus { kExitDone = 0, kExitFailed = 1, kExitUsage = 2, kExitGateTripped = 3 };

// Each prints the message and returns the exit status. Finish gives kExitDone for OK.
int Finish(const absl::Status& status);
int UsageError(absl::string_view message);

class Flags {
 public:
  Flags(const std::string& command, const std::string& description);
  ~Flags();

  // Flags declared after this can also be set as BRAZIER_LONG_NAME.
  void UseEnvironment();

  // Text under the flags in --help.
  void Footer(const std::string& text);

  // `names` is like "-F,--freq", `value` names the value in --help, and what the variable holds
  // now is the default.
  void Add(const std::string& names, bool* on, const std::string& help);
  void AddCounted(const std::string& names, int* uses, const std::string& help);
  void Add(const std::string& names, const std::string& value, std::string* text,
           const std::string& help);
  void Add(const std::string& names, const std::string& value, int64_t* number,
           const std::string& help);
  void Add(const std::string& names, const std::string& value, double* number,
           const std::string& help);
  void Add(const std::string& names, absl::Duration* duration, const std::string& help);
  void AddSize(const std::string& names, uint64_t* bytes, const std::string& help);
  // May be repeated.
  void Add(const std::string& names, const std::string& value, std::vector<std::string>* list,
           const std::string& help);

  // These call `parse`, whose failure is a usage error.
  using ParseValue = std::function<absl::Status(const std::string&)>;
  // For one value. As with the flags above, a later one wins, with a warning.
  void AddParsed(const std::string& names, const std::string& value, ParseValue parse,
                 const std::string& help);
  // For values that add up, each by itself.
  void AddRepeated(const std::string& names, const std::string& value, ParseValue parse,
                   const std::string& help);
  // The same, but as each is met, so that its order among other such flags is known.
  void AddInOrder(const std::string& names, const std::string& value, ParseValue parse,
                  const std::string& help);
  // For values that add up, all at once with `separator` between them.
  void AddJoined(const std::string& names, const std::string& value, const std::string& separator,
                 ParseValue parse, const std::string& help);

  // Takes the words that are not flags.
  void Positional(const std::string& name, std::vector<std::string>* words,
                  const std::string& help);
  // Takes everything from `--` or from the first word that is not a flag.
  void Command(std::vector<std::string>* words);

  // For a flag that has one meaning in perf and another here. Before the command, `respell` may
  // change each word that starts with a dash. `next` is empty at the end.
  void Respell(std::function<void(std::string& word, const std::string& next)> respell);

  // Gives the exit status if the program is to stop here: after --help or a usage error.
  std::optional<int> Parse(const Arguments& given);

  // After Parse: whether the flag, by any of its names, was given.
  bool Given(const std::string& name) const;

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace brazier

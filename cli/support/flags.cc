#include "cli/support/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/support/perf_advice.h"

namespace brazier {
namespace {

std::string WithDefault(const std::string& help, bool has_default, const absl::AlphaNum& value) {
  return has_default ? absl::StrCat(help, " (default ", value, ")") : help;
}

template <typename T>
absl::Status Store(absl::StatusOr<T> value, T* variable) {
  if (value.ok()) *variable = *value;
  return value.status();
}

}  // namespace

int Finish(const absl::Status& status) {
  if (status.ok()) return kExitDone;
  LogError("%s", status.message());
  return kExitFailed;
}

int UsageError(absl::string_view message) {
  LogError("%s", message);
  return kExitUsage;
}

struct Flags::Parser {
  Parser(const std::string& name, const std::string& description) : app(description, name) {}

  void Finish(CLI::Option* option) const {
    if (!environment || option->get_lnames().empty()) return;
    option->envname("BRAZIER_" + absl::AsciiStrToUpper(absl::StrReplaceAll(
                                     option->get_lnames().front(), {{"-", "_"}})));
  }

  // `parse` gets the values of all uses of the flag.
  void AddOption(const std::string& names, const std::string& value, const std::string& help,
                 std::function<absl::Status(const Arguments&)> parse) {
    const CLI::callback_t call = [names, parse = std::move(parse)](const CLI::results_t& texts) {
      const absl::Status status = parse(texts);
      if (!status.ok()) throw CLI::ValidationError(names, std::string(status.message()));
      return true;
    };
    Finish(app.add_option(names, call, help)->type_name(value)->take_all());
  }

  // Where the command starts: at `--`, or at the first word that is neither a flag nor its value.
  Arguments::iterator FindCommand(Arguments& words) const {
    for (auto word = words.begin(); word != words.end(); ++word) {
      if (*word == "--" || word->size() < 2 || word->front() != '-') return word;
      if (respell) respell(*word, word + 1 != words.end() ? word[1] : "");
      if (ValueFollows(*word) && word + 1 != words.end()) ++word;
    }
    return words.end();
  }

  bool ValueFollows(const std::string& word) const {
    if (word[1] == '-') return TakesValue(word);
    // In a cluster such as -agF, the first flag with a value takes the rest.
    for (size_t i = 1; i < word.size(); ++i) {
      if (TakesValue({'-', word[i]})) return i + 1 == word.size();
    }
    return false;
  }

  bool TakesValue(const std::string& name) const {
    const CLI::Option* option = app.get_option_no_throw(name);
    return option != nullptr && option->get_expected_min() > 0;
  }

  // For the first flag that is not ours, if it is perf's.
  std::string Advice() const {
    const std::string name = app.get_name().substr(strlen("brazier "));
    for (const std::string& word : app.remaining()) {
      const std::string flag = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
      const absl::string_view advice = PerfAdvice(name, flag);
      if (!advice.empty()) return absl::StrCat("perf's ", flag, " is not a flag here: ", advice);
    }
    return "";
  }

  CLI::App app;
  std::function<void(std::string&, const std::string&)> respell;
  bool environment = false;
  std::vector<std::string>* command = nullptr;
};

Flags::Flags(const std::string& command, const std::string& description)
    : parser_(std::make_unique<Parser>("brazier " + command, description)) {
  parser_->app.get_formatter()->column_width(34);
}

Flags::~Flags() = default;

void Flags::UseEnvironment() { parser_->environment = true; }

void Flags::Footer(const std::string& text) { parser_->app.footer(text); }

void Flags::Add(const std::string& names, bool* on, const std::string& help) {
  parser_->Finish(parser_->app.add_flag(names, *on, help));
}

void Flags::AddCounted(const std::string& names, int* uses, const std::string& help) {
  parser_->Finish(parser_->app.add_flag(names, *uses, help));
}

void Flags::AddParsed(const std::string& names, const std::string& value, ParseValue parse,
                      const std::string& help) {
  parser_->AddOption(names, value, help, [names, parse = std::move(parse)](const Arguments& texts) {
    for (const std::string& text : texts) RETURN_IF_ERROR(parse(text));
    const auto other =
        std::ranges::find_if(texts, [&](auto& text) { return text != texts.back(); });
    if (other != texts.end()) {
      LogWarning("%s takes one value, so '%s' replaces '%s'", names, texts.back(), *other);
    }
    return absl::OkStatus();
  });
}

void Flags::AddRepeated(const std::string& names, const std::string& value, ParseValue parse,
                        const std::string& help) {
  parser_->AddOption(names, value, help, [parse = std::move(parse)](const Arguments& texts) {
    for (const std::string& text : texts) RETURN_IF_ERROR(parse(text));
    return absl::OkStatus();
  });
}

void Flags::AddInOrder(const std::string& names, const std::string& value, ParseValue parse,
                       const std::string& help) {
  AddRepeated(names, value, std::move(parse), help);
  parser_->app.get_options().back()->trigger_on_parse();
}

void Flags::AddJoined(const std::string& names, const std::string& value,
                      const std::string& separator, ParseValue parse, const std::string& help) {
  parser_->AddOption(names, value, help,
                     [separator, parse = std::move(parse)](const Arguments& texts) {
                       return parse(absl::StrJoin(texts, separator));
                     });
}

void Flags::Add(const std::string& names, const std::string& value, std::string* text,
                const std::string& help) {
  AddParsed(
      names, value, [text](const std::string& given) { return Store<std::string>(given, text); },
      WithDefault(help, !text->empty(), *text));
}

void Flags::Add(const std::string& names, const std::string& value, int64_t* number,
                const std::string& help) {
  const auto parse = [number](const std::string& given) {
    if (absl::SimpleAtoi(given, number)) return absl::OkStatus();
    return absl::InvalidArgumentError("'" + given + "' is not a whole number");
  };
  AddParsed(names, value, parse, WithDefault(help, *number != 0, *number));
}

void Flags::Add(const std::string& names, const std::string& value, double* number,
                const std::string& help) {
  const auto parse = [number](const std::string& given) {
    if (absl::SimpleAtod(given, number) && std::isfinite(*number)) return absl::OkStatus();
    return absl::InvalidArgumentError("'" + given + "' is not a number");
  };
  AddParsed(names, value, parse, WithDefault(help, *number != 0, *number));
}

void Flags::Add(const std::string& names, absl::Duration* duration, const std::string& help) {
  AddParsed(
      names, "TIME",
      [duration](const std::string& given) { return Store(ParseDuration(given), duration); },
      WithDefault(help, *duration != absl::ZeroDuration() && *duration != absl::InfiniteDuration(),
                  absl::FormatDuration(*duration)));
}

void Flags::AddSize(const std::string& names, uint64_t* bytes, const std::string& help) {
  AddParsed(
      names, "SIZE", [bytes](const std::string& given) { return Store(ParseSize(given), bytes); },
      WithDefault(help, *bytes != 0, FormatSize(*bytes)));
}

void Flags::Add(const std::string& names, const std::string& value, std::vector<std::string>* list,
                const std::string& help) {
  const auto parse = [list](const std::string& given) {
    list->push_back(given);
    return absl::OkStatus();
  };
  AddRepeated(names, value, parse, help);
}

void Flags::Positional(const std::string& name, std::vector<std::string>* words,
                       const std::string& help) {
  parser_->app.add_option(name, *words, help)->type_name("");
}

void Flags::Command(std::vector<std::string>* words) { parser_->command = words; }

void Flags::Respell(std::function<void(std::string&, const std::string&)> respell) {
  parser_->respell = std::move(respell);
}

std::optional<int> Flags::Parse(const Arguments& given) {
  Arguments arguments = given;
  auto end = arguments.end();
  if (parser_->command != nullptr) {
    end = parser_->FindCommand(arguments);
    parser_->command->assign(end != arguments.end() && *end == "--" ? end + 1 : end,
                             arguments.end());
  }
  try {
    parser_->app.parse(Arguments(std::make_reverse_iterator(end), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    fputs(parser_->app.help().c_str(), stdout);
    return kExitDone;
  } catch (const CLI::Error& error) {
    const std::string advice = parser_->Advice();
    return UsageError(absl::StrCat(advice.empty() ? error.what() : advice, "\nSee '",
                                   parser_->app.get_name(), " --help'."));
  }
  return std::nullopt;
}

bool Flags::Given(const std::string& name) const { return parser_->app.count(name) > 0; }

}  // namespace brazier

#include "cli/tui/report_screen.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/formats/formats.h"
#include "profile/views/summary.h"

namespace brazier {
namespace {

constexpr int kEscape = 27;
constexpr int kChromeLines = 3;  // the status, the heading and the keys
constexpr double kLeastCallPercent = 0.5;

// A static program cannot count on finding a locale, without which ncurses draws only ASCII.
std::string Ascii(absl::string_view text) {
  std::string out;
  for (; !text.empty(); text.remove_prefix(std::max<size_t>(1, Utf8Length(text)))) {
    out += absl::ascii_isprint(text[0]) ? text[0] : '?';
  }
  return out;
}

template <typename T>
T After(const std::vector<T>& choices, const T& current) {
  const size_t next = std::ranges::find(choices, current) - choices.begin() + 1;
  return choices[next < choices.size() ? next : 0];
}

class CursesScreen final : public ReportScreen {
 public:
  CursesScreen(SCREEN* screen, const Settings& settings) : screen_(screen), settings_(settings) {
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    curs_set(0);
    set_escdelay(50);
    if (settings_.report.event.empty() && !settings_.events.empty()) {
      settings_.report.event = settings_.events.front();
    }
    Rebuild();
  }

  ~CursesScreen() override {
    endwin();
    delscreen(screen_);
  }

  void Show(Profile profile, Status status) override {
    if (paused_) return;
    profile_ = std::move(profile);
    describe_ = std::move(status);
    Refilter();
    Rebuild();
  }

  bool Interact(absl::Duration timeout) override {
    const absl::Time deadline = absl::Now() + timeout;
    do {
      Draw();
      const absl::Duration left =
          std::clamp(deadline - absl::Now(), absl::ZeroDuration(), absl::Hours(1));
      wtimeout(stdscr, static_cast<int>(
                           absl::ToInt64Milliseconds(absl::Ceil(left, absl::Milliseconds(1)))));
      const int key = wgetch(stdscr);
      if (key == ERR && TerminalIsGone()) return false;
      if (key == ERR || key == KEY_RESIZE) continue;
      message_.clear();
      if (typing_) {
        Type(key);
      } else if (key == 'q') {
        return false;
      } else {
        Press(key);
      }
    } while (absl::Now() < deadline);
    return true;
  }

 private:
  struct Line {
    size_t row;
    std::optional<CallLine> call;
  };

  static bool TerminalIsGone() {
    pollfd input = {.fd = STDIN_FILENO};
    return poll(&input, 1, 0) > 0;
  }

  static int PageSize() { return std::max(1, LINES - kChromeLines); }

  const ReportRow* Current() const {
    return lines_.empty() ? nullptr : &report_->rows()[lines_[cursor_].row];
  }

  void Refilter() {
    filtered_.reset();
    if (settings_.filter.drops_stacks() || settings_.filter.drops_frames())
      filtered_ = Filtered(settings_.filter, profile_);
  }

  const Profile& shown() const { return filtered_ ? *filtered_ : profile_; }

  void Rebuild() {
    // At the top the cursor stays there; elsewhere it follows its row.
    const std::vector<std::string> selected =
        cursor_ > 0 ? Current()->cells : std::vector<std::string>{};
    report_.emplace(shown(), settings_.report);
    if (describe_) status_ = describe_(shown(), settings_.report.event);
    List(selected);
  }

  void List(const std::vector<std::string>& selected) {
    const std::string wanted = absl::AsciiStrToLower(filter_);
    const auto matches = [&](const std::string& cell) {
      return absl::StrContains(absl::AsciiStrToLower(cell), wanted);
    };
    lines_.clear();
    cursor_ = 0;
    for (size_t i = 0; i < report_->rows().size(); ++i) {
      const ReportRow& row = report_->rows()[i];
      if (!std::ranges::any_of(row.cells, matches)) continue;
      if (row.cells == selected) cursor_ = lines_.size();
      lines_.push_back({i});
      const bool starts_open = settings_.show_calls && i < static_cast<size_t>(PageSize());
      if (toggled_.contains(row.cells) == starts_open) continue;
      const double percent = report_->Percent(settings_.report.children ? row.total : row.self);
      const auto direction = callees_ ? Report::Direction::kCallees : Report::Direction::kCallers;
      for (const CallLine& call :
           report_->Calls(i, direction, std::min(kLeastCallPercent, percent / 20))) {
        lines_.push_back({i, call});
      }
    }
  }

  void Move(int64_t by) {
    cursor_ = std::clamp<int64_t>(static_cast<int64_t>(cursor_) + by, 0,
                                  std::max<int64_t>(std::ssize(lines_) - 1, 0));
  }

  void Type(int key) {
    typing_ = key != '\n' && key != KEY_ENTER && key != kEscape;
    if (key == kEscape) filter_.clear();
    if ((key == KEY_BACKSPACE || key == '\b' || key == 127) && !filter_.empty()) filter_.pop_back();
    if (key >= ' ' && key <= '~') filter_ += static_cast<char>(key);
    List({});
  }

  void Press(int key) {
    ReportOptions& options = settings_.report;
    const ReportRow* row = Current();
    switch (key) {
      case KEY_UP:
      case 'k':
        return Move(-1);
      case KEY_DOWN:
      case 'j':
        return Move(1);
      case KEY_PPAGE:
        return Move(-PageSize());
      case KEY_NPAGE:
      case ' ':
        return Move(PageSize());
      case KEY_HOME:
        return Move(-std::ssize(lines_));
      case KEY_END:
        return Move(std::ssize(lines_));
      case KEY_LEFT:
        column_ = std::max(0, column_ - 16);
        return;
      case KEY_RIGHT:
        column_ += 16;
        return;
      case '/':
        typing_ = true;
        return;
      case 'p':
        paused_ = settings_.live && !paused_;
        return;
      case 'w':
        return Save();
      case '\n':
      case KEY_ENTER:
        if (row == nullptr) return;
        if (toggled_.erase(row->cells) == 0) toggled_.insert(row->cells);
        return List(row->cells);
      case 'v':
        callees_ = !callees_;
        break;
      case 'c':
        options.children = !options.children;
        break;
      case 's':
        options.keys = NextKeys();
        break;
      case 'f':
        settings_.filter.frames =
            After({Frames::kAll, Frames::kLanguage, Frames::kOwn}, settings_.filter.frames);
        Refilter();
        break;
      case 'e':
        if (settings_.events.size() < 2) return;
        options.event = After(settings_.events, options.event);
        break;
      case 't':
        options.comm = row != nullptr && options.comm.empty() ? row->comm : "";
        break;
      case 'o':
        options.container = row != nullptr && options.container.empty() ? row->container : "";
        break;
      case kEscape:
        options.comm = options.container = filter_ = "";
        break;
      default:
        return;
    }
    Rebuild();
  }

  std::vector<SortKey> NextKeys() const {
    using enum SortKey;
    const std::vector<std::vector<SortKey>> choices = {
        {kDso, kSymbol},       {kDso}, {kComm}, {kContainer}, {kContainer, kDso, kSymbol},
        {kComm, kDso, kSymbol}};
    return After(choices, settings_.report.keys);
  }

  void Save() {
    const std::string path =
        absl::FormatTime("brazier-%Y%m%d-%H%M%S.svg", absl::Now(), absl::LocalTimeZone());
    const absl::StatusOr<std::string> svg =
        WriteProfile(shown(), "svg", {.event = settings_.report.event});
    const absl::Status status = svg.ok() ? WriteFile(path, *svg) : svg.status();
    message_ = status.ok() ? "Wrote " + path : std::string(status.message());
  }

  std::string StatusLine() const {
    const ReportOptions& options = settings_.report;
    std::string text = absl::StrCat(FormatCount(report_->samples()), " samples");
    if (!report_->event().empty()) absl::StrAppend(&text, " of ", report_->event());
    absl::StrAppend(&text, ", kernel ", FormatShare(report_->kernel_weight(), report_->weight()));
    if (!options.container.empty()) absl::StrAppend(&text, ", container ", options.container);
    if (!options.comm.empty()) absl::StrAppend(&text, ", thread ", options.comm);
    if (!filter_.empty()) absl::StrAppend(&text, ", /", filter_);
    return absl::StrCat(paused_ ? "[paused] " : "", text, "  ", status_);
  }

  std::string BottomLine() const {
    if (typing_) return "Filter: " + filter_;
    if (!message_.empty()) return message_;
    return absl::StrCat("q quit  Enter ", callees_ ? "callees" : "callers",
                        settings_.events.size() > 1 ? "  e event" : "",
                        "  f frames: ", kFramesNames[static_cast<size_t>(settings_.filter.frames)],
                        "  v flip  c total  s sort  / filter", settings_.live ? "  p pause" : "",
                        "  t thread  o container  w save");
  }

  static void Put(int y, absl::string_view text, attr_t look, size_t column = 0) {
    std::string line = Ascii(text);
    line.erase(0, column);
    line.resize(COLS, ' ');
    wattrset(stdscr, static_cast<int>(look));
    mvwaddnstr(stdscr, y, 0, line.c_str(), COLS);
  }

  void Draw() {
    const size_t page = PageSize();
    top_ = std::clamp(top_, cursor_ - std::min(cursor_, page - 1), cursor_);
    const ReportTable table(*report_, settings_.show_samples);
    werase(stdscr);
    Put(0, StatusLine(), A_REVERSE);
    Put(1, table.Heading(), A_BOLD, column_);
    for (size_t i = top_; i < std::min(lines_.size(), top_ + page); ++i) {
      const Line& line = lines_[i];
      Put(static_cast<int>(2 + i - top_),
          line.call ? table.Call(*line.call) : table.Row(report_->rows()[line.row]),
          i == cursor_ ? A_REVERSE : A_NORMAL, column_);
    }
    Put(LINES - 1, BottomLine(), A_REVERSE);
    wrefresh(stdscr);
  }

  SCREEN* screen_;
  Settings settings_;
  Profile profile_;
  std::optional<Profile> filtered_;
  Status describe_;
  std::string status_;
  std::optional<Report> report_;

  std::vector<Line> lines_;
  size_t cursor_ = 0;  // in lines_, as is top_
  size_t top_ = 0;
  int column_ = 0;
  std::set<std::vector<std::string>> toggled_;  // the rows that were opened or closed
  bool callees_ = false;
  bool paused_ = false;
  bool typing_ = false;
  std::string filter_;
  std::string message_;
};

}  // namespace

std::unique_ptr<ReportScreen> ReportScreen::Open(const Settings& settings) {
  const char* terminal = getenv("TERM");
  if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) return nullptr;
  if (terminal == nullptr || absl::string_view(terminal) == "dumb") return nullptr;
  SCREEN* screen = newterm(terminal, stdout, stdin);
  if (screen == nullptr) return nullptr;
  return std::make_unique<CursesScreen>(screen, settings);
}

}  // namespace brazier

#include "profile/views/report.h"

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/text.h"
#include "profile/attributes.h"
#include "profile/sums.h"
#include "profile/trace_ids.h"

namespace brazier {
namespace {

// By SortKey.
constexpr struct {
  const char* name;
  const char* heading;
} kKeys[] = {{"container", "Container"}, {"comm", "Command"},  {"pid", "Pid:Command"},
             {"dso", "Shared Object"},   {"symbol", "Symbol"}, {"srcline", "Source:Line"},
             {kEndpoint, "Endpoint"},    {kTraceId, "Trace"},  {kSpanId, "Span"}};

constexpr char kInlined[] = " (inlined)";

std::string Known(absl::string_view text) { return text.empty() ? "[unknown]" : Printable(text); }

std::string NameOf(const Profile& profile, const Frame& frame) {
  return Known(profile.string(frame.name)) + (frame.flags & Frame::kInlined ? kInlined : "");
}

std::string Cell(SortKey key, const Profile& profile, const Sample& sample, const Frame& frame) {
  const Thread& thread = profile.thread(sample.thread);
  switch (key) {
    case SortKey::kContainer:
      return Known(ContainerName(profile.series(sample.series)));
    case SortKey::kComm:
      return Known(profile.string(thread.name));
    case SortKey::kPid:
      return absl::StrCat(thread.tid, ":", Known(profile.string(thread.name)));
    case SortKey::kDso:
      return Known(BaseName(SharedObjectOf(profile, frame)));
    case SortKey::kSymbol:
      return (frame.kind == FrameKind::kKernel ? "[k] " : "[.] ") + NameOf(profile, frame);
    case SortKey::kEndpoint:
    case SortKey::kTrace:
    case SortKey::kSpan: {
      const std::string& value = ValueOf(profile, sample, kKeys[static_cast<int>(key)].name);
      return value.empty() ? "(none)" : Printable(value);
    }
    case SortKey::kSourceLine:
      break;
  }
  if (frame.line == 0) return NameOf(profile, frame);
  return absl::StrCat(Known(BaseName(profile.string(frame.file))), ":", frame.line);
}

// The samples that the options ask for, one for each stack, thread and series, heaviest first.
std::vector<Sample> Sums(const Profile& profile, const Counting& counting,
                         const ReportOptions& options) {
  std::vector<Sample> sums = SumSamples(profile.samples);
  std::erase_if(sums, [&](const Sample& sample) {
    const auto differs = [&](const std::string& wanted, SortKey key) {
      return !wanted.empty() && wanted != Cell(key, profile, sample, {});
    };
    return counting.Weight(sample) <= 0 || differs(options.comm, SortKey::kComm) ||
           differs(options.container, SortKey::kContainer);
  });
  for (Sample& sample : sums) sample.weight = counting.Weight(sample);
  std::ranges::stable_sort(sums, std::greater(), &Sample::weight);
  return sums;
}

void Add(int64_t& sum, int64_t more) { sum = SaturatingAdd(sum, more); }

}  // namespace

absl::StatusOr<std::vector<SortKey>> ParseSortKeys(absl::string_view text) {
  std::vector<SortKey> keys;
  for (absl::string_view name : absl::StrSplit(text, ',')) {
    if (name == "sym") name = "symbol";
    if (name == "tid") name = "pid";
    const auto key =
        std::ranges::find_if(kKeys, [&](const auto& known) { return name == known.name; });
    if (key == std::end(kKeys)) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot sort by '", name,
                       "'; the keys are container, comm, pid, dso, symbol, srcline, endpoint, "
                       "trace_id and span_id"));
    }
    keys.push_back(static_cast<SortKey>(key - kKeys));
  }
  return keys;
}

Report::Report(const Profile& profile, const ReportOptions& options) : options_(options) {
  const Counting counting(profile, options.event);
  event_ = counting.event();
  std::vector<ReportRow> rows;
  std::vector<size_t> last_path;  // by row
  absl::flat_hash_map<std::vector<std::string>, uint32_t> row_of_cells;
  absl::flat_hash_map<std::string, uint32_t> name_ids;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> place_ids;
  absl::flat_hash_map<std::tuple<FrameId, ThreadId, SeriesId, AttributesId>, uint32_t> known;
  const bool by_request =
      std::ranges::any_of(options.keys, [](SortKey key) { return key >= SortKey::kEndpoint; });
  const auto place_of = [&](const Sample& sample, FrameId id) {
    const auto [entry, added] = known.try_emplace(
        {id, sample.thread, sample.series, by_request ? sample.attributes : AttributesId{}});
    if (!added) return entry->second;
    const Frame& frame = profile.frame(id);
    std::vector<std::string> cells;
    cells.reserve(options.keys.size());
    for (const SortKey key : options.keys) cells.push_back(Cell(key, profile, sample, frame));
    if (!options.only.Takes(profile, sample.thread, frame))
      cells.clear();  // a row that is not shown
    const auto number = row_of_cells.try_emplace(cells, rows.size());
    if (number.second) {
      ReportRow& row = rows.emplace_back();
      row.cells = std::move(cells);
      row.comm = Cell(SortKey::kComm, profile, sample, frame);
      row.container = Cell(SortKey::kContainer, profile, sample, frame);
    }
    const auto name = name_ids.try_emplace(NameOf(profile, frame), names_.size());
    if (name.second) names_.push_back(name.first->first);
    const auto place =
        place_ids.try_emplace({number.first->second, name.first->second}, places_.size());
    if (place.second) places_.push_back({number.first->second, name.first->second});
    last_path.resize(rows.size());
    return entry->second = place.first->second;
  };

  const FrameId no_stack[] = {FrameId{}};
  for (const Sample& sample : Sums(profile, counting, options)) {
    CallGraph::Path& path = paths_.emplace_back(CallGraph::Path{.weight = sample.weight});
    absl::Span<const FrameId> stack = profile.stack(sample.stack);
    if (stack.empty()) stack = no_stack;
    path.places.reserve(stack.size());
    for (const FrameId id : stack) {
      const uint32_t row = places_[path.places.emplace_back(place_of(sample, id))].row;
      if (std::exchange(last_path[row], paths_.size()) != paths_.size())
        Add(rows[row].total, sample.weight);
    }
    const auto self = static_cast<uint32_t>(OwnDepth(profile, stack));
    path_samples_.push_back(sample.count);
    const uint32_t row = places_[path.places[self]].row;
    selves_.push_back({row, static_cast<uint32_t>(paths_.size() - 1), self});
    Add(rows[row].self, sample.weight);
    Add(rows[row].samples, sample.count);
    Add(samples_, sample.count);
    Add(weight_, sample.weight);
    if (profile.frame(stack[self]).kind == FrameKind::kKernel) Add(kernel_weight_, sample.weight);
  }

  std::ranges::sort(selves_, {}, &Self::row);
  for (uint32_t i = 0; i < rows.size(); ++i) {
    if (!rows[i].cells.empty() && (options.children || rows[i].self > 0))
      first_numbers_.push_back(i);
  }
  std::ranges::sort(first_numbers_, [&](uint32_t left, uint32_t right) {
    const ReportRow &a = rows[left], &b = rows[right];
    if (options.children && a.total != b.total) return a.total > b.total;
    return std::tie(b.self, a.cells) < std::tie(a.self, b.cells);
  });
  for (const uint32_t i : first_numbers_) rows_.push_back(std::move(rows[i]));
}

double Report::Percent(int64_t weight) const {
  return weight_ == 0 ? 0 : 100 * static_cast<double>(weight) / static_cast<double>(weight_);
}

std::vector<CallLine> Report::Calls(size_t row, Direction direction, double min_percent) const {
  const uint32_t number = first_numbers_[row];
  const double min_weight = static_cast<double>(weight_) * min_percent / 100;
  if (options_.children) {
    if (!graph_) graph_.emplace(paths_, places_, names_);
    return graph_->Around(number, direction, min_weight);
  }
  // Only the row's own samples count, each from its own frame.
  std::vector<CallGraph::Path> own;
  for (const Self& self : std::ranges::equal_range(selves_, number, {}, &Self::row)) {
    const auto& [places, weight] = paths_[self.path];
    own.push_back({direction == Direction::kCallers
                       ? std::vector(places.rend() - self.depth - 1, places.rend())
                       : std::vector(places.begin() + self.depth, places.end()),
                   weight});
  }
  return CallGraph(own, places_, names_).Around(number, Direction::kCallees, min_weight);
}

std::vector<Report::Chain> Report::Chains(size_t row, Direction direction) const {
  const uint32_t number = first_numbers_[row];
  std::map<std::string, Chain> chains;
  const auto add = [&](size_t path, absl::Span<const uint32_t> places) {
    std::vector<absl::string_view> names;
    for (const uint32_t place : places) names.push_back(names_[places_[place].name]);
    if (direction == Direction::kCallers) std::ranges::reverse(names);
    // Scripts part these lines at spaces.
    Chain& chain = chains[absl::StrReplaceAll(absl::StrJoin(names, ";"), {{kInlined, "_[i]"}})];
    Add(chain.weight, paths_[path].weight);
    Add(chain.samples, path_samples_[path]);
  };
  if (!options_.children) {
    for (const Self& self : std::ranges::equal_range(selves_, number, {}, &Self::row))
      add(self.path, paths_[self.path].places);
  }
  for (size_t path = 0; options_.children && path < paths_.size(); ++path) {
    const absl::Span<const uint32_t> places = paths_[path].places;
    const size_t depth =
        std::ranges::find(places, number, [&](uint32_t place) { return places_[place].row; }) -
        places.begin();
    if (depth == places.size()) continue;
    add(path, direction == Direction::kCallers ? places.first(depth + 1) : places.subspan(depth));
  }
  std::vector<Chain> sorted;
  for (const auto& [names, chain] : chains) sorted.push_back({names, chain.weight, chain.samples});
  std::ranges::stable_sort(sorted, std::greater(), &Chain::weight);
  return sorted;
}

ReportTable::ReportTable(const Report& report, bool show_samples)
    : report_(report), show_samples_(show_samples) {
  constexpr size_t kWidestColumn = 60;
  for (const SortKey key : report.options().keys)
    widths_.push_back(strlen(kKeys[Index(key)].heading));
  for (const ReportRow& row : report.rows()) {
    for (size_t i = 0; i < widths_.size(); ++i) {
      widths_[i] = std::max(widths_[i], std::min(row.cells[i].size(), kWidestColumn));
    }
  }
  if (!widths_.empty()) widths_.back() = 0;
}

std::string ReportTable::Cells(const std::vector<std::string>& cells) const {
  std::string text;
  for (size_t i = 0; i < cells.size(); ++i)
    absl::StrAppendFormat(&text, "  %-*s", widths_[i], cells[i]);
  return text;
}

std::string ReportTable::Heading() const {
  std::vector<std::string> headings;
  for (const SortKey key : report_.options().keys) headings.emplace_back(kKeys[Index(key)].heading);
  return absl::StrCat(report_.options().children ? "  Children      Self" : "  Overhead",
                      show_samples_ ? "       Samples" : "", Cells(headings));
}

std::string ReportTable::Row(const ReportRow& row) const {
  std::string text;
  if (report_.options().children)
    absl::StrAppendFormat(&text, "%9.2f%%", report_.Percent(row.total));
  absl::StrAppendFormat(&text, "%9.2f%%", report_.Percent(row.self));
  if (show_samples_) absl::StrAppendFormat(&text, "%14d", row.samples);
  return text + Cells(row.cells);
}

std::string ReportTable::Call(const CallLine& call) const {
  constexpr uint32_t kDeepestIndent = 100;
  return absl::StrFormat("%12s%*s|-%6.2f%% %s", "", 2 * std::min(call.indent, kDeepestIndent), "",
                         report_.Percent(call.weight), call.name);
}

}  // namespace brazier

// perf report's table: where the weight went, by thread, module and function.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "profile/fold.h"
#include "profile/views/call_graph.h"
#include "profile/views/sample_choice.h"

namespace brazier {

enum class SortKey {
  kContainer,
  kComm,
  kPid,
  kDso,
  kSymbol,
  kSourceLine,
  kEndpoint,
  kTrace,
  kSpan
};

// perf's names, such as "comm,dso,symbol", and "container" and a request's attributes.
absl::StatusOr<std::vector<SortKey>> ParseSortKeys(absl::string_view text);

struct ReportOptions {
  std::vector<SortKey> keys = {SortKey::kComm, SortKey::kDso, SortKey::kSymbol};
  bool children = false;  // callers get rows too, and rows are ranked by `total`
  std::string event;      // as for Counting
  // If set, only the samples of the threads or the container with this name count.
  std::string comm;
  std::string container;
  SampleChoice only;  // as in perf, other rows are left out, but still count towards 100%
};

struct ReportRow {
  std::vector<std::string> cells;  // one for each key, safe for a terminal
  int64_t self = 0;                // weights; inlined code counts for the function that holds it
  int64_t total = 0;               // with all that it called; a recursive stack counts once
  int64_t samples = 0;             // behind `self`
  std::string comm, container;     // of its heaviest stack, to drill into
};

// Copies what it needs of the profile.
class Report {
 public:
  Report(const Profile& profile, const ReportOptions& options);
  Report(const Report&) = delete;

  const ReportOptions& options() const { return options_; }
  const std::vector<ReportRow>& rows() const { return rows_; }  // the heaviest first
  const std::string& event() const { return event_; }
  int64_t samples() const { return samples_; }
  int64_t weight() const { return weight_; }
  int64_t kernel_weight() const { return kernel_weight_; }
  double Percent(int64_t weight) const;

  // Who called a row's function, or what it called, heaviest first, down to `min_percent`.
  using Direction = CallGraph::Direction;
  std::vector<CallLine> Calls(size_t row, Direction direction, double min_percent) const;

  // The stacks behind a row, heaviest first. With `children`, each runs from the row's frame.
  struct Chain {
    std::string names;  // parted by ';'
    int64_t weight = 0;
    int64_t samples = 0;
  };
  std::vector<Chain> Chains(size_t row, Direction direction) const;

 private:
  // The frame that a path's weight is its own for.
  struct Self {
    uint32_t row;
    uint32_t path;
    uint32_t depth;
  };

  ReportOptions options_;
  std::vector<ReportRow> rows_;
  std::vector<uint32_t> first_numbers_;  // of rows_, before they were ranked
  std::vector<CallGraph::Path> paths_;   // each distinct stack of a thread
  std::vector<int64_t> path_samples_;
  std::vector<Self> selves_;  // by row
  std::vector<CallGraph::Place> places_;
  mutable std::optional<CallGraph> graph_;
  std::vector<std::string> names_;
  std::string event_;
  int64_t samples_ = 0;
  int64_t weight_ = 0;
  int64_t kernel_weight_ = 0;
};

// Lays a report out in columns.
class ReportTable {
 public:
  ReportTable(const Report& report, bool show_samples);

  std::string Heading() const;
  std::string Row(const ReportRow& row) const;
  std::string Call(const CallLine& call) const;

 private:
  std::string Cells(const std::vector<std::string>& cells) const;

  const Report& report_;
  bool show_samples_;
  std::vector<size_t> widths_;
};

}  // namespace brazier

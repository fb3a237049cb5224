// Call trees that are pruned for display and keep exact totals.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "profile/filter.h"
#include "profile/functions.h"

namespace brazier {

struct CallTree {
  using Weights = std::array<int64_t, 2>;  // of the profile, and of a baseline

  // What `total` has beyond `self` and the children's totals was pruned.
  struct Node {
    uint32_t function = 0;  // unused in the root
    uint32_t depth = 0;
    Weights self = {};
    Weights total = {};
  };

  std::vector<Node> nodes;  // depth first from the root, with siblings by name
  bool pruned = false;
};

// Collects weighted paths of functions. Only the nodes that Build keeps are ever made, so its cost
// follows what is shown.
class CallTreeBuilder {
 public:
  explicit CallTreeBuilder(FunctionTable& functions) : functions_(functions) {}

  // Adds each sample under one heading for each of `group_by`, which are labels or "thread".
  // Those names must outlive the table.
  void AddStacks(const Profile& profile, const std::vector<std::string>& group_by, bool invert,
                 bool baseline);

  // Adds what lies outside or inside the outermost call of `name` in each stack that has one.
  enum class Direction { kCallers, kCallees };
  void AddAround(const Profile& profile, absl::string_view name, Direction direction);

  // Keeps the heaviest `max_nodes`. With a `path` of fingerprints, keeps the nodes along it and the
  // heaviest beneath its end.
  CallTree Build(size_t max_nodes, absl::Span<const uint32_t> path = {});

 private:
  struct Path {
    size_t begin = 0;  // in steps_
    uint32_t size = 0;
    bool baseline = false;
    uint32_t next = 0;  // scratch: its function at the depth being split
    int64_t weight = 0;
  };
  struct Branch;

  void EndPath(size_t begin, const Sample& sample, bool baseline);
  std::vector<Branch> Split(Branch& branch);

  FunctionTable& functions_;
  std::vector<uint32_t> steps_;
  std::vector<Path> paths_;
};

// Drops the samples that AddStacks would not put under the node at `path`, and gives its name. The
// path is through the frames that `view` shows.
std::string KeepUnder(Profile& profile, const std::vector<std::string>& group_by, bool invert,
                      absl::Span<const uint32_t> path, const Filter& view = {});

}  // namespace brazier

#include "profile/call_tree.h"

#include <algorithm>
#include <queue>

#include "profile/fold.h"
#include "profile/headings.h"

namespace brazier {
namespace {

constexpr uint32_t kEnds = UINT32_MAX;

}  // namespace

// A node, and the paths that go through it.
struct CallTreeBuilder::Branch {
  CallTree::Node node;
  size_t begin = 0;  // in paths_
  size_t end = 0;
  size_t parent = 0;
  double share = 0;
};

void CallTreeBuilder::EndPath(size_t begin, const Sample& sample, bool baseline) {
  paths_.push_back(
      {begin, static_cast<uint32_t>(steps_.size() - begin), baseline, 0, sample.weight});
}

void CallTreeBuilder::AddStacks(const Profile& profile, const std::vector<std::string>& group_by,
                                bool invert, bool baseline) {
  const std::vector<uint32_t> function_of = functions_.AddFrames(profile);
  size_t steps = steps_.size();
  for (const Sample& sample : profile.samples)
    steps += group_by.size() + profile.stack(sample.stack).size();
  steps_.reserve(steps);
  for (const Sample& sample : profile.samples) {
    const size_t begin = steps_.size();
    for (const std::string& label : group_by) {
      steps_.push_back(functions_.Add({.name = HeadingOf(profile, sample, label), .label = label}));
    }
    for (const FrameId frame : profile.stack(sample.stack))
      steps_.push_back(function_of[Index(frame)]);
    if (invert) std::reverse(steps_.begin() + begin + group_by.size(), steps_.end());
    EndPath(begin, sample, baseline);
  }
}

void CallTreeBuilder::AddAround(const Profile& profile, absl::string_view name,
                                Direction direction) {
  const std::vector<uint32_t> function_of = functions_.AddFrames(profile);
  std::vector<bool> named(profile.frame_count());
  for (size_t id = 0; id < named.size(); ++id) {
    const Function& function = functions_[function_of[id]];
    named[id] = function.name == name || function.plain_name == name;
  }
  for (const Sample& sample : profile.samples) {
    const absl::Span<const FrameId> stack = profile.stack(sample.stack);
    const auto call =
        std::ranges::find_if(stack, [&](FrameId frame) { return named[Index(frame)]; });
    if (call == stack.end()) continue;
    const size_t begin = steps_.size();
    if (direction == Direction::kCallers) {
      for (auto at = call; at != stack.begin();) steps_.push_back(function_of[Index(*--at)]);
    } else {
      for (auto at = call + 1; at != stack.end(); ++at) steps_.push_back(function_of[Index(*at)]);
    }
    EndPath(begin, sample, false);
  }
}

// Sets the branch's self, and gives its children.
std::vector<CallTreeBuilder::Branch> CallTreeBuilder::Split(Branch& branch) {
  const uint32_t depth = branch.node.depth;
  const absl::Span<Path> paths(paths_.data() + branch.begin, branch.end - branch.begin);
  constexpr size_t kLookAhead = 12;  // each path's step is in a cache line of its own
  for (size_t i = 0; i < paths.size(); ++i) {
    if (i + kLookAhead < paths.size()) {
      __builtin_prefetch(steps_.data() + paths[i + kLookAhead].begin + depth);
    }
    paths[i].next = depth < paths[i].size ? steps_[paths[i].begin + depth] : kEnds;
  }
  // Most paths go on to one or two children, and picking those out is quicker than sorting.
  for (absl::Span<Path> rest = paths; !rest.empty();) {
    const uint32_t child = rest[rest.size() / 2].next;
    const auto others =
        std::ranges::partition(rest, [=](const Path& p) { return p.next == child; });
    if (others.size() > rest.size() / 8 * 7) {
      std::ranges::sort(others, {}, &Path::next);
      break;
    }
    rest = rest.last(others.size());
  }

  std::vector<Branch> children;
  for (size_t at = branch.begin; at < branch.end; ++at) {
    const Path& path = paths_[at];
    if (path.next != kEnds && (children.empty() || children.back().node.function != path.next)) {
      children.push_back({{path.next, depth + 1}, at});
    }
    if (path.next != kEnds) children.back().end = at + 1;
    int64_t& sum =
        (path.next == kEnds ? branch.node.self : children.back().node.total)[path.baseline];
    sum = SaturatingAdd(sum, path.weight);
  }
  return children;
}

CallTree CallTreeBuilder::Build(size_t max_nodes, absl::Span<const uint32_t> path) {
  Branch root = {.end = paths_.size()};
  for (const Path& each : paths_) {
    root.node.total[each.baseline] = SaturatingAdd(root.node.total[each.baseline], each.weight);
  }
  const auto lighter = [](const Branch& a, const Branch& b) { return a.share < b.share; };
  std::priority_queue<Branch, std::vector<Branch>, decltype(lighter)> candidates(lighter);
  candidates.push(root);

  CallTree tree;
  std::vector<CallTree::Node> kept;
  std::vector<std::vector<size_t>> children;
  while (!candidates.empty() && kept.size() < max_nodes + path.size()) {
    Branch branch = candidates.top();
    candidates.pop();
    const uint32_t depth = branch.node.depth;
    for (Branch& child : Split(branch)) {
      if (depth < path.size() && functions_[child.node.function].Fingerprint() != path[depth])
        continue;
      child.parent = kept.size();
      for (const int side : {0, 1}) {
        const double whole = std::max<int64_t>(root.node.total[side], 1);
        child.share = std::max(child.share, child.node.total[side] / whole);
      }
      candidates.push(child);
    }
    if (depth > 0) children[branch.parent].push_back(kept.size());
    kept.push_back(branch.node);
    children.emplace_back();
  }
  tree.pruned = !candidates.empty();

  const auto order = [&](size_t node) {
    const Function& function = functions_[kept[node].function];
    return std::tuple(function.name, function.kind == FrameKind::kKernel);
  };
  for (std::vector<size_t> pending(kept.empty() ? 0 : 1); !pending.empty();) {
    const size_t node = pending.back();
    pending.pop_back();
    tree.nodes.push_back(kept[node]);
    std::ranges::sort(children[node], [&](size_t a, size_t b) { return order(b) < order(a); });
    pending.insert(pending.end(), children[node].begin(), children[node].end());
  }
  return tree;
}

std::string KeepUnder(Profile& profile, const std::vector<std::string>& group_by, bool invert,
                      absl::Span<const uint32_t> path, const Filter& view) {
  std::string name;
  FunctionTable functions(view.paths);
  const std::vector<uint32_t> function_of = functions.AddFrames(profile);
  ShownFrames shown(profile, view);
  std::erase_if(profile.samples, [&](const Sample& sample) {
    const absl::Span<const FrameId> stack = shown.Of(sample.stack);
    if (path.size() > group_by.size() + stack.size()) return true;
    Function step;
    for (size_t depth = 0; depth < path.size(); ++depth) {
      if (depth < group_by.size()) {
        step = {.name = HeadingOf(profile, sample, group_by[depth]), .label = group_by[depth]};
      } else {
        const size_t at = depth - group_by.size();
        step = functions[function_of[Index(stack[invert ? stack.size() - 1 - at : at])]];
      }
      if (step.Fingerprint() != path[depth]) return true;
    }
    name = std::string(step.name);
    return false;
  });
  return name;
}

}  // namespace brazier

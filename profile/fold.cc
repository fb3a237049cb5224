#include "profile/fold.h"

#include <algorithm>

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "profile/attributes.h"
#include "profile/common_prefix.h"
#include "profile/sums.h"
#include "profile/tiers.h"

namespace brazier {
namespace {

// Replaces what would end a frame or a line.
std::string Foldable(absl::string_view text) {
  std::string name(text);
  for (char& c : name) c = c == ';' ? ':' : c == '\n' || c == '\r' ? ' ' : c;
  return name;
}

absl::string_view Label(const Series& series, const char* name) {
  const auto found = series.labels.find(name);
  return found == series.labels.end() ? absl::string_view() : found->second;
}

// "pool-1-thread-12" gives "pool-*-thread-*". A number that ends a word, as in "bio1", may be
// part of a program's name, so it marks a pool only within one process: `pid` is 0 otherwise.
std::pair<std::string, int32_t> PoolOf(absl::string_view name, int32_t pid) {
  std::pair<std::string, int32_t> pool;
  for (size_t at = 0; at < name.size();) {
    const size_t end = std::min(name.find_first_not_of("0123456789", at), name.size());
    if (end == at) {
      pool.first += name[at++];
      continue;
    }
    const bool in_word = at == 0 || absl::ascii_isalpha(name[at - 1]);
    if (in_word && end < name.size()) {
      absl::StrAppend(&pool.first, name.substr(at, end - at));
    } else {
      pool.first += '*';
      if (in_word) pool.second = pid;
    }
    at = end;
  }
  return pool;
}

// The root frame of each thread, or nothing where none is known.
std::vector<std::string> ThreadNames(const Profile& profile, const FoldOptions& options) {
  std::vector<std::string> names(profile.thread_count());
  std::map<std::pair<std::string, int32_t>, std::vector<uint32_t>> pools;
  for (uint32_t i = 1; i < names.size(); ++i) {
    const Thread& thread = profile.thread(ThreadId{i});
    std::string& name = names[i] = Foldable(profile.string(thread.name));
    std::replace(name.begin(), name.end(), ' ', '_');
    if (name.empty()) name = "[unknown]";
    if (options.pid || options.tid) {
      absl::StrAppend(
          &name, "-",
          thread.pid < 0 || (thread.pid == 0 && thread.tid != 0) ? "?" : absl::StrCat(thread.pid));
      if (options.tid) absl::StrAppend(&name, "/", thread.tid);
    } else if (options.merge_pools) {
      pools[PoolOf(name, thread.pid)].push_back(i);
    }
  }
  for (const auto& [pool, members] : pools) {
    const std::string& first = names[members.front()];
    if (std::ranges::all_of(members, [&](uint32_t i) { return names[i] == first; })) continue;
    for (const uint32_t i : members) names[i] = pool.first;
  }
  return names;
}

// Spells samples as lines of `out`, naming each frame, thread and series once.
class Speller {
 public:
  Speller(const Profile& profile, const FoldOptions& options, FoldedStacks& out)
      : profile_(profile),
        options_(options),
        out_(out),
        thread_names_(ThreadNames(profile, options)),
        frames_(profile.frame_count(), kUnknown),
        threads_(profile.thread_count(), kUnknown),
        series_(profile.series_count()) {}

  void AddLine(const Sample& sample) {
    const size_t begin = out_.frames.size();
    const auto [container, process] = SeriesRoots(sample.series);
    for (const uint32_t root : {container, process, ThreadRoot(sample.thread)}) {
      if (root != kNone) out_.frames.push_back(root);
    }
    for (const std::string& name : options_.group_by.attributes) {
      const std::string& value = ValueOf(profile_, sample, name);
      if (!value.empty()) out_.frames.push_back(Name(Foldable(value)));
    }
    for (const FrameId frame : profile_.stack(sample.stack)) {
      uint32_t& name = frames_[Index(frame)];
      if (name == kUnknown) name = Name(Spell(profile_.frame(frame)));
      out_.frames.push_back(name);
    }
    if (out_.frames.size() == begin) out_.frames.push_back(Name("[no stack]"));
    if (options_.reverse) std::reverse(out_.frames.begin() + begin, out_.frames.end());
    out_.lines.push_back({begin, out_.frames.size() - begin});
  }

 private:
  static constexpr uint32_t kUnknown = UINT32_MAX;
  static constexpr uint32_t kNone = UINT32_MAX - 1;

  uint32_t Name(const std::string& text) {
    const auto [entry, added] = ids_.try_emplace(text, out_.names.size());
    if (added) out_.names.push_back(text);
    return entry->second;
  }

  std::string Spell(const Frame& frame) const {
    std::string name = FoldedName(profile_, frame);
    if (!options_.source_lines || frame.line == 0) return name;
    absl::string_view bare = name;
    ConsumeFoldedSuffix(bare);
    return name.insert(bare.size(),
                       absl::StrCat(":", Foldable(profile_.string(frame.file)), ":", frame.line));
  }

  uint32_t Root(bool wanted, absl::string_view text) {
    return wanted && !text.empty() ? Name(Foldable(text)) : kNone;
  }

  uint32_t ThreadRoot(ThreadId id) {
    uint32_t& root = threads_[Index(id)];
    if (root == kUnknown) root = Root(options_.group_by.thread, thread_names_[Index(id)]);
    return root;
  }

  std::pair<uint32_t, uint32_t> SeriesRoots(SeriesId id) {
    auto& roots = series_[Index(id)];
    if (!roots) {
      const Series& series = profile_.series(id);
      roots = {Root(options_.group_by.container, ContainerName(series)),
               Root(options_.group_by.process, Label(series, "process"))};
    }
    return *roots;
  }

  const Profile& profile_;
  const FoldOptions& options_;
  FoldedStacks& out_;
  const std::vector<std::string> thread_names_;
  absl::flat_hash_map<std::string, uint32_t> ids_;
  std::vector<uint32_t> frames_;
  std::vector<uint32_t> threads_;
  std::vector<std::optional<std::pair<uint32_t, uint32_t>>> series_;
};

// Where each name sorts: at 2 * NAME if more frames follow it, and at 2 * NAME + 1 if it ends its
// line. In text, the ';' after a name sorts with it.
std::vector<uint32_t> Ranks(const std::vector<std::string>& names, StackOrder order) {
  std::vector<std::pair<std::string, uint32_t>> keys;
  for (uint32_t i = 0; i < names.size(); ++i) {
    if (order == StackOrder::kText) keys.emplace_back(names[i] + ';', 2 * i);
    keys.emplace_back(names[i], 2 * i + 1);
  }
  std::ranges::sort(keys);
  std::vector<uint32_t> ranks(2 * names.size());
  for (uint32_t rank = 0; rank < keys.size(); ++rank) {
    ranks[keys[rank].second] = rank;
    if (order != StackOrder::kText) ranks[keys[rank].second - 1] = rank;
  }
  return ranks;
}

}  // namespace

absl::StatusOr<GroupBy> ParseGroupBy(absl::string_view text) {
  GroupBy group_by{.thread = false};
  if (text == "none") return group_by;
  for (const absl::string_view key : absl::StrSplit(text, ',')) {
    if (key == "container") {
      group_by.container = true;
    } else if (key == "process") {
      group_by.process = true;
    } else if (key == "thread") {
      group_by.thread = true;
    } else if (IsAttribute(key)) {
      group_by.attributes.emplace_back(key);
    } else {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot group by '", key,
                       "'; the keys are container, process and thread; the attributes endpoint, "
                       "trace_id, span_id, span_name, peer, class and attribute.NAME, of letters, "
                       "digits, '_' and '.'; or none"));
    }
  }
  return group_by;
}

absl::string_view ContainerName(const Series& series) {
  const absl::string_view name = Label(series, "container");
  return name.empty() ? Label(series, "container_id").substr(0, 12) : name;
}

std::string FoldedName(const Profile& profile, const Frame& frame) {
  std::string name = Foldable(profile.string(frame.name));
  if (name.empty()) name = "[unknown]";
  if (frame.flags & Frame::kInlined) return name + "_[i]";
  if (frame.kind == FrameKind::kKernel) return name + "_[k]";
  if (frame.kind == FrameKind::kJit || frame.flags & Frame::kCompiled) return name + "_[j]";
  return name;
}

char ConsumeFoldedSuffix(absl::string_view& name) {
  const size_t size = name.size();
  if (size <= 4 || name[size - 1] != ']' || name[size - 3] != '[' || name[size - 4] != '_')
    return 0;
  const char letter = name[size - 2];
  if (letter != 'k' && letter != 'j' && letter != 'i') return 0;
  name.remove_suffix(4);
  return letter;
}

void FoldedStacks::Merge(StackOrder order) {
  if (order != StackOrder::kTime) {
    const std::vector<uint32_t> ranks = Ranks(names, order);
    // A merge sort compares less than a quicksort, above all in input that is nearly in order.
    std::ranges::stable_sort(lines, [&](const Line& left, const Line& right) {
      const auto a = stack(left), b = stack(right);
      const size_t at = CommonPrefix(a, b);
      if (at == a.size() || at == b.size()) return a.size() < b.size();
      return ranks[2 * a[at] + (at + 1 == a.size())] < ranks[2 * b[at] + (at + 1 == b.size())];
    });
  }
  size_t kept = 0;
  for (const Line& line : lines) {
    if (kept > 0 && stack(lines[kept - 1]) == stack(line)) {
      lines[kept - 1].count = SaturatingAdd(lines[kept - 1].count, line.count);
      lines[kept - 1].before = SaturatingAdd(lines[kept - 1].before, line.before);
    } else {
      lines[kept++] = line;
    }
  }
  lines.resize(kept);
}

FoldedStacks Fold(const Profile& profile, const FoldOptions& options) {
  FoldedStacks out;
  out.differential = options.event.empty() &&
                     Events(profile) == std::vector<std::string>{kEventAfter, kEventBefore};
  const Counting counting(profile, options.event);
  const Counting before(profile, out.differential ? kEventBefore : counting.event());
  out.count_name = counting.name();
  out.decimals = counting.decimals();

  const bool timed = options.order == StackOrder::kTime;
  std::vector<Sample> samples = timed ? profile.samples : SumSamples(profile.samples);
  std::erase_if(samples,
                [&](const Sample& s) { return !counting.Includes(s) && !before.Includes(s); });
  if (timed) {
    std::ranges::stable_sort(samples, {}, &Sample::time);
  } else {
    size_t frames = 0;
    for (const Sample& sample : samples) frames += profile.stack(sample.stack).size() + 3;
    out.frames.reserve(frames);
    out.lines.reserve(samples.size());
  }

  Speller speller(profile, options, out);
  const auto place = [](const Sample& s) {
    return std::tie(s.stack, s.thread, s.series, s.attributes);
  };
  for (size_t i = 0; i < samples.size(); ++i) {
    const Sample& sample = samples[i];
    if (i == 0 || place(sample) != place(samples[i - 1])) speller.AddLine(sample);
    FoldedStacks::Line& line = out.lines.back();
    if (counting.Includes(sample)) {
      line.count = SaturatingAdd(line.count, counting.Weight(sample));
    } else {
      line.before = SaturatingAdd(line.before, before.Weight(sample));
    }
  }
  // That order is a drawing's. Text keeps every mark.
  if (options.order == StackOrder::kFrames) UnifyTiers(out);
  out.Merge(options.order);
  for (FoldedStacks::Line& line : out.lines) {
    line.count = counting.Count(line.count);
    line.before = before.Count(line.before);
  }
  return out;
}

}  // namespace brazier

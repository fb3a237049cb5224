#include "tests/saved/saved_process.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "agent/runtimes/beam/build.h"
#include "agent/runtimes/cpython/build.h"
#include "agent/runtimes/dotnet/build.h"
#include "agent/runtimes/hotspot/build.h"
#include "agent/runtimes/luajit/build.h"
#include "agent/runtimes/perl/build.h"
#include "agent/runtimes/php/build.h"
#include "agent/runtimes/ruby/build.h"
#include "agent/runtimes/table.h"
#include "agent/runtimes/v8/build.h"
#include "base/byte_cursor.h"
#include "base/compress.h"

namespace brazier {
namespace {

// Writes fields, or reads them if it is given bytes. Structures are kept as they lie in memory.
class Archive {
 public:
  Archive() = default;
  explicit Archive(absl::string_view bytes) : in_(bytes) {}

  void operator()(auto&... fields) { (Field(fields), ...); }

  const std::string& bytes() const { return out_; }
  bool whole() const { return !in_->failed() && in_->done(); }

 private:
  template <typename T>
  void Field(T& value) {
    if (in_) value = in_->Fixed<T>();
    if (!in_) absl::StrAppend(&out_, BytesOf(value));
  }

  void Field(std::string& text) {
    const uint32_t size = Size(text);
    if (in_) text = std::string(in_->Take(size));
    if (!in_) out_ += text;
  }

  void Field(std::vector<MemoryArea>& areas) {
    areas.resize(Size(areas));
    for (MemoryArea& area : areas)
      (*this)(area.start, area.end, area.offset, area.inode, area.path);
  }

  template <typename Key, typename Value>
  void Field(std::map<Key, Value>& map) {
    std::vector<std::pair<Key, Value>> entries(map.begin(), map.end());
    entries.resize(Size(entries));
    for (auto& [key, value] : entries) (*this)(key, value);
    map.insert(entries.begin(), entries.end());
  }

  uint32_t Size(const auto& container) {
    auto size = static_cast<uint32_t>(container.size());
    Field(size);
    return in_ ? std::min<size_t>(size, in_->rest().size()) : size;
  }

  std::optional<ByteCursor> in_;
  std::string out_;
};

template <typename Build>
Build& BuildOf(SavedProcess& saved) {
  if (saved.build == nullptr) saved.build = std::make_shared<Build>();
  return static_cast<Build&>(*saved.build);
}

void Fields(Archive& archive, SavedProcess& saved) {
  archive(saved.runtime, saved.bias, saved.areas, saved.registers, saved.stack.base,
          saved.stack.bytes, saved.stack.thread_pointer, saved.rules, saved.pieces);
  if (saved.runtime == "Java") {
    auto& build = BuildOf<JvmBuild>(saved);
    archive(build.variables, build.code_start, build.code_end);
  } else if (saved.runtime == ".NET") {
    auto& build = BuildOf<DotnetBuild>(saved);
    archive(build.major, build.dac_table, build.descriptor, build.hijack, build.hijack_offset,
            build.hijack_words);
  } else if (saved.runtime == "Erlang") {
    auto& build = BuildOf<BeamBuild>(saved);
    archive(build.version, build.release, build.places);
  } else if (saved.runtime == "LuaJIT") {
    auto& build = BuildOf<LuaBuild>(saved);
    archive(build.version, build.settings);
  } else if (saved.runtime == "PHP") {
    auto& build = BuildOf<PhpBuild>(saved);
    archive(build.version, build.is_library, build.settings);
  } else if (saved.runtime == "Perl") {
    auto& build = BuildOf<PerlBuild>(saved);
    archive(build.version, build.places, build.settings);
  } else if (saved.runtime == "Ruby") {
    auto& build = BuildOf<RubyBuild>(saved);
    archive(build.version, build.layout, build.places, build.settings);
  } else if (saved.runtime == "Python") {
    auto& build = BuildOf<PythonBuild>(saved);
    archive(build.version, build.later, build.settings, build.interpreter);
  } else {
    auto& build = BuildOf<V8Build>(saved);
    archive(build.version, build.known, build.layout, build.bytecode_type, build.array_type,
            build.bytecode_positions, build.data_literals, build.data_inlinings,
            build.bytecode_sizes, build.builtins, build.mark_compact, build.collections);
  }
}

}  // namespace

absl::StatusOr<SavedProcess> SavedProcess::Load(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string packed, ReadFile(path));
  ASSIGN_OR_RETURN(const std::string bytes, Inflate(packed, 64 << 20));
  Archive archive(bytes);
  SavedProcess saved;
  Fields(archive, saved);
  if (!archive.whole()) return absl::DataLossError(path + " is out of date; run make.py beside it");
  return saved;
}

std::string SavedProcess::Encode() {
  Archive archive;
  Fields(archive, *this);
  return Zstd(archive.bytes(), 19);
}

void SavedProcess::Damage(absl::string_view edits) {
  std::vector<std::string*> parts = {&stack.bytes};
  for (auto& [address, piece] : pieces) parts.push_back(&piece);
  for (ByteCursor in(edits); !in.done();) {
    std::string& part = *parts[in.Fixed<uint16_t>() % parts.size()];
    const size_t at = in.Fixed<uint16_t>() % part.size();
    part[at] = in.Fixed<char>();
  }
}

SavedWalker::SavedWalker(SavedProcess& saved) : saved_(saved) {
  for (const MemoryArea& area : saved.areas)
    image_.Map({area.start, area.end, std::make_shared<MemoryArea>(area)});
  for (const Runtime& runtime : Runtimes()) {
    if (runtime.name == saved.runtime) runtimes_.Attach(runtime, saved.build, saved.bias, nullptr);
  }
}

bool SavedWalker::Locate(bz_walk& walk, uint64_t address, bz_rule& rule) {
  walk.stepper = runtimes_.StepperAt(address);
  if (walk.stepper != BZ_STEPPER_NATIVE) return false;
  steps_.push_back(walk);
  if (FetchRule(address, rule)) saved_.rules[address] = rule;
  if (!saved_.rules.contains(address)) walk.stop = BZ_STOP_NO_MAPPING;
  if (walk.stop == BZ_WALKING) rule = saved_.rules.at(address);
  return walk.stop == BZ_WALKING;
}

bool SavedWalker::ReadMemory(uint64_t address, void* out, size_t size) {
  constexpr uint64_t kBytes = SavedProcess::kPieceBytes;
  for (size_t done = 0; done < size;) {
    const uint64_t offset = (address + done) % kBytes, start = address + done - offset;
    if (!saved_.pieces.contains(start)) {
      char piece[kBytes];
      errno = EFAULT;
      if (!FetchPiece(start, piece)) return false;
      saved_.pieces[start].assign(piece, kBytes);
    }
    done += saved_.pieces.at(start).copy(static_cast<char*>(out) + done, size - done, offset);
  }
  return true;
}

std::vector<std::string> SavedWalker::Walk(uint64_t time) {
  bz_walk walk = saved_.registers;
  std::vector<bz_frame> frames;
  steps_.clear();
  runtimes_.Refresh(image_, time, {1, &saved_.stack, walk, 0, &steps_});
  WalkOnHost(saved_.stack, *this, walk, frames);
  runtimes_.Arrange(image_, frames, walk.stop);
  std::vector<std::string> names;
  if (walk.stop != BZ_STOP_ROOT) names.push_back(absl::StrCat("[", StopReason(walk.stop), "]"));
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    if (frame->kind == BZ_STEPPER_NATIVE) continue;
    const SharedNames named = runtimes_.Name(*frame);
    for (const NamedFrame& each : named->frames) names.emplace_back(each.name.view());
  }
  return names;
}

}  // namespace brazier

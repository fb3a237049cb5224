#include "agent/runtimes/hotspot/methods.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "profile/java_names.h"

namespace brazier {
namespace {

constexpr uint16_t kLongestName = 1024;  // longer ones are cut
constexpr uint16_t kHasLineNumbers = 1;  // in ConstMethod's flags

}  // namespace

std::string ReadSymbol(RemoteMemory& memory, const JvmLayout& vm, uint64_t symbol) {
  std::string text(std::min(memory.Get<uint16_t>(symbol + vm.symbol.length), kLongestName), '\0');
  const bool read = memory.Read(symbol + vm.symbol.body, text.data(), text.size());
  // The JVM's UTF-8 never has a zero byte, and freed memory often does.
  return read && text.find('\0') == text.npos ? ValidUtf8(text) : "";
}

uint32_t CompressedStream::Unsigned() {
  uint32_t sum = 0;
  for (int i = 0; i < 5; ++i) {
    const uint32_t byte = Byte();
    sum += (byte - excluded_) << (6 * i);
    if (byte < 192) break;
  }
  return sum;
}

int32_t CompressedStream::Signed() {
  const uint32_t value = Unsigned();
  return static_cast<int32_t>(value >> 1 ^ -(value & 1));
}

std::optional<JavaMethod> JavaMethod::Read(RemoteMemory& memory, const Jvm& jvm, uint64_t address) {
  const JvmLayout& vm = jvm.layout;
  const uint64_t constant = memory.Get(address + vm.stepper.method_const);
  const uint64_t pool = memory.Get(constant + vm.stepper.const_pool);
  const uint64_t holder = memory.Get(pool + vm.stepper.pool_holder);
  const auto pool_entry = [&](uint64_t index_address) -> uint64_t {
    const uint64_t index = memory.Get<uint16_t>(index_address);
    return index != 0 ? memory.Get(pool + vm.stepper.pool_size + 8 * index) : 0;
  };
  const uint64_t class_symbol = memory.Get(holder + vm.stepper.class_name);
  const uint64_t name_symbol = pool_entry(constant + vm.stepper.const_name_index);
  const std::string class_name = ReadSymbol(memory, vm, class_symbol);
  const std::string name = ReadSymbol(memory, vm, name_symbol);
  if (class_name.empty() || name.empty()) return std::nullopt;

  JavaMethod method;
  method.frame_ = {.name = absl::StrCat(StableClassName(class_name), ".", name),
                   .kind = FrameKind::kJava};
  const std::string file =
      ReadSymbol(memory, vm, pool_entry((vm.source_file_in_pool ? pool : holder) + vm.source_file));
  if (!file.empty()) method.frame_.file = class_name.substr(0, class_name.rfind('/') + 1) + file;
  method.stamp_ =
      bz_hs_stamp(class_symbol, memory.Get<uint16_t>(class_symbol + vm.stepper.symbol_hash),
                  name_symbol, memory.Get<uint16_t>(name_symbol + vm.stepper.symbol_hash));
  method.bytecode_ = constant + vm.const_method.size;
  method.bytecode_size_ = memory.Get<uint16_t>(constant + vm.const_method.code_size);
  if (memory.Get<uint16_t>(constant + vm.const_method.flags) & kHasLineNumbers)
    method.ReadLines({memory, jvm, method.bytecode_ + method.bytecode_size_});
  return method;
}

// The table follows the bytecodes. Each entry adds to the index and to the line: 5 and 3 bits of
// one byte, or 0xff and two integers. It ends in a zero.
void JavaMethod::ReadLines(CompressedStream table) {
  Line line = {};
  while (lines_.size() <= bytecode_size_) {
    const uint8_t next = table.Byte();
    if (next == 0) break;
    line.index += next == 0xff ? table.Signed() : next >> 3;
    line.number += next == 0xff ? table.Signed() : next & 7;
    lines_.push_back(line);
    if (frame_.start_line == 0 || line.number < frame_.start_line) frame_.start_line = line.number;
  }
  lines_.shrink_to_fit();
}

NamedFrame JavaMethod::At(int64_t index) const {
  NamedFrame frame = frame_;
  int64_t best = -1;
  for (const Line& line : lines_) {
    if (line.index > index || line.index < best || index >= bytecode_size_) continue;
    best = line.index;
    frame.line = line.number;
  }
  return frame;
}

}  // namespace brazier

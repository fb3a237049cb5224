// The layouts are those of oop.hpp, markWord.hpp, arrayOop.hpp and fieldInfo.hpp in OpenJDK.
#include "agent/runtimes/hotspot/objects.h"

#include <algorithm>

#include "agent/runtimes/hotspot/methods.h"
#include "agent/runtimes/script_names.h"
#include "profile/java_names.h"

namespace brazier {
namespace {

constexpr int kMaxAncestors = 32;
constexpr uint32_t kMaxFields = 512;
constexpr uint32_t kLongestText = 128;
constexpr int kCompactClassShift = 42;
constexpr uint64_t kArrayData = 4;  // in the JVM's own arrays, after the length

}  // namespace

JavaObjects::JavaObjects(RemoteMemory& memory, const Jvm& jvm, const VmStructs& tables)
    : memory_(memory), jvm_(jvm), tables_(tables) {
  const std::set<std::string> on =
      FlagsOn(memory, jvm.layout,
              {"UseCompressedOops", "UseCompressedClassPointers", "UseCompactObjectHeaders"});
  narrow_references_ = on.contains("UseCompressedOops");
  narrow_classes_ = on.contains("UseCompressedClassPointers") || jvm.release > 26;
  compact_headers_ = on.contains("UseCompactObjectHeaders");
  references_ = {
      memory.Get(PlaceOf({"CompressedOops::_base", "CompressedOops::_narrow_oop._base",
                          "Universe::_narrow_oop._base"})),
      memory.Get<uint32_t>(PlaceOf({"CompressedOops::_shift", "CompressedOops::_narrow_oop._shift",
                                    "Universe::_narrow_oop._shift"}))};
  classes_ = {memory.Get(PlaceOf({"CompressedKlassPointers::_base",
                                  "CompressedKlassPointers::_narrow_klass._base",
                                  "Universe::_narrow_klass._base"})),
              memory.Get<uint32_t>(PlaceOf({"CompressedKlassPointers::_shift",
                                            "CompressedKlassPointers::_narrow_klass._shift",
                                            "Universe::_narrow_klass._shift"}))};
}

uint64_t JavaObjects::PlaceOf(std::initializer_list<const char*> names) const {
  const VmStructs::Member* member = tables_.Find(names);
  return member != nullptr ? member->place : 0;
}

uint64_t JavaObjects::ClassOf(uint64_t object) {
  if (compact_headers_) return classes_.Expand(memory_.Get(object) >> kCompactClassShift);
  return narrow_classes_ ? classes_.Expand(memory_.Get<uint32_t>(object + 8))
                         : memory_.Get(object + 8);
}

std::string JavaObjects::ClassName(uint64_t object) {
  const JvmLayout& vm = jvm_.layout;
  return StableClassName(
      ReadSymbol(memory_, vm, memory_.Get(ClassOf(object) + vm.stepper.class_name)));
}

uint32_t JavaObjects::OwnOffset(uint64_t klass, const std::string& field) {
  const JvmLayout& vm = jvm_.layout;
  const uint64_t pool =
      memory_.Get(klass + PlaceOf({"InstanceKlass::_constants"})) + vm.stepper.pool_size;
  const auto is_it = [&](uint64_t name) {
    return ReadSymbol(memory_, vm, memory_.Get(pool + 8 * name)) == field;
  };
  if (const uint64_t stream = PlaceOf({"InstanceKlass::_fieldinfo_stream"})) {
    CompressedStream in(memory_, jvm_, memory_.Get(klass + stream) + kArrayData);
    const uint32_t count = std::min(in.Unsigned(), kMaxFields);
    in.Unsigned();  // those that the JVM has added
    for (uint32_t i = 0; i < count; ++i) {
      enum { kName, kSignature, kOffset, kAccess, kFlags, kNumbers };
      uint32_t numbers[kNumbers];
      for (uint32_t& number : numbers) number = in.Unsigned();
      if (is_it(numbers[kName])) return numbers[kOffset];
      // An initial value, a generic signature and a group of contended fields each add a number.
      for (int more = std::popcount(numbers[kFlags] & 0b10101); more > 0; --more) in.Unsigned();
    }
    return 0;
  }
  struct OldField {
    uint16_t access, name, signature, value, low, high;
  };
  const uint64_t fields = memory_.Get(klass + PlaceOf({"InstanceKlass::_fields"})) + kArrayData;
  const uint32_t count =
      memory_.Get<uint16_t>(klass + PlaceOf({"InstanceKlass::_java_fields_count"}));
  for (uint32_t i = 0; i < std::min(count, kMaxFields); ++i) {
    const auto each = memory_.Get<OldField>(fields + i * sizeof(OldField));
    if (is_it(each.name)) return (uint32_t{each.high} << 16 | each.low) >> 2;
  }
  return 0;
}

// A subclass may have a field of the same name, so the furthest ancestor's counts.
uint32_t JavaObjects::OffsetOf(uint64_t object, const std::string& field) {
  uint64_t klass = ClassOf(object);
  const auto [known, added] = offsets_.try_emplace({klass, field});
  for (int i = 0; added && klass != 0 && i < kMaxAncestors; ++i) {
    known->second = OwnOffset(klass, field) ?: known->second;
    klass = memory_.Get(klass + PlaceOf({"Klass::_super"}));
  }
  return known->second;
}

uint64_t JavaObjects::Reference(uint64_t object, const std::string& field) {
  const uint32_t offset = object != 0 ? OffsetOf(object, field) : 0;
  if (offset == 0) return 0;
  return narrow_references_ ? references_.Expand(memory_.Get<uint32_t>(object + offset))
                            : memory_.Get(object + offset);
}

std::string JavaObjects::Text(uint64_t string) {
  const uint64_t array = Reference(string, "value");
  const std::string type = ClassName(array);
  if (type != "[B" && type != "[C") return "";
  const uint64_t length_at = array + (compact_headers_ ? 8 : narrow_classes_ ? 12 : 16);
  const uint64_t data = jvm_.release < 23 ? (length_at + 4 + 7) / 8 * 8 : length_at + 4;
  const bool wide = type == "[C" || memory_.Get<uint8_t>(string + OffsetOf(string, "coder")) != 0;
  const uint64_t bytes = uint64_t{memory_.Get<uint32_t>(length_at)} * (type == "[C" ? 2 : 1);
  return WideToUtf8(memory_.Bytes(data, std::min<uint64_t>(bytes, kLongestText * (wide ? 2 : 1))),
                    wide ? 2 : 1);
}

}  // namespace brazier

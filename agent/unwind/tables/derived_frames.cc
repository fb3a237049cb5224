#include "agent/unwind/tables/derived_frames.h"

#include <elf.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "agent/elf/plt.h"
#include "agent/unwind/tables/risc_tracer.h"
#include "agent/unwind/tables/traced_rules.h"
#include "base/bytes.h"

namespace brazier {
namespace {

using Base = FrameShape::Base;

constexpr uint64_t kMaxSymbolBytes = 16 << 20;
constexpr uint64_t kStartupCodeBytes =
    256;  // GCC's, which every binary has, and which calls little
constexpr uint64_t kMaxLoneFunctionBytes = 4096;
constexpr size_t kMaxSections = 8;

// The starts of exported functions and of PLT stubs. A local symbol may be a function's cold part.
std::vector<uint64_t> KnownEntries(const ElfFile& elf, const std::vector<PltStub>& stubs) {
  std::vector<uint64_t> entries;
  for (const PltStub& stub : stubs) entries.push_back(stub.start);
  const auto add = [&](const Elf64_Sym& symbol) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL &&
        symbol.st_shndx != SHN_UNDEF && symbol.st_value != elf.entry()) {
      entries.push_back(symbol.st_value);
    }
  };
  for (const char* name : {".dynsym", ".symtab"}) {
    const ElfSection* section = elf.FindSection(name);
    if (section == nullptr || section->size > kMaxSymbolBytes) continue;
    ForEachRecord<Elf64_Sym>(elf.fd(), section->offset, section->size, add).IgnoreError();
  }
  return entries;
}

// The PLT stubs of functions that never return.
std::vector<uint64_t> DeadEnds(const ElfFile& elf, const std::vector<PltStub>& stubs) {
  constexpr absl::string_view kNames[] = {"abort",
                                          "exit",
                                          "_exit",
                                          "pthread_exit",
                                          "longjmp",
                                          "siglongjmp",
                                          "__longjmp_chk",
                                          "__assert_fail",
                                          "__stack_chk_fail",
                                          "__cxa_throw",
                                          "__cxa_rethrow",
                                          "__cxa_bad_cast",
                                          "__cxa_bad_typeid",
                                          "_Unwind_Resume",
                                          "_ZSt9terminatev"};
  const ElfSection* dynsym = elf.FindSection(".dynsym");
  if (dynsym == nullptr || dynsym->link >= elf.sections().size()) return {};
  const ElfSection& strings = elf.sections()[dynsym->link];
  std::vector<uint64_t> ends;
  for (const PltStub& stub : stubs) {
    const uint32_t at = ImportedName(elf, stub).value_or(UINT32_MAX);
    if (at >= strings.size) continue;
    const std::string name = ReadString(elf.fd(), strings.offset + at, strings.size - at);
    if (std::ranges::count(kNames, name) > 0 || absl::StartsWith(name, "__cxa_throw_") ||
        (absl::StartsWith(name, "_ZSt") && absl::StrContains(name, "__throw_"))) {
      ends.push_back(stub.start);
    }
  }
  return ends;
}

}  // namespace

Gaps ClipGaps(const Gaps& gaps, uint64_t start, uint64_t end) {
  Gaps clipped;
  for (const auto& [from, to] : gaps) {
    if (std::max(from, start) < std::min(to, end)) {
      clipped.emplace_back(std::max(from, start), std::min(to, end));
    }
  }
  return clipped;
}

uint64_t GapBytes(const Gaps& gaps) {
  uint64_t bytes = 0;
  for (const auto& [from, to] : gaps) bytes += to - from;
  return bytes;
}

std::vector<const ElfSection*> CodeSections(const ElfFile& elf) {
  std::vector<const ElfSection*> sections;
  for (const ElfSection& section : elf.sections()) {
    if ((section.flags & SHF_EXECINSTR) != 0 && section.size > 0 &&
        Fits(section.address, section.size, INT64_MAX) && sections.size() < kMaxSections) {
      sections.push_back(&section);
    }
  }
  std::ranges::sort(sections, {}, &ElfSection::address);
  uint64_t covered = 0;
  std::erase_if(sections, [&](const ElfSection* section) {
    if (section->address < covered) return true;
    covered = section->address + section->size;
    return false;
  });
  return sections;
}

std::vector<Row> TraceFunction(const ElfFile& elf, uint64_t start, uint64_t end) {
  constexpr bz_rule kUnknown = {.kind = BZ_RULE_UNSUPPORTED};
  std::vector<Row> rows = {{start, kUnknown}};
  std::string code(std::min(end - start, kMaxLoneFunctionBytes), '\0');
  if (!elf.ReadAddress(start, code.data(), code.size()).ok()) return rows;
  const std::vector<CodeSpan> all = {{0, static_cast<uint32_t>(code.size())}};
  for (const auto& [offset, shape] : TraceRiscStacks(elf.machine(), code, all, {0}).changes) {
    if (start + offset >= end) break;
    rows.push_back({start + offset, RuleOf(elf.machine(), shape, kUnknown)});
  }
  return rows;
}

KnownCode KnownCode::In(const ElfFile& elf, const Gaps& gaps) {
  if (gaps.empty()) return {};
  const std::vector<PltStub> stubs = FindPltStubs(elf);
  KnownCode known;
  for (const uint64_t entry : KnownEntries(elf, stubs)) {
    const auto gap = std::ranges::upper_bound(gaps, entry, {}, &Gaps::value_type::second);
    if (gap != gaps.end() && gap->first <= entry) known.entries.push_back(entry);
  }
  const ElfSection* text = elf.FindSection(".text");
  if (elf.machine() == EM_X86_64 && text != nullptr &&
      GapBytes(ClipGaps(gaps, text->address, text->address + text->size)) > kStartupCodeBytes) {
    known.dead_ends = DeadEnds(elf, stubs);
  }
  return known;
}

DerivedFrames DerivedFrames::Derive(const ElfFile& elf, const Gaps& gaps, const KnownCode& known) {
  DerivedFrames frames;
  frames.machine_ = elf.machine();
  const bool x86 = elf.machine() == EM_X86_64;
  for (const ElfSection* section : CodeSections(elf)) {
    const Gaps own = ClipGaps(gaps, section->address, section->address + section->size);
    if (own.empty()) continue;
    const uint64_t start = own.front().first;
    if (frames.changes_.empty()) frames.base_ = start;
    const uint64_t shift = start - frames.base_;
    if (!Fits(shift, own.back().second - start, UINT32_MAX)) break;

    std::vector<CodeSpan> spans;
    for (const auto& [from, to] : own) {
      spans.push_back({static_cast<uint32_t>(from - start), static_cast<uint32_t>(to - start)});
    }
    std::string code(spans.back().end, '\0');
    if (!elf.ReadAddress(start, code.data(), code.size()).ok()) continue;

    std::vector<int64_t> dead_ends;
    if (section->name == ".text" && GapBytes(own) > kStartupCodeBytes) {
      for (const uint64_t stub : known.dead_ends) dead_ends.push_back(stub - start);
    }
    std::vector<uint32_t> entries;
    for (const uint64_t entry : known.entries) {
      if (entry - start < code.size()) entries.push_back(entry - start);
    }
    // The way to the dynamic linker.
    if (!x86 && section->name == ".plt" && start == section->address) entries.push_back(0);
    const TracedCode traced = x86 ? TraceStacks(code, spans, entries, dead_ends)
                                  : TraceRiscStacks(elf.machine(), code, spans, entries);
    for (TracedCode::Change change : traced.changes) {
      change.offset += shift;
      frames.changes_.push_back(change);
    }
    for (const uint32_t each : traced.functions) frames.functions_.push_back(each + shift);
    if (section->name == ".text") frames.keeps_frame_pointers_ = traced.keeps_frame_pointers;
  }
  frames.changes_.shrink_to_fit();
  frames.functions_.shrink_to_fit();
  return frames;
}

void DerivedFrames::AddRows(uint64_t start, uint64_t end, const bz_rule& unknown,
                            std::vector<Row>& rows) const {
  auto change = std::ranges::partition_point(
      changes_, [&](const TracedCode::Change& c) { return base_ + c.offset <= start; });
  rows.push_back(
      {start, change == changes_.begin() ? unknown : RuleOf(machine_, change[-1].shape, unknown)});
  for (; change != changes_.end() && base_ + change->offset < end; ++change) {
    rows.push_back({base_ + change->offset, RuleOf(machine_, change->shape, unknown)});
  }
}

std::optional<uint64_t> DerivedFrames::FunctionStart(uint64_t address) const {
  const auto change = std::ranges::partition_point(
      changes_, [&](const TracedCode::Change& c) { return base_ + c.offset <= address; });
  const auto function = std::ranges::partition_point(
      functions_, [&](uint32_t start) { return base_ + start <= address; });
  if (change == changes_.begin() || change[-1].shape.base == Base::kUnknown ||
      function == functions_.begin()) {
    return std::nullopt;
  }
  return base_ + function[-1];
}

}  // namespace brazier

// The tables and heaps of an assembly or a portable PDB, as in ECMA-335, II.22 and II.24. They may
// hold anything: what is out of bounds reads as zero or as empty.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agent/runtimes/remote_memory.h"
#include "base/byte_cursor.h"

namespace brazier {

class CliMetadata {
 public:
  // Longer names are cut.
  static constexpr size_t kMaxString = 1024;

  enum Table : uint8_t {
    kModule = 0x00,
    kTypeDef = 0x02,
    kMethodPointer = 0x05,
    kMethodDef = 0x06,
    kNestedClass = 0x29,
    kGenericParam = 0x2a,
    kDocument = 0x30,
    kMethodDebugInformation = 0x31,
    kTables,
  };

  // It reads only the headers. `memory` must outlive the result.
  static std::optional<CliMetadata> Open(RemoteMemory& memory, uint64_t address, uint64_t size);

  // About the most that it comes to hold on the heap.
  size_t bytes() const { return std::min<size_t>(rows_[kTypeDef] * 4ULL, 9 << 10); }

  // Rows count from 1, and columns from 0.
  uint32_t rows(Table table) const { return rows_[table]; }
  uint32_t Cell(Table table, uint32_t row, int column) const;

  // In a column that does not fall, the last row whose value is at most `value`, or 0.
  uint32_t LastAtMost(Table table, int column, uint32_t value) const;

  // The first few rows that have the value in `column`, which is the one that the table is sorted
  // by, if it is sorted.
  std::vector<uint32_t> Find(Table table, int column, uint32_t value) const;

  std::string String(uint32_t index) const;
  // Empty if it is over `max_bytes`.
  std::string Blob(uint32_t index, size_t max_bytes) const;

  // The GUID that ties a PDB to its assembly. Empty in an assembly.
  std::string PdbId() const;

 private:
  struct Stream {
    uint64_t address = 0;
    uint32_t size = 0;
  };

  bool ReadTables(Stream tables);
  uint32_t Pivot(Table table, uint32_t row, int column) const;

  RemoteMemory* memory_ = nullptr;
  Stream strings_, blobs_, pdb_;
  uint64_t tables_ = 0;
  uint64_t sorted_ = 0;  // a bit for each table
  uint8_t wide_heaps_ = 0;
  std::array<uint32_t, kTables> rows_{};
  std::array<uint32_t, kTables> starts_{};        // from `tables_`
  std::array<uint16_t, kTables> wide_columns_{};  // a bit for each that has four bytes
  mutable absl::flat_hash_map<uint64_t, uint32_t> pivots_;
};

// The compressed integers of II.23.2.
uint32_t TakeCompressed(ByteCursor& in);
int32_t TakeCompressedSigned(ByteCursor& in);

}  // namespace brazier

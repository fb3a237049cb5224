// Blocks and their rows in the catalog.
#pragma once

#include <optional>

#include "collector/store/sqlite/block.h"
#include "collector/store/sqlite/database.h"

namespace brazier {

struct CatalogRow {
  int level = 0;
  bool pending = true;
  Millis start = 0;
  Key series = 0;
  int64_t block = 0;
  Millis first = 0;
  Millis last = 0;
  Amount amount;

  // From a query for `SELECT * FROM catalog`.
  static CatalogRow From(const Rows& rows);
};

// Stores `block` at the level, state, start and series of `place`.
void InsertBlock(Database& database, const CatalogRow& place, const Block& block);
void DeleteBlock(Database& database, const CatalogRow& row);
Block LoadBlock(Database& database, const CatalogRow& row, bool with_detail);
std::optional<Block> FindBlock(Database& database, const CatalogRow& row, bool with_detail);
// The block's `traces`, which neither of those reads.
std::string LoadTraces(Database& database, const CatalogRow& row);
void DeleteCatalogRow(Database& database, const CatalogRow& row);
void SetPending(Database& database, const CatalogRow& row, bool pending);

// Appends the rows at the level, state, start and series of `place`.
void FindBlocks(Database& database, const CatalogRow& place, std::vector<CatalogRow>& found);

// The minutes from the oldest sample's to the newest's; nothing for an empty store.
std::optional<TimeRange> StoredRange(Database& database);

// A stack is the differences between its frames' keys, which are small: frames that call one
// another were mostly first seen together.
std::string EncodeStack(absl::Span<const Key> frames);

template <typename Visit>
void ForEachFrame(absl::string_view stack, Visit visit) {
  ByteCursor in(stack);
  for (Key frame = 0; !in.done();) visit(frame += in.ZigZag());
}

}  // namespace brazier

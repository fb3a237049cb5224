// All that runtimes remember of all processes, under one budget. Over it, the largest tables lose
// their least recently used entries, so one busy process cannot push out a small one. What
// cannot be read again goes last. For one thread.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "base/lru_cache.h"

namespace brazier {

class NameCache {
 public:
  // Something that counts against the budget. The cache must outlive it.
  class Part {
   public:
    explicit Part(NameCache& cache, bool irreplaceable = false)
        : cache_(cache), irreplaceable_(irreplaceable) {
      cache.parts_.insert(this);
    }
    Part(const Part&) = delete;
    virtual ~Part() {
      SetBytes(0);
      cache_.parts_.erase(this);
    }

   protected:
    void SetBytes(size_t bytes) { cache_.bytes_ += bytes - std::exchange(bytes_, bytes); }

   private:
    friend NameCache;
    virtual void ShrinkTo(size_t bytes) = 0;

    NameCache& cache_;
    const bool irreplaceable_;
    size_t bytes_ = 0;
  };

  // As LruCache. A pointer is valid until the table's next change, or the cache's next Trim.
  template <typename Value, typename Key = std::pair<uint64_t, uint64_t>>
  class Table : Part {
   public:
    explicit Table(NameCache& cache) : Part(cache), entries_(cache.budget()) {}

    Value* Find(const Key& key) { return entries_.Find(key); }

    Value& Insert(const Key& key, Value value, size_t bytes = 0) {
      Value& inserted = entries_.Insert(key, std::move(value), bytes);
      SetBytes(entries_.bytes());
      return inserted;
    }

    void Erase(const Key& key) {
      entries_.Erase(key);
      SetBytes(entries_.bytes());
    }

   private:
    void ShrinkTo(size_t bytes) override {
      entries_.ShrinkTo(bytes);
      SetBytes(entries_.bytes());
    }

    LruCache<Key, Value> entries_;
  };

  explicit NameCache(size_t budget) : budget_(budget) {}
  NameCache(const NameCache&) = delete;

  // The one object of a type, made from this cache: tables that outlive processes, such as those
  // of a server whose workers come and go. Its keys must keep containers apart.
  template <typename Tables>
  Tables& Shared() {
    static const char type = 0;
    std::shared_ptr<void>& tables = shared_[&type];
    if (tables == nullptr) tables = std::make_shared<Tables>(*this);
    return *static_cast<Tables*>(tables.get());
  }

  // Call it between samples. It costs nothing within the budget.
  void Trim();

  size_t budget() const { return budget_; }
  size_t bytes() const { return bytes_; }

 private:
  const size_t budget_;
  size_t bytes_ = 0;
  absl::flat_hash_set<Part*> parts_;
  std::map<const void*, std::shared_ptr<void>> shared_;
};

}  // namespace brazier

#pragma once

#include <map>
#include <memory>
#include <mutex>

namespace brazier {

// Gives one copy to all who hold an equal value at the same time. Thread-safe.
template <typename T>
std::shared_ptr<const T> Share(T value) {
  struct Table {
    std::mutex mutex;
    std::map<std::reference_wrapper<const T>, std::weak_ptr<const T>, std::less<T>> copies;
  };
  static Table& table = *new Table;  // never destroyed, since a copy may outlive any static
  const std::lock_guard lock(table.mutex);
  if (const auto known = table.copies.find(value); known != table.copies.end()) {
    if (auto copy = known->second.lock()) return copy;
    table.copies.erase(known);  // its last holder waits to do this
  }
  std::shared_ptr<const T> copy(new T(std::move(value)), [](const T* unused) {
    const std::unique_ptr<const T> owner(unused);
    const std::lock_guard held(table.mutex);
    const auto entry = table.copies.find(*unused);
    if (entry != table.copies.end() && &entry->first.get() == unused) table.copies.erase(entry);
  });
  table.copies.emplace(*copy, copy);
  return copy;
}

}  // namespace brazier

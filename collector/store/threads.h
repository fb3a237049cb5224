// A sample's thread name and attributes are stored as one stack, so that every engine interns,
// sums and collects them as it does any other. The first frame has the name. Each of the others has
// an attribute's value for its name, and the attribute's name for its file.
#pragma once

#include "collector/store/store.h"

namespace brazier {

// 0 if it has neither.
absl::StatusOr<Key> AddThread(Transaction& transaction, absl::string_view name,
                              const Labels& attributes);

// `thread` is what LoadStacks made of such a key.
StringId ThreadNameIn(const Profile& profile, StackId thread);
Labels AttributesIn(const Profile& profile, StackId thread);
StackId WithAttributes(Profile& profile, StackId thread, const Labels& more);

}  // namespace brazier

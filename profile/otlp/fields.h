// The field numbers that we use, by message.
#pragma once

#include <cstdint>

namespace brazier::otlp {

enum : uint32_t { kRequestResources = 1, kRequestDictionary };
enum : uint32_t {
  kMappings = 1,
  kLocations,
  kFunctions,
  kLinks,
  kStrings,
  kAttributes,
  kStacks,
};
enum : uint32_t { kResource = 1, kResourceScopes };
enum : uint32_t { kResourceAttributes = 1 };
enum : uint32_t { kScope = 1, kScopeProfiles };
enum : uint32_t { kScopeName = 1, kScopeVersion };
enum : uint32_t {
  kProfileType = 1,
  kProfileSamples,
  kProfileTime,
  kProfileDuration,
  kProfilePeriodType,
  kProfilePeriod,
  kProfileId,
  kProfileAttributes = 11,
};
enum : uint32_t { kTypeName = 1, kTypeUnit };
enum : uint32_t { kSampleStack = 1, kSampleAttributes, kSampleLink, kSampleValues, kSampleTimes };
enum : uint32_t { kStackLocations = 1 };
enum : uint32_t {
  kMappingStart = 1,
  kMappingLimit,
  kMappingOffset,
  kMappingFile,
  kMappingAttributes,
};
enum : uint32_t { kLocationMapping = 1, kLocationAddress, kLocationLines, kLocationAttributes };
enum : uint32_t { kLineFunction = 1, kLineNumber };
enum : uint32_t { kFunctionName = 1, kFunctionSystemName, kFunctionFile, kFunctionStartLine };
enum : uint32_t { kLinkTrace = 1, kLinkSpan };

// In the dictionary the key is an index. A resource's is text, or else an index in kPairKeyIndex.
enum : uint32_t { kPairKey = 1, kPairValue, kPairKeyIndex };
enum : uint32_t { kAnyText = 1, kAnyBool, kAnyInteger, kAnyArray = 5, kAnyTextIndex = 8 };
enum : uint32_t { kArrayValues = 1 };

}  // namespace brazier::otlp

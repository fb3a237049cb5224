// Attributes say what a single sample was for, such as its request's endpoint. They are selected
// and grouped like labels, but make no series, so they may have any number of values.
#pragma once

#include <string>

#include "profile/profile.h"
#include "profile/selector.h"

namespace brazier {

inline constexpr size_t kMaxAttributes = 16;  // of one sample
inline constexpr size_t kMaxAttributeName = 128;
inline constexpr size_t kMaxAttributeValue = 256;

inline constexpr char kEndpoint[] = "endpoint";

// "endpoint", "peer", "class", "span_name", those of trace_ids.h, or a label's name that starts
// with "attribute.". The name alone decides, so that no query reads samples to find out, and no
// attribute can pass for a `namespace`.
bool IsAttribute(absl::string_view name);

// Drops other names and empty values, and then the last "attribute." names beyond the limit. A long
// value is cut and ends in "...". An id is spelt as trace_ids.h says; a value that is none moves to
// "attribute.trace_id" or "attribute.span_id".
void LimitAttributes(Labels& attributes);

// Moves the attributes out of a mix of both, and knows tracing SDKs' names for them. What a name
// may not hold becomes '_'.
Labels TakeAttributes(Labels& labels);

// The series' label of that name, or else the sample's attribute, or "".
const std::string& ValueOf(const Profile& profile, const Sample& sample, const std::string& name);

// Drops the samples whose labels and attributes do not match.
void KeepMatching(const Selector& selector, Profile& profile);

// For a view that knows only series: each set of attributes makes one.
void AttributesToLabels(Profile& profile);

}  // namespace brazier

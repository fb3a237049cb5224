// An explanation as people and programs read it.
#pragma once

#include <string>

#include "profile/findings/finding.h"

namespace brazier::findings {

// As one word of a shell.
std::string Quoted(const std::string& word);

// It is safe for a terminal. `dated` says when each finding was, as for stored profiles.
std::string ExplanationAsText(const Explanation& explanation, bool dated);

std::string ExplanationAsJson(const Explanation& explanation);

// "shop/cart-0/app", or nothing.
std::string PlaceOf(const Labels& labels);

}  // namespace brazier::findings

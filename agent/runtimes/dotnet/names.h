// What a method is called: "Shop.Cart<TItem>.Total". What the C# compiler has made of a part of a
// method is named after that method.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/runtimes/dotnet/metadata.h"

namespace brazier {

// As metadata has it.
struct DeclaredMethod {
  struct Part {
    std::string name;
    std::vector<std::string> parameters;  // generic ones; a type repeats those of its outer type
  };

  // `row` is one of MethodDef. Without types if there is no such row.
  static DeclaredMethod Read(const CliMetadata& metadata, uint32_t row);

  // Empty if it has no type or no name.
  std::string Name() const;

  std::string space;
  std::vector<Part> types;  // outermost first
  Part method;
};

}  // namespace brazier

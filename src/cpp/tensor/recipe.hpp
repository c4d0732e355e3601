// Describes the input values to make, for any engine.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensor/fill.hpp"

namespace ortbench {

struct TensorRecipe {
  ElementType type = ElementType::kUndefined;
  std::vector<std::int64_t> shape;
  // If `range` is set, the contents are random. Otherwise they are `bytes` or `strings`.
  std::optional<Range> range;
  std::uint64_t seed = 0;
  std::string bytes;
  std::vector<std::string> strings;
};

struct FeedRecipe {
  std::string name;
  bool sequence = false;
  bool map = false;  // a map has two tensors: the keys and the values
  std::vector<TensorRecipe> tensors;
};

using InputSet = std::vector<FeedRecipe>;

}  // namespace ortbench

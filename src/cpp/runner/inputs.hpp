// Reads the inputs of a `bind` request, for any engine.
#pragma once

#include "runner/message.hpp"
#include "tensor/recipe.hpp"

namespace ortbench {

FeedRecipe read_feed(const Reader& message);
std::vector<InputSet> read_input_sets(const Reader& request);

}  // namespace ortbench

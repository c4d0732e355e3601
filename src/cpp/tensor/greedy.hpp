// Token selection for greedy decoding.
#pragma once

#include <cstddef>

#include "tensor/element_type.hpp"

namespace ortbench {

// Returns the index of the largest of `count` logits, or the first such index if there is a tie.
// Throws unless the logits are floats of 16 bits or more.
std::size_t greatest_place(ElementType type, const void* logits, std::size_t count);

}  // namespace ortbench

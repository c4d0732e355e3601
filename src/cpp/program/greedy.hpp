// The greedy choice of a token.
#pragma once

#include <cstddef>

#include "tensor/element_type.hpp"

namespace ortbench {

// The place of the first greatest of `count` logits. Throws unless they are floats of 16 bits or
// more.
std::size_t greatest_place(ElementType type, const void* logits, std::size_t count);

}  // namespace ortbench

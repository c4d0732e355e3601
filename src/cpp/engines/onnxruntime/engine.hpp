// ONNX Runtime, through its C API.
#pragma once

#include "engines/engine.hpp"

namespace ortbench::ort {

std::unique_ptr<Engine> make_engine();

}  // namespace ortbench::ort

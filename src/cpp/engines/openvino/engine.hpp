#pragma once

#include "engines/engine.hpp"

namespace ortbench::openvino {

std::unique_ptr<Engine> make_engine();

}  // namespace ortbench::openvino

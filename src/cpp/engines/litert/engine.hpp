#pragma once

#include "engines/engine.hpp"

namespace ortbench::litert {

std::unique_ptr<Engine> make_engine();

}  // namespace ortbench::litert

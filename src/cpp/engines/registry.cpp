// The engines that the C++ loop can time.
#include <stdexcept>

#include "engines/engine.hpp"
#include "engines/litert/engine.hpp"
#include "engines/onnxruntime/engine.hpp"
#include "engines/openvino/engine.hpp"

namespace ortbench {

std::unique_ptr<Engine> make_engine(const std::string& name) {
  if (name.empty() || name == "onnxruntime") return ort::make_engine();
  if (name == "openvino") return openvino::make_engine();
  if (name == "litert") return litert::make_engine();
  throw std::invalid_argument("this runner has no engine '" + name + "'");
}

}  // namespace ortbench

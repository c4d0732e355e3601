// ONNX Runtime's process-wide state.
#pragma once

#include "ort/runtime.hpp"

namespace ortbench::ort {

class Environment {
 public:
  Environment();

  [[nodiscard]] OrtEnv* handle() const { return environment_.get(); }

 private:
  Handle<OrtEnv> environment_;
};

}  // namespace ortbench::ort

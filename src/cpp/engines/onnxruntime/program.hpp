// The base class of all programs that run ONNX Runtime sessions.
#pragma once

#include <vector>

#include "engines/onnxruntime/settings.hpp"
#include "measure/program.hpp"

namespace ortbench {

// The result of a probe: one run outside the timed loop, with newly allocated outputs.
struct Probe {
  std::int64_t ns = 0;
  std::vector<ort::Handle<OrtValue>> outputs;  // in host memory
  ort::Sizes facts;                            // other values that only a run can reveal
};

class SessionProgram : public Program {
 public:
  void finish(RunStatus status) override { ort::check(static_cast<ort::Status>(status)); }
  Writer probe(std::size_t set, bool with_contents) final;

 protected:
  virtual Probe run_probe(std::size_t set) = 0;
};

}  // namespace ortbench

// The least that a program can do to call Run: one float input, and one reused output.
#pragma once

#include <algorithm>
#include <string>

#include "engines/onnxruntime/session.hpp"

class BareRun {
 public:
  BareRun(const std::string& library, const std::string& model)
      : version_(ortbench::ort::load_runtime(library)),
        session_(environment_, model, one_thread()),
        run_(ortbench::ort::api().Run),
        input_name_(session_.inputs().at(0).name.c_str()),
        output_name_(session_.outputs().at(0).name.c_str()) {
    using namespace ortbench::ort;
    const Port& port = session_.inputs().at(0);
    options_ = get<OrtRunOptions*>(api().CreateRunOptions);
    input_ = get<OrtValue*>(api().CreateTensorAsOrtValue, default_allocator(), port.shape.data(),
                            port.shape.size(), ortbench::ElementType::kFloat32);
    std::fill_n(static_cast<float*>(get<void*>(api().GetTensorMutableData, input_)),
                ortbench::element_count(port.shape), 0.5F);
    check(call());
  }

  // One call and no clock. Returns whether it passed.
  bool run() { return call() == nullptr; }

  bool run_many(long runs) {
    for (long i = 0; i < runs; ++i) {
      if (!run()) return false;
    }
    return true;
  }

 private:
  static ortbench::ort::SessionSettings one_thread() {
    ortbench::ort::SessionSettings settings;
    settings.threads = 1;
    return settings;
  }

  OrtStatus* call() {
    return run_(session_.handle(), options_, &input_name_, &input_, 1, &output_name_, 1, &output_);
  }

  std::string version_;
  ortbench::ort::Environment environment_;
  ortbench::ort::Session session_;
  decltype(ortbench::ort::Api::Run) run_;
  const char* input_name_;
  const char* output_name_;
  // These live as long as the process.
  OrtRunOptions* options_ = nullptr;
  OrtValue* input_ = nullptr;
  OrtValue* output_ = nullptr;
};

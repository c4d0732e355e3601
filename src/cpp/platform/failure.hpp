// An error with a code, so that the parent never has to tell errors apart by their text.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace ortbench {

enum class Cause : std::uint8_t {
  kSetup,        // the runtime library or the cores; the message ends with a next step
  kProvider,     // an execution provider did not start
  kOnnxRuntime,  // the message is ONNX Runtime's own
};

class Failure : public std::runtime_error {
 public:
  Failure(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}

  [[nodiscard]] Cause cause() const { return cause_; }
  [[nodiscard]] const char* code() const {
    switch (cause_) {
      case Cause::kSetup: return "setup";
      case Cause::kProvider: return "provider";
      default: return "onnxruntime";
    }
  }

 private:
  Cause cause_;
};

}  // namespace ortbench

// An error with a code, so that the parent never has to tell errors apart by their text.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace ortbench {

enum class Cause : std::uint8_t {
  kSetup,     // a bad runtime library or core list; the message ends with advice
  kProvider,  // an execution provider did not start
  kEngine,    // the message comes from the engine
};

class Failure : public std::runtime_error {
 public:
  Failure(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}

  [[nodiscard]] Cause cause() const { return cause_; }
  [[nodiscard]] const char* code() const {
    switch (cause_) {
      case Cause::kSetup: return "setup";
      case Cause::kProvider: return "provider";
      default: return "engine";
    }
  }

 private:
  Cause cause_;
};

}  // namespace ortbench

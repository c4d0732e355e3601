// ONNX Runtime's process-wide state: logging, plugin libraries and their devices.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "engines/onnxruntime/runtime.hpp"

namespace ortbench::ort {

// A hardware device, as one provider exposes it.
struct Device {
  const OrtEpDevice* handle = nullptr;
  std::string provider;
  std::string provider_vendor;
  std::string hardware;  // such as "NVIDIA GPU"
  Pairs metadata;
};

struct SessionSettings;

class Environment {
 public:
  // With `keeps_log`, the log is collected for kept_log() instead of going to the system's log,
  // which on Android is logcat.
  explicit Environment(bool keeps_log = false);
  // Creates an environment with a global thread pool, configured from these settings, that the
  // sessions share.
  explicit Environment(const SessionSettings& settings);

  [[nodiscard]] OrtEnv* handle() const { return environment_.get(); }
  [[nodiscard]] std::int64_t pool_threads() const { return pool_threads_; }
  void set_verbose(bool verbose) const;
  // Does nothing if that name is registered already.
  void register_plugin(const std::string& name, const std::string& library);
  // Returns an empty list if the runtime is too old to list its devices.
  [[nodiscard]] std::vector<Device> devices() const;

 private:
  Handle<OrtEnv> environment_;
  std::set<std::string> plugins_;
  std::int64_t pool_threads_ = 0;
};

std::string kept_log();

// The providers that the runtime was built with, whether or not their libraries can be loaded.
std::vector<std::string> built_in_providers();

}  // namespace ortbench::ort

// A loaded model.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "engines/onnxruntime/settings.hpp"

namespace ortbench::ort {

// An input or output, as the model declares it.
struct Port {
  std::string name;
  ValueKind kind = ValueKind::kUnknown;
  bool optional = false;
  // The type and shape of the tensor, or of a sequence's tensors. The shape is empty both for a
  // scalar and for an unknown rank.
  ElementType type = ElementType::kUndefined;
  std::vector<std::int64_t> shape;  // -1 where dynamic
  std::vector<std::string> axis_names;
};

template <class Named>
std::size_t place_of(const std::vector<Named>& items, const std::string& name) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (items[i].name == name) return i;
  }
  throw std::invalid_argument("the call has nothing named '" + name + "'");
}

std::vector<std::int64_t> shape_of(const TensorInfo* info);
std::pair<ElementType, std::vector<std::int64_t>> type_and_shape(const OrtValue* tensor);

class Session {
 public:
  // The environment must outlive the session.
  Session(const Environment& environment, const std::string& model_path, SessionSettings settings);

  [[nodiscard]] OrtSession* handle() const { return session_.get(); }
  [[nodiscard]] const std::vector<Port>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Port>& outputs() const { return outputs_; }
  [[nodiscard]] std::int64_t load_ns() const { return load_ns_; }
  // The load time plus the time to set the options and start the providers.
  [[nodiscard]] std::int64_t setup_ns() const { return setup_ns_; }
  // The number of threads that were started while the session was created.
  [[nodiscard]] std::int64_t pool_threads() const { return pool_threads_; }
  [[nodiscard]] const SessionSettings& settings() const { return settings_; }

  // The settings' `run_config` entries override those in `entries`.
  [[nodiscard]] Handle<OrtRunOptions> make_run_options(Pairs entries = {}) const;
  // Writes the profile, and returns its path.
  [[nodiscard]] std::string end_profile() const;

 private:
  SessionSettings settings_;
  // The options keep custom-op libraries loaded, so they are declared first and released after the
  // session.
  Handle<OrtSessionOptions> options_;
  Handle<OrtSession> session_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::int64_t load_ns_ = 0;
  std::int64_t setup_ns_ = 0;
  std::int64_t pool_threads_ = 0;
};

}  // namespace ortbench::ort

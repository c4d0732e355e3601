// Where a session keeps its tensors, and how to wait for the device's work.
#pragma once

#include <vector>

#include "ort/session.hpp"

namespace ortbench::ort {

bool is_on_device(const OrtMemoryInfo* memory);
// In the order in which they were first bound.
std::vector<Handle<OrtValue>> bound_outputs(const OrtIoBinding* binding);

class DeviceMemory {
 public:
  // Throws where the session has no memory but the host's. Both must outlive this.
  DeviceMemory(const Environment& environment, const Session& session, bool has_streams);

  [[nodiscard]] const OrtMemoryInfo* host() const { return host_.get(); }
  [[nodiscard]] const OrtMemoryInfo* of_output(std::size_t index) const { return outputs_[index]; }

  // Returns once all work that was submitted for the binding is done.
  [[nodiscard]] Status wait(OrtIoBinding* binding) const;

 private:
  void make_marker(const Session& session);

  OrtEnv* environment_;
  bool has_streams_;
  Handle<OrtMemoryInfo> host_;
  Handle<OrtMemoryInfo> cuda_;
  std::vector<const OrtMemoryInfo*> outputs_;
  // Synchronising a binding does not wait on every provider: on WebGPU it returns at once.
  // Reading one number back does, since the copy queues behind the model's work.
  Handle<OrtAllocator> allocator_;
  Handle<OrtValue> on_device_;
  Handle<OrtValue> on_host_;
};

}  // namespace ortbench::ort

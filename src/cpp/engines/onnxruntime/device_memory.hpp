// Where a session keeps its tensors, and how to wait for the device's work.
#pragma once

#include <map>
#include <vector>

#include "engines/onnxruntime/session.hpp"

namespace ortbench::ort {

bool is_on_device(const OrtMemoryInfo* memory);
// Returns the binding's outputs, in the order in which they were first bound.
std::vector<Handle<OrtValue>> bound_outputs(const OrtIoBinding* binding);

class DeviceMemory {
 public:
  // Throws if the session uses only host memory. The environment and the session must outlive this
  // object.
  DeviceMemory(const Environment& environment, const Session& session, bool has_streams);

  [[nodiscard]] bool is_cuda() const { return pinned_ != nullptr; }
  [[nodiscard]] const OrtMemoryInfo* host() const { return host_.get(); }
  [[nodiscard]] const OrtMemoryInfo* of_output(std::size_t index) const { return outputs_[index]; }
  [[nodiscard]] const OrtMemoryInfo* of_input(const std::string& name) const;
  // Memory from the returned allocator must be released before this object is destroyed.
  [[nodiscard]] OrtAllocator* allocator_for(const OrtMemoryInfo* location) const;
  [[nodiscard]] OrtAllocator* pinned_allocator() const;
  // Copies a tensor to or from the device, for a provider that does not run on our CUDA stream.
  [[nodiscard]] Status copy(const OrtValue* from, OrtValue* to) const;

  // Returns once all work that was submitted for the binding is done.
  [[nodiscard]] Status wait(OrtIoBinding* binding) const;

 private:
  void make_marker();

  OrtEnv* environment_;
  const Session* session_;
  bool has_streams_;
  Handle<OrtMemoryInfo> host_;
  Handle<OrtMemoryInfo> cuda_;
  Handle<OrtMemoryInfo> pinned_;
  std::vector<const OrtMemoryInfo*> inputs_;
  std::vector<const OrtMemoryInfo*> outputs_;
  mutable std::map<const OrtMemoryInfo*, Handle<OrtAllocator>> allocators_;
  // Two one-element tensors for waiting on the device. Synchronising a binding does not wait on
  // every provider: on WebGPU it returns at once. Copying one element back to the host does wait,
  // because the copy is queued behind the model's work.
  Handle<OrtValue> on_device_;
  Handle<OrtValue> on_host_;
};

}  // namespace ortbench::ort

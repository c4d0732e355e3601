#include "engines/onnxruntime/device_memory.hpp"

#include <algorithm>
#include <stdexcept>

namespace ortbench::ort {
namespace {

constexpr const char* kFeature = "resident tensors on this provider";

Handle<OrtValue> make_one_element_tensor(OrtAllocator* allocator) {
  const std::int64_t size = 1;
  return create<OrtValue>(api().CreateTensorAsOrtValue, allocator, &size, std::size_t{1},
                          ElementType::kFloat32);
}

// Returns true for the built-in providers that wait for their device when a binding is
// synchronised. Some of them do not support CopyTensors, so they could not wait by copying an
// element back.
bool synchronising_waits(const ProviderSettings& provider) {
  const std::string& name = provider.name;
  const bool is_known = name == "DmlExecutionProvider" || name == "ROCMExecutionProvider" ||
                        name == "MIGraphXExecutionProvider";
  return uses_cuda_memory(provider) || (provider.devices.empty() && is_known);
}

}  // namespace

bool is_on_device(const OrtMemoryInfo* memory) {
  MemoryPlace location = MemoryPlace::kHost;
  if (memory != nullptr) api().MemoryInfoGetDeviceType(memory, &location);
  return location != MemoryPlace::kHost;
}

std::vector<Handle<OrtValue>> bound_outputs(const OrtIoBinding* binding) {
  OrtValue** values = nullptr;
  const auto count =
      get<std::size_t>(api().GetBoundOutputValues, binding, default_allocator(), &values);
  std::vector<Handle<OrtValue>> outputs(values, values + count);
  check(api().AllocatorFree(default_allocator(), static_cast<void*>(values)));
  return outputs;
}

DeviceMemory::DeviceMemory(const Environment& environment, const Session& session, bool has_streams)
    : environment_(environment.handle()),
      session_(&session),
      has_streams_(has_streams),
      host_(memory_named("Cpu", 0)),
      inputs_(session.inputs().size()),
      outputs_(session.outputs().size()) {
  const std::vector<ProviderSettings>& providers = session.settings().providers;
  const bool is_cuda = !providers.empty() && uses_cuda_memory(providers.front());
  if (has_streams && !is_cuda)
    throw std::runtime_error("this provider cannot wait for one of several streams");
  if (is_cuda) {
    // Before ONNX Runtime 1.23, pinned memory has device id 0 for every device.
    const std::int64_t pinned_device_id = has_newer_api() ? providers.front().device_id : 0;
    pinned_ = memory_named("CudaPinned", pinned_device_id, MemoryUse::kHostOutput);
  }
  if (is_cuda && !has_newer_api()) {
    cuda_ = memory_named("Cuda", providers.front().device_id);
    std::fill(inputs_.begin(), inputs_.end(), cuda_.get());
    std::fill(outputs_.begin(), outputs_.end(), cuda_.get());
  } else {
    const NewerApi& newer = newer_api(kFeature);
    if (!inputs_.empty()) {
      check(newer.SessionGetMemoryInfoForInputs(session.handle(), inputs_.data(), inputs_.size()));
    }
    check(newer.SessionGetMemoryInfoForOutputs(session.handle(), outputs_.data(), outputs_.size()));
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Port& port = session.outputs()[i];
    const bool is_numeric_tensor =
        port.kind == ValueKind::kTensor && port.type != ElementType::kString;
    if (!is_numeric_tensor || outputs_[i] == nullptr) outputs_[i] = host();
  }
  if (providers.empty() || !synchronising_waits(providers.front())) make_marker();
}

void DeviceMemory::make_marker() {
  std::vector<const OrtMemoryInfo*> locations = outputs_;
  locations.insert(locations.end(), inputs_.begin(), inputs_.end());
  const auto device = std::find_if(locations.begin(), locations.end(), is_on_device);
  if (device == locations.end()) {
    throw std::runtime_error("no input or output of this model lies in device memory here");
  }
  on_device_ = make_one_element_tensor(allocator_for(*device));
  on_host_ = make_one_element_tensor(default_allocator());
}

const OrtMemoryInfo* DeviceMemory::of_input(const std::string& name) const {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (session_->inputs()[i].name == name && inputs_[i] != nullptr) return inputs_[i];
  }
  return host();  // the input overrides a weight
}

OrtAllocator* DeviceMemory::allocator_for(const OrtMemoryInfo* location) const {
  Handle<OrtAllocator>& allocator = allocators_[location];
  if (!allocator)
    allocator = create<OrtAllocator>(api().CreateAllocator, session_->handle(), location);
  return allocator.get();
}

OrtAllocator* DeviceMemory::pinned_allocator() const {
  if (!pinned_) throw std::runtime_error("this provider has no pinned memory");
  return allocator_for(pinned_.get());
}

Status DeviceMemory::copy(const OrtValue* from, OrtValue* to) const {
  return newer_api(kFeature).CopyTensors(environment_, &from, &to, nullptr, 1);
}

Status DeviceMemory::wait(OrtIoBinding* binding) const {
  // With several streams, CUDA's Run has already waited for its own stream. Synchronising would
  // wait for the other streams too.
  if (has_streams_) return nullptr;
  Status status = api().SynchronizeBoundOutputs(binding);
  if (status != nullptr || !on_device_) return status;
  return copy(on_device_.get(), on_host_.get());
}

}  // namespace ortbench::ort

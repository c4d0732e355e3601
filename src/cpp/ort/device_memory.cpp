#include "ort/device_memory.hpp"

#include <algorithm>
#include <stdexcept>

namespace ortbench::ort {
namespace {

constexpr const char* kFeature = "resident tensors on this provider";

Handle<OrtValue> one_number(OrtAllocator* allocator) {
  const std::int64_t size = 1;
  return create<OrtValue>(api().CreateTensorAsOrtValue, allocator, &size, std::size_t{1},
                          ElementType::kFloat32);
}

}  // namespace

bool is_on_device(const OrtMemoryInfo* memory) {
  MemoryPlace place = MemoryPlace::kHost;
  if (memory != nullptr) api().MemoryInfoGetDeviceType(memory, &place);
  return place != MemoryPlace::kHost;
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
      has_streams_(has_streams),
      host_(memory_named("Cpu", 0)),
      outputs_(session.outputs().size()) {
  const std::vector<ProviderSettings>& providers = session.settings().providers;
  const bool is_cuda = !providers.empty() && uses_cuda_memory(providers.front());
  if (has_streams && !is_cuda)
    throw std::runtime_error("this provider cannot wait for one of several streams");
  if (is_cuda && !has_newer_api()) {
    cuda_ = memory_named("Cuda", providers.front().device_id);
    std::fill(outputs_.begin(), outputs_.end(), cuda_.get());
  } else {
    check(newer_api(kFeature).SessionGetMemoryInfoForOutputs(session.handle(), outputs_.data(),
                                                             outputs_.size()));
  }
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Port& port = session.outputs()[i];
    const bool is_plain = port.kind == ValueKind::kTensor && port.type != ElementType::kString;
    if (!is_plain || outputs_[i] == nullptr) outputs_[i] = host();
  }
  if (!is_cuda) make_marker(session);
}

void DeviceMemory::make_marker(const Session& session) {
  std::vector<const OrtMemoryInfo*> places(session.inputs().size());
  if (!places.empty()) {
    check(newer_api(kFeature).SessionGetMemoryInfoForInputs(session.handle(), places.data(),
                                                            places.size()));
  }
  places.insert(places.begin(), outputs_.begin(), outputs_.end());
  const auto device = std::find_if(places.begin(), places.end(), is_on_device);
  if (device == places.end()) {
    throw std::runtime_error("no input or output of this model lies in device memory here");
  }
  allocator_ = create<OrtAllocator>(api().CreateAllocator, session.handle(), *device);
  on_device_ = one_number(allocator_.get());
  on_host_ = one_number(default_allocator());
}

Status DeviceMemory::wait(OrtIoBinding* binding) const {
  // CUDA's Run has waited for its own stream, and synchronising would wait for the others too.
  if (has_streams_) return nullptr;
  Status status = api().SynchronizeBoundOutputs(binding);
  if (status != nullptr || !on_device_) return status;
  const OrtValue* from = on_device_.get();
  OrtValue* to = on_host_.get();
  return newer_api(kFeature).CopyTensors(environment_, &from, &to, nullptr, 1);
}

}  // namespace ortbench::ort

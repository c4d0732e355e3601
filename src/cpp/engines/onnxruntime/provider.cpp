#include "engines/onnxruntime/provider.hpp"

#include <stdexcept>

#include "platform/failure.hpp"

namespace ortbench::ort {
namespace {

// Key-value pairs, as the two parallel arrays that the C API takes.
struct KeyValueArrays {
  explicit KeyValueArrays(const Pairs& pairs) {
    for (const auto& [key, value] : pairs) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
  }
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

void append_plugin(const Environment& environment, OrtSessionOptions* options,
                   const ProviderSettings& provider) {
  const std::vector<Device> devices = environment.devices();
  std::vector<const OrtEpDevice*> chosen;
  for (const std::int64_t device_number : provider.devices) {
    const auto index = static_cast<std::size_t>(device_number);
    if (index >= devices.size() || devices[index].provider != provider.name) {
      throw std::runtime_error("its device " + std::to_string(device_number) + " is gone");
    }
    chosen.push_back(devices[index].handle);
  }
  const KeyValueArrays arrays(provider.options);
  check(newer_api("plugin providers")
            .SessionOptionsAppendExecutionProvider_V2(options, environment.handle(), chosen.data(),
                                                      chosen.size(), arrays.keys.data(),
                                                      arrays.values.data(), arrays.keys.size()));
}

// Appends a provider that has its own type of options object.
template <class ProviderOptions, class Update, class Append, class Free>
void append_with_object(OrtSessionOptions* options, const Pairs& pairs,
                        Status(ORTBENCH_CALL* make)(ProviderOptions**), Update update,
                        Append append, Free release) {
  const std::unique_ptr<ProviderOptions, Free> provider_options(get<ProviderOptions*>(make),
                                                                release);
  const KeyValueArrays arrays(pairs);
  check(
      update(provider_options.get(), arrays.keys.data(), arrays.values.data(), arrays.keys.size()));
  check(append(options, provider_options.get()));
}

// Wraps `append` so that it sets the compute stream just before appending. The stream must be set
// last, because updating the other options resets it.
template <class SetValue, class Append>
auto with_stream(void* stream, SetValue set_value, Append append) {
  return [=](OrtSessionOptions* options, auto* provider_options) {
    if (stream != nullptr) check(set_value(provider_options, "user_compute_stream", stream));
    return append(options, provider_options);
  };
}

// Appends a provider through an exported function that is not in the API table.
template <class... Flags>
void append_exported(OrtSessionOptions* options, const std::string& suffix, Flags... flags) {
  void* symbol = exported_function(("OrtSessionOptionsAppendExecutionProvider_" + suffix).c_str());
  if (symbol == nullptr) throw std::runtime_error("this build of ONNX Runtime lacks it");
  using Append = Status(ORTBENCH_CALL*)(OrtSessionOptions*, Flags...);
  check(reinterpret_cast<Append>(symbol)(options, flags...));
}

// The CUDA options have no setter for their arena field. Instead, the arena is registered with the
// environment, and the session uses the environment's allocators.
void share_cuda_arena(const Environment& environment, OrtSessionOptions* options,
                      const ProviderSettings& provider) {
  std::vector<const char*> keys;
  std::vector<std::size_t> values;
  for (const auto& [key, value] : provider.cuda_arena) {
    keys.push_back(key.c_str());
    values.push_back(static_cast<std::size_t>(value));
  }
  const auto arena =
      create<OrtArenaCfg>(api().CreateArenaCfgV2, keys.data(), values.data(), keys.size());
  const KeyValueArrays arrays(provider.options);
  check(api().CreateAndRegisterAllocatorV2(
      environment.handle(), provider.name.c_str(), memory_named("Cuda", provider.device_id).get(),
      arena.get(), arrays.keys.data(), arrays.values.data(), arrays.keys.size()));
  check(api().AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
}

// Releases before 1.22 accept only these short names, and spell some of them differently.
void append_by_name(OrtSessionOptions* options, const std::string& name, const Pairs& pairs) {
  std::string short_name = name;
  if (name == "WebGpu") short_name = "WebGPU";
  if (name == "NvTensorRTRTX") short_name = "NvTensorRtRtx";
  if (name == "Xnnpack") short_name = "XNNPACK";
  if (name == "Azure") short_name = "AZURE";
  if (name == "Dml") short_name = "DML";
  const KeyValueArrays arrays(pairs);
  check(api().SessionOptionsAppendExecutionProvider(options, short_name.c_str(), arrays.keys.data(),
                                                    arrays.values.data(), arrays.keys.size()));
}

void append_built_in(OrtSessionOptions* options, const ProviderSettings& provider) {
  const Api& c = api();
  const std::string name = provider.name.substr(0, provider.name.rfind("ExecutionProvider"));
  const Pairs& pairs = provider.options;
  if (name == "CUDA") {
    append_with_object(options, pairs, c.CreateCUDAProviderOptions, c.UpdateCUDAProviderOptions,
                       with_stream(provider.stream, c.UpdateCUDAProviderOptionsWithValue,
                                   c.SessionOptionsAppendExecutionProvider_CUDA_V2),
                       c.ReleaseCUDAProviderOptions);
  } else if (name == "Tensorrt") {
    append_with_object(options, pairs, c.CreateTensorRTProviderOptions,
                       c.UpdateTensorRTProviderOptions,
                       with_stream(provider.stream, c.UpdateTensorRTProviderOptionsWithValue,
                                   c.SessionOptionsAppendExecutionProvider_TensorRT_V2),
                       c.ReleaseTensorRTProviderOptions);
  } else if (name == "Dnnl") {
    append_with_object(options, pairs, c.CreateDnnlProviderOptions, c.UpdateDnnlProviderOptions,
                       c.SessionOptionsAppendExecutionProvider_Dnnl, c.ReleaseDnnlProviderOptions);
  } else if (name == "ROCM") {
    append_with_object(options, pairs, c.CreateROCMProviderOptions, c.UpdateROCMProviderOptions,
                       c.SessionOptionsAppendExecutionProvider_ROCM, c.ReleaseROCMProviderOptions);
  } else if (name == "CANN") {
    append_with_object(options, pairs, c.CreateCANNProviderOptions, c.UpdateCANNProviderOptions,
                       c.SessionOptionsAppendExecutionProvider_CANN, c.ReleaseCANNProviderOptions);
  } else if (name == "Nnapi") {
    append_exported(options, name, static_cast<std::uint32_t>(provider.flags));
  } else if (name == "ACL") {
    append_exported(options, name, provider.flags != 0);
  } else if (name == "VSINPU") {
    append_exported(options, name);
  } else {
    append_by_name(options, name, pairs);
  }
}

}  // namespace

bool uses_cuda_memory(const ProviderSettings& provider) {
  return provider.devices.empty() &&
         (provider.name == "CUDAExecutionProvider" || provider.name == "TensorrtExecutionProvider");
}

Handle<OrtMemoryInfo> memory_named(const char* name, std::int64_t device_id, MemoryUse use) {
  return create<OrtMemoryInfo>(api().CreateMemoryInfo, name, AllocatorKind::kDevice,
                               static_cast<int>(device_id), use);
}

void append_provider(const Environment& environment, OrtSessionOptions* options,
                     const ProviderSettings& provider) {
  try {
    if (provider.devices.empty()) {
      append_built_in(options, provider);
    } else {
      append_plugin(environment, options, provider);
    }
    if (!provider.cuda_arena.empty()) share_cuda_arena(environment, options, provider);
  } catch (const std::runtime_error& error) {
    const auto* failure = dynamic_cast<const Failure*>(&error);
    const bool has_next_step = failure != nullptr && failure->cause() == Cause::kSetup;
    throw Failure(has_next_step ? Cause::kSetup : Cause::kProvider,
                  "cannot start " + provider.name + ": " + error.what());
  }
}

}  // namespace ortbench::ort

// Wraps the real ONNX Runtime, adding scripted faults and a fake CUDA provider that runs on the
// CPU.
#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <map>
#include <set>

#include "script.hpp"

namespace {

const OrtApi* real = nullptr;
OrtApi patched;
OrtLoggingFunction logger = nullptr;
bool is_cuda = false;
std::map<std::string, std::string> options;
std::set<const OrtMemoryInfo*> host_memory;
int bound_runs = 0;
int copies = 0;

const OrtApiBase* real_base() {
  void* library = dlopen(scripted("RUNTIME").c_str(), RTLD_NOW);
  return reinterpret_cast<const OrtApiBase* (*)()>(dlsym(library, "OrtGetApiBase"))();
}

void round_as_tf32(OrtValue* output) {
  if (!is_cuda || scripted("TF32").empty() || options["use_tf32"] == "0") return;
  float* values = nullptr;
  (void)!real->GetTensorMutableData(output, reinterpret_cast<void**>(&values));
  values[0] *= 1.003F;
}

void add_cuda() {
  patched.GetAvailableProviders = [](char*** names, int* count) noexcept -> OrtStatus* {
    static const char* listed[] = {"CUDAExecutionProvider", "CPUExecutionProvider"};
    *names = const_cast<char**>(listed);
    *count = 2;
    return nullptr;
  };
  patched.ReleaseAvailableProviders = [](char**, int) noexcept -> OrtStatus* { return nullptr; };
  patched.CreateCUDAProviderOptions = [](OrtCUDAProviderOptionsV2**) noexcept -> OrtStatus* {
    return nullptr;
  };
  patched.UpdateCUDAProviderOptions = [](OrtCUDAProviderOptionsV2*, const char* const* keys,
                                         const char* const* values,
                                         size_t count) noexcept -> OrtStatus* {
    options.clear();  // as the real one does
    for (size_t i = 0; i < count; ++i) options[keys[i]] = values[i];
    return nullptr;
  };
  patched.UpdateCUDAProviderOptionsWithValue = [](OrtCUDAProviderOptionsV2*, const char* key,
                                                  void*) noexcept -> OrtStatus* {
    options[key] = "set";
    return nullptr;
  };
  patched.SessionOptionsAppendExecutionProvider_CUDA_V2 =
      [](OrtSessionOptions*, const OrtCUDAProviderOptionsV2*) noexcept -> OrtStatus* {
    const char* blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
    std::string line = std::string("session") + (blocking != nullptr ? " blocking" : "");
    for (const auto& [key, value] : options) line += " " + key + "=" + value;
    note(line);
    is_cuda = true;
    return nullptr;
  };
  patched.CreateEnvWithCustomLogger = [](OrtLoggingFunction callback, void* context,
                                         OrtLoggingLevel level, const char* id,
                                         OrtEnv** out) noexcept {
    logger = callback;
    const auto renaming = [](void* to, OrtLoggingLevel severity, const char* category,
                             const char* name, const char* location, const char* message) {
      std::string text = message;
      const auto place = text.find("[CPUExec");
      if (is_cuda && place != std::string::npos) text.replace(place, 4, "[CUDA");
      logger(to, severity, category, name, location, text.c_str());
    };
    return real->CreateEnvWithCustomLogger(renaming, context, level, id, out);
  };
}

void add_cuda_memory() {
  patched.CreateMemoryInfo = [](const char* name, OrtAllocatorType kind, int number, OrtMemType,
                                OrtMemoryInfo** out) noexcept {
    OrtStatus* status = real->CreateMemoryInfo("Cpu", kind, 0, OrtMemTypeDefault, out);
    if (std::string(name) == "CudaPinned") note("pinned memory " + std::to_string(number));
    if (std::string(name) != "Cuda") host_memory.insert(*out);
    return status;
  };
  patched.CreateAllocator = [](const OrtSession* session, const OrtMemoryInfo* place,
                               OrtAllocator** out) noexcept {
    if (host_memory.count(place) != 0) note("pinned");
    return real->CreateAllocator(session, place, out);
  };
  patched.MemoryInfoGetDeviceType = [](const OrtMemoryInfo* place, OrtMemoryInfoDeviceType* out) {
    real->MemoryInfoGetDeviceType(place, out);
    if (is_cuda && host_memory.count(place) == 0) *out = OrtMemoryInfoDeviceType_GPU;
  };
}

void wrap_runs() {
  patched.SynchronizeBoundInputs = [](OrtIoBinding* binding) noexcept {
    if (!scripted("COUNTS_COPIES").empty()) note("device wait");
    return real->SynchronizeBoundInputs(binding);
  };
  patched.SynchronizeBoundOutputs = [](OrtIoBinding* binding) noexcept {
    if (!scripted("COUNTS_COPIES").empty()) note("device wait");
    return real->SynchronizeBoundOutputs(binding);
  };
  patched.Run = [](OrtSession* session, const OrtRunOptions* run_options, const char* const* names,
                   const OrtValue* const* inputs, size_t count, const char* const* wanted,
                   size_t outputs, OrtValue** out) noexcept {
    OrtStatus* status = real->Run(session, run_options, names, inputs, count, wanted, outputs, out);
    if (status == nullptr) round_as_tf32(out[0]);
    return status;
  };
  patched.RunWithBinding = [](OrtSession* session, const OrtRunOptions* run_options,
                              const OrtIoBinding* binding) noexcept -> OrtStatus* {
    if (options.count("user_compute_stream") != 0) {
      void* driver = dlopen("libcuda.so.1", RTLD_NOW);
      reinterpret_cast<void (*)()>(dlsym(driver, "stand_in_compute"))();
    }
    const bool is_replay = options["enable_cuda_graph"] == "1" && bound_runs++ > 0;
    if (is_replay && !scripted("STALE").empty()) return nullptr;
    if (OrtStatus* status = real->RunWithBinding(session, run_options, binding)) return status;
    OrtAllocator* allocator = nullptr;
    OrtValue** outputs = nullptr;
    size_t count = 0;
    (void)!real->GetAllocatorWithDefaultOptions(&allocator);
    (void)!real->GetBoundOutputValues(binding, allocator, &outputs, &count);
    round_as_tf32(outputs[0]);
    for (size_t i = 0; i < count; ++i) real->ReleaseValue(outputs[i]);
    return real->AllocatorFree(allocator, outputs);
  };
  // With STALE set, every upload after the first is dropped. On a real device, the replays of a
  // captured graph then keep seeing the first inputs.
  patched.CopyTensors = [](const OrtEnv* environment, const OrtValue* const* from,
                           OrtValue* const* to, OrtSyncStream* stream,
                           size_t count) noexcept -> OrtStatus* {
    const OrtMemoryInfo* place = nullptr;
    OrtMemoryInfoDeviceType kind{};
    (void)!real->GetTensorMemoryInfo(to[0], &place);
    real->MemoryInfoGetDeviceType(place, &kind);
    const bool is_upload = kind != OrtMemoryInfoDeviceType_CPU;
    if (is_upload && copies++ > 0 && !scripted("STALE").empty()) return nullptr;
    return real->CopyTensors(environment, from, to, stream, count);
  };
}

const OrtApi* table_for(uint32_t version) noexcept {
  if (version > std::stoul(scripted("API", "23"))) return nullptr;
  if (real == nullptr) {
    real = real_base()->GetApi(ORT_API_VERSION);
    patched = *real;
    add_cuda();
    add_cuda_memory();
    wrap_runs();
  }
  return &patched;
}

}  // namespace

extern "C" const OrtApiBase* OrtGetApiBase() noexcept {
  static const OrtApiBase base{table_for, real_base()->GetVersionString};
  return &base;
}

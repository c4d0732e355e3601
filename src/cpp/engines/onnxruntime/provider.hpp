// Adds an execution provider to a session's options. The C API has four ways to do this, depending
// on the provider.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "engines/onnxruntime/environment.hpp"

namespace ortbench::ort {

using Sizes = std::vector<std::pair<std::string, std::int64_t>>;

struct ProviderSettings {
  std::string name;  // such as CUDAExecutionProvider
  Pairs options;
  std::vector<std::int64_t> devices;  // for a plugin: indices into Environment::devices()
  std::int64_t flags = 0;             // for the providers that take no named options
  std::int64_t device_id = 0;         // for CUDA and TensorRT
  Sizes cuda_arena;                   // settings of an arena that replaces CUDA's default one
  void* stream = nullptr;             // our stream, for CUDA and TensorRT to run on
};

// Returns true for the built-in providers whose tensors are in CUDA memory.
bool uses_cuda_memory(const ProviderSettings& provider);
Handle<OrtMemoryInfo> memory_named(const char* name, std::int64_t device_id,
                                   MemoryUse use = MemoryUse::kDefault);

void append_provider(const Environment& environment, OrtSessionOptions* options,
                     const ProviderSettings& provider);

}  // namespace ortbench::ort

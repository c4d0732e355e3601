// Loads ONNX Runtime, and provides owning handles for the objects that it creates.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engines/onnxruntime/api.hpp"

namespace ortbench::ort {

// Loads the library and returns its version. A process can hold only one runtime, so this throws if
// a different library is already loaded.
std::string load_runtime(const std::string& library_path);

// Valid once load_runtime has succeeded.
const Api& api();
OrtAllocator* default_allocator();
// Returns null if the library does not export the function.
void* exported_function(const char* name);

bool has_newer_api();
// Throws an error that names `feature` if the runtime is too old.
const NewerApi& newer_api(const char* feature);
CompileApi compile_api();

using Pairs = std::vector<std::pair<std::string, std::string>>;

// Copies and frees a string that came from the default allocator.
std::string take_text(char* text);

// If `status` is an error, releases it and throws its message.
void check(Status status);

struct Release {
  void operator()(OrtAllocator* object) const { api().ReleaseAllocator(object); }
  void operator()(OrtArenaCfg* object) const { api().ReleaseArenaCfg(object); }
  void operator()(OrtEnv* object) const { api().ReleaseEnv(object); }
  void operator()(OrtIoBinding* object) const { api().ReleaseIoBinding(object); }
  void operator()(OrtMemoryInfo* object) const { api().ReleaseMemoryInfo(object); }
  void operator()(OrtRunOptions* object) const { api().ReleaseRunOptions(object); }
  void operator()(OrtSession* object) const { api().ReleaseSession(object); }
  void operator()(OrtSessionOptions* object) const { api().ReleaseSessionOptions(object); }
  void operator()(OrtStatus* object) const { api().ReleaseStatus(object); }
  void operator()(OrtThreadingOptions* object) const { api().ReleaseThreadingOptions(object); }
  void operator()(OrtTypeInfo* object) const { api().ReleaseTypeInfo(object); }
  void operator()(OrtValue* object) const { api().ReleaseValue(object); }
  void operator()(TensorInfo* object) const { api().ReleaseTensorTypeAndShapeInfo(object); }
};

template <class Object>
using Handle = std::unique_ptr<Object, Release>;

// Calls a function whose last parameter receives its result.
template <class Result, class Function, class... Arguments>
Result get(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

// Like get(), but returns an owning handle for a result that must be released.
template <class Object, class Function, class... Arguments>
Handle<Object> create(Function function, Arguments... arguments) {
  return Handle<Object>(get<Object*>(function, arguments...));
}

}  // namespace ortbench::ort

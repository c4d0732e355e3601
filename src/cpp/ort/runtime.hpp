// Loads ONNX Runtime, and owns the objects that it hands out.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ort/api.hpp"

namespace ortbench::ort {

// A process holds one runtime: loading a second library is refused. Returns its version.
std::string load_runtime(const std::string& library_path);

// Valid once load_runtime has succeeded.
const Api& api();
OrtAllocator* default_allocator();
// Null where the library does not export it.
void* exported_function(const char* name);

bool has_newer_api();
// Throws, naming the feature, where the runtime is too old.
const NewerApi& newer_api(const char* feature);
CompileApi compile_api();

using Pairs = std::vector<std::pair<std::string, std::string>>;

// Copies and frees a string that came from the default allocator.
std::string take_text(char* text);

// Releases a failure and throws its message.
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

// The same, for a result that the caller must release.
template <class Object, class Function, class... Arguments>
Handle<Object> create(Function function, Arguments... arguments) {
  return Handle<Object>(get<Object*>(function, arguments...));
}

}  // namespace ortbench::ort

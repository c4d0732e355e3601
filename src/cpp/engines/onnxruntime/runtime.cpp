#include "engines/onnxruntime/runtime.hpp"

#include <cstring>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "platform/failure.hpp"

namespace ortbench::ort {
namespace {

constexpr std::uint32_t kOldestMinorVersion = 20;

struct Loaded {
  std::string path;
  std::string version;
  void* library = nullptr;
  Api api{};
  std::optional<NewerApi> newer;
};

Loaded& loaded() {
  static Loaded instance;
  return instance;
}

bool is_at_least(const std::string& version, std::uint32_t wanted_minor) {
  std::uint32_t major = 0;
  std::uint32_t minor = 0;
  char dot = 0;
  std::istringstream(version) >> major >> dot >> minor;
  return major > 1 || (major == 1 && minor >= wanted_minor);
}

void* open_library(const std::string& path) {
  try {
    return platform::load_library(path);
  } catch (const std::runtime_error& error) {
    throw Failure(Cause::kSetup, std::string("cannot load the runtime library (") + error.what() +
                                     "); give --runtime a library built for this machine");
  }
}

const EntryPoints& find_entry_points(void* library, const std::string& path) {
  void* symbol = platform::find_symbol(library, "OrtGetApiBase");
  if (symbol == nullptr) {
    throw Failure(Cause::kSetup, path + " is not ONNX Runtime (it has no OrtGetApiBase); " +
                                     "give --runtime the libonnxruntime library or a version");
  }
  return *reinterpret_cast<const EntryPoints*(ORTBENCH_CALL*)()>(symbol)();
}

#define ORTBENCH_READ(position, name, ...)         \
  std::memcpy(static_cast<void*>(&functions.name), \
              static_cast<const char*>(table) + ((position) * sizeof(void*)), sizeof(void*));

Api read_table(const void* table) {
  Api functions{};
  ORTBENCH_SLOTS(ORTBENCH_READ)
  return functions;
}

std::optional<NewerApi> read_newer_table(const void* table) {
  if (table == nullptr) return std::nullopt;
  NewerApi functions{};
  ORTBENCH_NEWER_SLOTS(ORTBENCH_READ)
  return functions;
}

CompileApi read_compile_table(const void* table) {
  CompileApi functions{};
  ORTBENCH_COMPILE_SLOTS(ORTBENCH_READ)
  return functions;
}

#undef ORTBENCH_READ

}  // namespace

std::string load_runtime(const std::string& library_path) {
  if (!loaded().path.empty()) {
    if (loaded().path == library_path) return loaded().version;
    throw std::runtime_error("this worker already holds the runtime " + loaded().path);
  }
  // Official builds otherwise start a telemetry uploader, which is a privacy concern and adds noise
  // to the timings.
  platform::set_environment("ORT_DISABLE_TELEMETRY", "1");
  void* library = open_library(library_path);
  const EntryPoints& entry = find_entry_points(library, library_path);
  std::string version = entry.version();
  const void* table =
      is_at_least(version, kOldestMinorVersion) ? entry.table_for(kApiVersion) : nullptr;
  if (table == nullptr) {
    throw Failure(Cause::kSetup, "ONNX Runtime " + version + " at " + library_path +
                                     " is too old; use 1." + std::to_string(kOldestMinorVersion) +
                                     " or newer");
  }
  // An older runtime would print an error if it were asked for the newer table.
  const void* newer =
      is_at_least(version, kNewerApiVersion) ? entry.table_for(kNewerApiVersion) : nullptr;
  loaded() = {library_path, version, library, read_table(table), read_newer_table(newer)};
  return version;
}

const Api& api() { return loaded().api; }

OrtAllocator* default_allocator() {
  return get<OrtAllocator*>(api().GetAllocatorWithDefaultOptions);
}

void* exported_function(const char* name) { return platform::find_symbol(loaded().library, name); }

bool has_newer_api() { return loaded().newer.has_value(); }

const NewerApi& newer_api(const char* feature) {
  const Loaded& runtime = loaded();
  if (runtime.newer) return *runtime.newer;
  throw Failure(Cause::kSetup, "ONNX Runtime " + runtime.version + " is too old for " + feature +
                                   "; use 1." + std::to_string(kNewerApiVersion) +
                                   " or newer, with --runtime");
}

CompileApi compile_api() {
  const void* table = newer_api("compiling a model").GetCompileApi();
  if (table == nullptr) throw std::runtime_error("this build cannot compile a model");
  return read_compile_table(table);
}

std::string take_text(char* text) {
  std::string copy = text;
  check(api().AllocatorFree(default_allocator(), text));
  return copy;
}

void check(Status status) {
  if (status == nullptr) return;
  const Handle<OrtStatus> owned(status);
  throw Failure(Cause::kEngine, api().GetErrorMessage(status));
}

}  // namespace ortbench::ort

#include "ort/runtime.hpp"

#include <cstring>
#include <sstream>
#include <stdexcept>

namespace ortbench::ort {
namespace {

constexpr int kOldestMinorVersion = 20;

struct Loaded {
  std::string path;
  std::string version;
  Api api{};
};

Loaded& loaded() {
  static Loaded instance;
  return instance;
}

bool is_new_enough(const std::string& version) {
  int major = 0;
  int minor = 0;
  char dot = 0;
  std::istringstream(version) >> major >> dot >> minor;
  return major > 1 || (major == 1 && minor >= kOldestMinorVersion);
}

const EntryPoints& find_entry_points(const std::string& path) {
  void* library = nullptr;
  try {
    library = platform::load_library(path);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string("cannot load the runtime library (") + error.what() +
                             "); give --runtime a library built for this machine");
  }
  void* symbol = platform::find_symbol(library, "OrtGetApiBase");
  if (symbol == nullptr) {
    throw std::runtime_error(path + " is not ONNX Runtime (it has no OrtGetApiBase); " +
                             "give --runtime the libonnxruntime library or a version");
  }
  return *reinterpret_cast<const EntryPoints*(ORTBENCH_CALL*)()>(symbol)();
}

Api read_table(const void* table) {
  Api functions{};
  const auto* bytes = static_cast<const char*>(table);
#define ORTBENCH_READ(position, name, ...)                                               \
  std::memcpy(static_cast<void*>(&functions.name), bytes + ((position) * sizeof(void*)), \
              sizeof(void*));
  ORTBENCH_SLOTS(ORTBENCH_READ)
#undef ORTBENCH_READ
  return functions;
}

}  // namespace

std::string load_runtime(const std::string& library_path) {
  if (!loaded().path.empty()) {
    if (loaded().path == library_path) return loaded().version;
    throw std::runtime_error("this worker already holds the runtime " + loaded().path);
  }
  // Official builds otherwise start an uploader: a privacy matter, and noise.
  platform::set_environment("ORT_DISABLE_TELEMETRY", "1");
  const EntryPoints& entry = find_entry_points(library_path);
  std::string version = entry.version();
  const void* table = is_new_enough(version) ? entry.table_for(kApiVersion) : nullptr;
  if (table == nullptr) {
    throw std::runtime_error("ONNX Runtime " + version + " at " + library_path +
                             " is too old; use 1." + std::to_string(kOldestMinorVersion) +
                             " or newer");
  }
  loaded() = {library_path, version, read_table(table)};
  return version;
}

const Api& api() { return loaded().api; }

OrtAllocator* default_allocator() {
  return get<OrtAllocator*>(api().GetAllocatorWithDefaultOptions);
}

void check(Status status) {
  if (status == nullptr) return;
  const Handle<OrtStatus> owned(status);
  throw std::runtime_error(api().GetErrorMessage(status));
}

}  // namespace ortbench::ort

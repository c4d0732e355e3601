#include "engines/onnxruntime/environment.hpp"

#include <mutex>

#include "engines/onnxruntime/settings.hpp"

namespace ortbench::ort {
namespace {

struct Log {
  std::mutex mutex;
  std::string text;
};

// The log is never destroyed, because the runtime may write to it while the process exits.
Log& process_log() {
  static Log& log = *new Log();
  return log;
}

void ORTBENCH_CALL append_to_log(void* /*context*/, LogLevel /*level*/, const char* /*category*/,
                                 const char* /*id*/, const char* location, const char* message) {
  const std::scoped_lock lock(process_log().mutex);
  process_log().text.append("[").append(location).append("] ").append(message).append("\n");
}

Handle<OrtEnv> make_environment(bool keeps_log) {
  if (!keeps_log) return create<OrtEnv>(api().CreateEnv, LogLevel::kError, "ortbench");
  return create<OrtEnv>(api().CreateEnvWithCustomLogger, &append_to_log, nullptr, LogLevel::kError,
                        "ortbench");
}

const char* name_of(HardwareKind kind) {
  switch (kind) {
    case HardwareKind::kCpu: return "CPU";
    case HardwareKind::kGpu: return "GPU";
    case HardwareKind::kNpu: return "NPU";
    default: return "device";
  }
}

Device describe(const NewerApi& newer, const OrtEpDevice* handle) {
  const OrtHardwareDevice* hardware = newer.EpDevice_Device(handle);
  Device device{handle, newer.EpDevice_EpName(handle), newer.EpDevice_EpVendor(handle), {}, {}};
  device.hardware = std::string(newer.HardwareDevice_Vendor(hardware)) + " " +
                    name_of(newer.HardwareDevice_Type(hardware));
  Names keys = nullptr;
  Names values = nullptr;
  std::size_t count = 0;
  newer.GetKeyValuePairs(newer.EpDevice_EpMetadata(handle), &keys, &values, &count);
  for (std::size_t i = 0; i < count; ++i) device.metadata.emplace_back(keys[i], values[i]);
  return device;
}

}  // namespace

// Warnings are off because some are logged on every run, which would add to each sample's time.
Environment::Environment(bool keeps_log) : environment_(make_environment(keeps_log)) {
  check(api().DisableTelemetryEvents(handle()));
}

Environment::Environment(const SessionSettings& settings) {
  const auto options = create<OrtThreadingOptions>(api().CreateThreadingOptions);
  const bool is_parallel = settings.execution_mode == ExecutionMode::kParallel;
  check(api().SetGlobalIntraOpNumThreads(options.get(), settings.threads));
  check(api().SetGlobalInterOpNumThreads(options.get(), is_parallel ? settings.inter_threads : 1));
  for (const auto& [key, value] : settings.config) {
    if (key == "session.intra_op.allow_spinning") {
      check(api().SetGlobalSpinControl(options.get(), value == "0" ? 0 : 1));
    } else if (key == "session.set_denormal_as_zero" && value == "1") {
      check(api().SetGlobalDenormalAsZero(options.get()));
    }
  }
  const std::int64_t threads_before = platform::thread_count();
  environment_ = create<OrtEnv>(api().CreateEnvWithGlobalThreadPools, LogLevel::kError, "ortbench",
                                options.get());
  pool_threads_ = platform::thread_count() - threads_before;
  check(api().DisableTelemetryEvents(handle()));
}

void Environment::set_verbose(bool verbose) const {
  const LogLevel level = verbose ? LogLevel::kVerbose : LogLevel::kError;
  check(api().UpdateEnvWithCustomLogLevel(handle(), level));
}

void Environment::register_plugin(const std::string& name, const std::string& library) {
  if (plugins_.count(name) != 0) return;
  const auto path = platform::native_path(library);
  const NewerApi& newer = newer_api("plugin providers");
  check(newer.RegisterExecutionProviderLibrary(handle(), name.c_str(), path.c_str()));
  plugins_.insert(name);
}

std::vector<Device> Environment::devices() const {
  if (!has_newer_api()) return {};
  const NewerApi& newer = newer_api("listing devices");
  Devices handles = nullptr;
  std::vector<Device> found(get<std::size_t>(newer.GetEpDevices, handle(), &handles));
  for (std::size_t i = 0; i < found.size(); ++i) found[i] = describe(newer, handles[i]);
  return found;
}

std::string kept_log() {
  const std::scoped_lock lock(process_log().mutex);
  return process_log().text;
}

std::vector<std::string> built_in_providers() {
  char** names = nullptr;
  const int count = get<int>(api().GetAvailableProviders, &names);
  std::vector<std::string> found(names, names + count);
  check(api().ReleaseAvailableProviders(names, count));
  return found;
}

}  // namespace ortbench::ort

#include "nvidia/monitor.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <exception>
#include <stdexcept>
#include <thread>
#include <vector>

#include "nvidia/stream.hpp"
#include "platform/platform.hpp"

namespace ortbench::nvidia {
namespace {

constexpr std::chrono::milliseconds kPollInterval{2};
constexpr std::int64_t kStateIntervalNs = 100'000'000;
constexpr std::size_t kMinEnergyTicks = 3;
constexpr unsigned kMaxProcesses = 256;

template <class Function, class... Arguments>
bool try_call(Function function, Arguments... arguments) {
  return function != nullptr && function(arguments...) == NvmlResult::kSuccess;
}

class Monitor {
 public:
  explicit Monitor(int device) {
    try {
      void* library = platform::load_library(platform::kNvml);
#define ORTBENCH_FIND(name, ...) \
  nvml_.name = reinterpret_cast<decltype(nvml_.name)>(platform::find_symbol(library, #name));
      ORTBENCH_NVML_FUNCTIONS(ORTBENCH_FIND)
#undef ORTBENCH_FIND
      // NVML numbers devices differently from CUDA, so the device is looked up by its PCI bus id.
      is_open_ = try_call(nvml_.nvmlInit_v2) &&
                 try_call(nvml_.nvmlDeviceGetHandleByPciBusId_v2, bus_id_of(device).c_str(), &gpu_);
    } catch (const std::runtime_error&) {
      is_open_ = false;
    }
  }

  [[nodiscard]] bool is_open() const { return is_open_; }

  // The energy counter updates only every 20 to 100 ms, so this records the time of each update.
  void poll() {
    Counter millijoules = 0;
    if (try_call(nvml_.nvmlDeviceGetTotalEnergyConsumption, gpu_, &millijoules)) {
      if (counter_ != 0 && millijoules != counter_) {
        ticks_.emplace_back(platform::now_ns(), millijoules);
      }
      counter_ = millijoules;
    }
  }

  // An idle GPU lowers its clocks, so this must be called while the GPU is busy.
  void read_state() {
    read_number("clock_mhz", nvml_.nvmlDeviceGetClockInfo, Clock::kCores);
    read_number("memory_clock_mhz", nvml_.nvmlDeviceGetClockInfo, Clock::kMemory);
    read_number("celsius", nvml_.nvmlDeviceGetTemperature, Sensor::kGpu);
    Counter reasons = 0;
    if (try_call(nvml_.nvmlDeviceGetCurrentClocksEventReasons, gpu_, &reasons) ||
        try_call(nvml_.nvmlDeviceGetCurrentClocksThrottleReasons, gpu_, &reasons)) {
      reading_.numbers["throttle_bits"] = static_cast<std::int64_t>(reasons);
    }
    std::vector<GpuProcess> processes(kMaxProcesses);
    unsigned count = kMaxProcesses;
    if (try_call(nvml_.nvmlDeviceGetComputeRunningProcesses_v3, gpu_, &count, processes.data())) {
      processes.resize(count);
      for (const GpuProcess& each : processes) {
        const auto bytes = each.bytes == kNotAvailable ? -1 : static_cast<std::int64_t>(each.bytes);
        std::int64_t& peak = reading_.bytes_by_process.try_emplace(each.pid, bytes).first->second;
        peak = std::max(peak, bytes);
      }
    }
  }

  Reading finish() {
    std::array<char, 128> text{};
    const auto capacity = static_cast<unsigned>(text.size() - 1);
    if (try_call(nvml_.nvmlDeviceGetName, gpu_, text.data(), capacity)) {
      reading_.texts["name"] = text.data();
    }
    if (try_call(nvml_.nvmlSystemGetDriverVersion, text.data(), capacity)) {
      reading_.texts["driver"] = text.data();
    }
    read_number("max_clock_mhz", nvml_.nvmlDeviceGetMaxClockInfo, Clock::kCores);
    if (ticks_.size() >= kMinEnergyTicks && ticks_.back().second > ticks_.front().second) {
      const auto millijoules = static_cast<double>(ticks_.back().second - ticks_.front().second);
      const auto ns = static_cast<double>(ticks_.back().first - ticks_.front().first);
      reading_.numbers["milliwatts"] = std::llround(millijoules * 1e9 / ns);
    }
    return reading_;
  }

 private:
  template <class Function, class Kind>
  void read_number(const char* name, Function function, Kind kind) {
    unsigned value = 0;
    if (try_call(function, gpu_, kind, &value)) reading_.numbers[name] = value;
  }

  Nvml nvml_{};
  nvmlDevice_st* gpu_ = nullptr;
  bool is_open_ = false;
  Counter counter_ = 0;
  std::vector<std::pair<std::int64_t, Counter>> ticks_;
  Reading reading_;
};

}  // namespace

Reading watch(int device, const std::function<void()>& work) {
  Monitor monitor(device);
  if (!monitor.is_open()) return {};
  std::atomic<bool> is_done{false};
  std::thread poller([&] {
    std::int64_t next_state = 0;
    do {
      std::this_thread::sleep_for(kPollInterval);
      monitor.poll();
      if (platform::now_ns() >= next_state) {
        monitor.read_state();
        next_state = platform::now_ns() + kStateIntervalNs;
      }
    } while (!is_done);
  });
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  is_done = true;
  poller.join();
  if (failure) std::rethrow_exception(failure);
  return monitor.finish();
}

}  // namespace ortbench::nvidia

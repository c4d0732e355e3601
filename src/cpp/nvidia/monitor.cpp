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
constexpr std::size_t kFewestTicks = 3;
constexpr unsigned kMostProcesses = 256;

template <class Function, class... Arguments>
bool answers(Function function, Arguments... arguments) {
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
      // NVML numbers devices in its own way, so the bus is what tells them apart.
      is_open_ = answers(nvml_.nvmlInit_v2) &&
                 answers(nvml_.nvmlDeviceGetHandleByPciBusId_v2, bus_id_of(device).c_str(), &gpu_);
    } catch (const std::runtime_error&) {
      is_open_ = false;
    }
  }

  [[nodiscard]] bool is_open() const { return is_open_; }

  // The energy counter moves only every 20 to 100 ms, so the moments at which it does are noted.
  void poll() {
    Counter millijoules = 0;
    if (answers(nvml_.nvmlDeviceGetTotalEnergyConsumption, gpu_, &millijoules)) {
      if (counter_ != 0 && millijoules != counter_) {
        ticks_.emplace_back(platform::now_ns(), millijoules);
      }
      counter_ = millijoules;
    }
  }

  // An idle GPU clocks down, so this is called while it works.
  void read_state() {
    read_number("clock_mhz", nvml_.nvmlDeviceGetClockInfo, Clock::kCores);
    read_number("memory_clock_mhz", nvml_.nvmlDeviceGetClockInfo, Clock::kMemory);
    read_number("celsius", nvml_.nvmlDeviceGetTemperature, Sensor::kGpu);
    Counter reasons = 0;
    if (answers(nvml_.nvmlDeviceGetCurrentClocksEventReasons, gpu_, &reasons) ||
        answers(nvml_.nvmlDeviceGetCurrentClocksThrottleReasons, gpu_, &reasons)) {
      reading_.numbers["throttle_bits"] = static_cast<std::int64_t>(reasons);
    }
    std::vector<GpuProcess> processes(kMostProcesses);
    unsigned count = kMostProcesses;
    if (answers(nvml_.nvmlDeviceGetComputeRunningProcesses_v3, gpu_, &count, processes.data())) {
      processes.resize(count);
      for (const GpuProcess& each : processes) {
        const auto bytes = each.bytes == kNotAvailable ? -1 : static_cast<std::int64_t>(each.bytes);
        std::int64_t& most = reading_.bytes_by_process.try_emplace(each.pid, bytes).first->second;
        most = std::max(most, bytes);
      }
    }
  }

  Reading finish() {
    std::array<char, 128> text{};
    const auto room = static_cast<unsigned>(text.size() - 1);
    if (answers(nvml_.nvmlDeviceGetName, gpu_, text.data(), room)) {
      reading_.texts["name"] = text.data();
    }
    if (answers(nvml_.nvmlSystemGetDriverVersion, text.data(), room)) {
      reading_.texts["driver"] = text.data();
    }
    read_number("max_clock_mhz", nvml_.nvmlDeviceGetMaxClockInfo, Clock::kCores);
    if (ticks_.size() >= kFewestTicks && ticks_.back().second > ticks_.front().second) {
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
    if (answers(function, gpu_, kind, &value)) reading_.numbers[name] = value;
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

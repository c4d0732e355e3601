// A fake NVML for a GPU that draws 250 W, and whose energy counter updates every 50 ms.
#include <nvml.h>
#include <unistd.h>

#include <chrono>
#include <cstring>

#include "script.hpp"

namespace {

char second_gpu = 0;

template <class Value>
nvmlReturn_t answer(const char* function, Value* into, unsigned long long value) {
  if (is_failing(function)) return NVML_ERROR_NOT_SUPPORTED;
  *into = static_cast<Value>(value);
  return NVML_SUCCESS;
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlInit_v2() {
  return is_failing("nvmlInit") ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* bus, nvmlDevice_t* gpu) {
  const bool is_second = std::string(bus) == "0000:0b:00.0";
  *gpu = is_second ? reinterpret_cast<nvmlDevice_t>(&second_gpu) : nullptr;
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t gpu, char* text, unsigned) {
  std::strcpy(text, gpu == nullptr ? "First GPU" : "Second GPU");
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlSystemGetDriverVersion(char* text, unsigned) {
  std::strcpy(text, "580.1");
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t, nvmlClockType_t type, unsigned* mhz) {
  return answer("Clock", mhz, type == NVML_CLOCK_SM ? std::stoul(scripted("MHZ", "1980")) : 3200);
}
nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t, nvmlClockType_t, unsigned* mhz) {
  return answer("Clock", mhz, 1980);
}
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t, nvmlTemperatureSensors_t, unsigned* celsius) {
  return answer("Temperature", celsius, 61);
}
// Older drivers have only this name for nvmlDeviceGetCurrentClocksEventReasons.
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t, unsigned long long* bits) {
  return answer("Reasons", bits, std::stoul(scripted("THROTTLE_BITS", "0")));
}
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t, unsigned long long* millijoules) {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  const auto ticks = static_cast<unsigned long long>(now / std::chrono::milliseconds(50));
  return answer("Energy", millijoules, ticks * 50 * 250);
}
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t, unsigned* count,
                                                     nvmlProcessInfo_t* processes) {
  const std::string kind = scripted("PROCESSES");
  const auto own = static_cast<unsigned>(getpid());
  processes[0] = {kind == "hidden" ? own + 1'000'000 : own, 700'000'000, 0, 0};
  processes[1] = {1, 5'000'000'000, 0, 0};
  return answer("Processes", count, kind == "shared" ? 2 : 1);
}
}

// The parts of CUDA's driver API and of NVML that we call. Both libraries come with the driver and
// are loaded at run time. tests/cpp/check_nvidia.cpp checks every declaration against NVIDIA's
// headers.
#pragma once

#include <cstddef>

struct CUctx_st;
struct CUevent_st;
struct CUstream_st;
struct nvmlDevice_st;

namespace ortbench::nvidia {

enum class CudaResult : int { kSuccess = 0 };
enum class Attribute : int { kL2Bytes = 38, kCapabilityMajor = 75, kCapabilityMinor = 76 };
enum class NvmlResult : int { kSuccess = 0 };
enum class Clock : int { kCores = 1, kMemory = 2 };
enum class Sensor : int { kGpu = 0 };

using Address = unsigned long long;
using Counter = unsigned long long;
constexpr unsigned kNonBlockingStream = 1;
constexpr Counter kNotAvailable = ~0ULL;

struct GpuProcess {
  unsigned pid;
  Counter bytes;
  unsigned gpu_instance;
  unsigned compute_instance;
};

// X(name, parameters...)
// clang-format off
#define ORTBENCH_CUDA_FUNCTIONS(X)                                           \
  X(cuCtxSetCurrent, CUctx_st*)                                              \
  X(cuDeviceGet, int*, int)                                                  \
  X(cuDeviceGetAttribute, int*, Attribute, int)                              \
  X(cuDeviceGetPCIBusId, char*, int, int)                                    \
  X(cuDevicePrimaryCtxRetain, CUctx_st**, int)                               \
  X(cuDriverGetVersion, int*)                                                \
  X(cuEventCreate, CUevent_st**, unsigned)                                   \
  X(cuEventElapsedTime, float*, CUevent_st*, CUevent_st*)                    \
  X(cuEventRecord, CUevent_st*, CUstream_st*)                                \
  X(cuGetErrorName, CudaResult, const char**)                                \
  X(cuInit, unsigned)                                                        \
  X(cuMemAlloc_v2, Address*, std::size_t)                                    \
  X(cuMemcpyDtoHAsync_v2, void*, Address, std::size_t, CUstream_st*)         \
  X(cuMemcpyHtoDAsync_v2, Address, const void*, std::size_t, CUstream_st*)   \
  X(cuMemsetD8Async, Address, unsigned char, std::size_t, CUstream_st*)      \
  X(cuStreamCreate, CUstream_st**, unsigned)                                 \
  X(cuStreamSynchronize, CUstream_st*)

#define ORTBENCH_NVML_FUNCTIONS(X)                                                     \
  X(nvmlDeviceGetClockInfo, nvmlDevice_st*, Clock, unsigned*)                          \
  X(nvmlDeviceGetComputeRunningProcesses_v3, nvmlDevice_st*, unsigned*, GpuProcess*)   \
  X(nvmlDeviceGetCurrentClocksEventReasons, nvmlDevice_st*, Counter*)                  \
  X(nvmlDeviceGetCurrentClocksThrottleReasons, nvmlDevice_st*, Counter*)               \
  X(nvmlDeviceGetHandleByPciBusId_v2, const char*, nvmlDevice_st**)                    \
  X(nvmlDeviceGetMaxClockInfo, nvmlDevice_st*, Clock, unsigned*)                       \
  X(nvmlDeviceGetName, nvmlDevice_st*, char*, unsigned)                                \
  X(nvmlDeviceGetTemperature, nvmlDevice_st*, Sensor, unsigned*)                       \
  X(nvmlDeviceGetTotalEnergyConsumption, nvmlDevice_st*, Counter*)                     \
  X(nvmlInit_v2, void)                                                                 \
  X(nvmlSystemGetDriverVersion, char*, unsigned)
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define ORTBENCH_DECLARE(name, ...) CudaResult (*name)(__VA_ARGS__);
struct Cuda {
  ORTBENCH_CUDA_FUNCTIONS(ORTBENCH_DECLARE)
};
#undef ORTBENCH_DECLARE

// A function that the driver lacks is null.
#define ORTBENCH_DECLARE(name, ...) NvmlResult (*name)(__VA_ARGS__);
struct Nvml {
  ORTBENCH_NVML_FUNCTIONS(ORTBENCH_DECLARE)
};
#undef ORTBENCH_DECLARE
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace ortbench::nvidia

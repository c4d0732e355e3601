// Compiles only if our declarations of CUDA's driver API and of NVML agree with NVIDIA's headers.
#include <cuda.h>
#include <nvml.h>

#include <cstddef>
#include <type_traits>

#include "nvidia/api.hpp"
#include "official.hpp"

using namespace ortbench::nvidia;

SAME_TYPE(CudaResult, CUresult);
SAME_TYPE(Attribute, CUdevice_attribute);
SAME_TYPE(NvmlResult, nvmlReturn_t);
SAME_TYPE(Clock, nvmlClockType_t);
SAME_TYPE(Sensor, nvmlTemperatureSensors_t);
SAME_TYPE(GpuProcess, nvmlProcessInfo_t);

#define CHECK(Table, name)                                                                \
  static_assert(std::is_same_v<decltype(&::name), Official<decltype(Table::name)>::Type>, \
                #name " has another signature");
#define CHECK_CUDA(name, ...) CHECK(Cuda, name)
#define CHECK_NVML(name, ...) CHECK(Nvml, name)
ORTBENCH_CUDA_FUNCTIONS(CHECK_CUDA)
ORTBENCH_NVML_FUNCTIONS(CHECK_NVML)

#define SAME_VALUE(ours, theirs) static_assert(static_cast<int>(ours) == (theirs))
SAME_VALUE(CudaResult::kSuccess, CUDA_SUCCESS);
SAME_VALUE(Attribute::kL2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
SAME_VALUE(Attribute::kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME_VALUE(Attribute::kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME_VALUE(kNonBlockingStream, CU_STREAM_NON_BLOCKING);
SAME_VALUE(NvmlResult::kSuccess, NVML_SUCCESS);
SAME_VALUE(Clock::kCores, NVML_CLOCK_SM);
SAME_VALUE(Clock::kMemory, NVML_CLOCK_MEM);
SAME_VALUE(Sensor::kGpu, NVML_TEMPERATURE_GPU);
static_assert(kNotAvailable == static_cast<Counter>(NVML_VALUE_NOT_AVAILABLE));
static_assert(offsetof(GpuProcess, pid) == offsetof(nvmlProcessInfo_t, pid));
static_assert(offsetof(GpuProcess, bytes) == offsetof(nvmlProcessInfo_t, usedGpuMemory));

// A fake CUDA driver whose device memory is host memory, and whose clock advances only as scripted.
// Copies stay queued until the stream is synchronised or runs a model, so a missing wait gives
// wrong answers.
#include <cuda.h>

#include <cstring>
#include <functional>
#include <vector>

#include "script.hpp"

struct CUevent_st {
  double milliseconds = 0;
  bool is_done = false;
};

namespace {

double clock_ms = 0;
std::vector<std::function<void()>> queued;

void drain() {
  for (const auto& work : queued) work();
  queued.clear();
}

CUresult queue(const char* function, std::function<void()> work) {
  if (is_failing(function)) return CUDA_ERROR_ILLEGAL_ADDRESS;
  queued.push_back(std::move(work));
  return CUDA_SUCCESS;
}

CUresult queue_copy(const char* function, void* to, const void* from, size_t bytes) {
  return queue(function, [=] {
    std::memcpy(to, from, bytes);
    clock_ms += static_cast<double>(bytes) / 1e6;  // a nanosecond for each byte
  });
}

}  // namespace

extern "C" {

// The stand-in runtime calls this before it runs a model on our stream.
void stand_in_compute() {
  drain();
  clock_ms += std::stod(scripted("COMPUTE_MS", "2"));
}

CUresult cuInit(unsigned) { return is_failing("cuInit") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult result, const char** name) {
  *name = result == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_ILLEGAL_ADDRESS";
  return CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* version) {
  *version = std::stoi(scripted("DRIVER", "13000"));
  return CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* device, int number) {
  *device = number;
  return number < 2 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE ? 4096 : 0;
  const int capability = std::stoi(scripted("CAPABILITY", "90"));
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = capability / 10;
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) *value = capability % 10;
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetPCIBusId(char* text, int, CUdevice device) {
  std::strcpy(text, device == 0 ? "0000:0a:00.0" : "0000:0b:00.0");
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext*, CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream* stream, unsigned) {
  *stream = reinterpret_cast<CUstream>(&queued);
  return CUDA_SUCCESS;
}
CUresult cuStreamSynchronize(CUstream) {
  drain();
  return is_failing("cuStreamSynchronize") ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}
CUresult cuEventCreate(CUevent* event, unsigned) {
  *event = new CUevent_st();
  return CUDA_SUCCESS;
}
CUresult cuEventRecord(CUevent event, CUstream) {
  event->is_done = false;
  return queue("cuEventRecord", [=] { *event = {clock_ms, true}; });
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  *milliseconds = static_cast<float>(end->milliseconds - start->milliseconds);
  return start->is_done && end->is_done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return queue_copy("cuMemcpyHtoDAsync", reinterpret_cast<void*>(to), from, bytes);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  if (!scripted("COUNTS_COPIES").empty()) note("download " + std::to_string(bytes));
  return queue_copy("cuMemcpyDtoHAsync", to, reinterpret_cast<void*>(from), bytes);
}
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  *address = reinterpret_cast<CUdeviceptr>(std::malloc(bytes));
  return CUDA_SUCCESS;
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream) {
  note("memset " + std::to_string(bytes));
  return queue("cuMemsetD8Async", [=] {
    std::memset(reinterpret_cast<void*>(to), value, bytes);
    clock_ms += 100;
  });
}
}

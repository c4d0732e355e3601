#include "nvidia/stream.hpp"

#include <cmath>

#include "platform/failure.hpp"
#include "platform/platform.hpp"

namespace ortbench::nvidia {
namespace {

Cuda load_driver() {
  const auto missing = [](const std::string& cause) {
    return Failure(Cause::kSetup, "no usable NVIDIA driver was found (" + cause +
                                      "); install one, or run on a machine with an NVIDIA GPU");
  };
  void* library = nullptr;
  try {
    library = platform::load_library(platform::kCudaDriver);
  } catch (const std::runtime_error& error) {
    throw missing(error.what());
  }
  Cuda loaded{};
#define ORTBENCH_FIND(name, ...)                                                                \
  loaded.name = reinterpret_cast<decltype(loaded.name)>(platform::find_symbol(library, #name)); \
  if (loaded.name == nullptr) throw missing("it lacks " #name);
  ORTBENCH_CUDA_FUNCTIONS(ORTBENCH_FIND)
#undef ORTBENCH_FIND
  if (const CudaResult result = loaded.cuInit(0); result != CudaResult::kSuccess) {
    const char* name = nullptr;
    loaded.cuGetErrorName(result, &name);
    throw missing(name == nullptr ? "it does not start" : name);
  }
  return loaded;
}

const Cuda& cuda() {
  static const Cuda loaded = load_driver();
  return loaded;
}

void check(CudaResult result, const char* action) {
  if (result == CudaResult::kSuccess) return;
  const char* name = nullptr;
  cuda().cuGetErrorName(result, &name);
  throw Failure(Cause::kProvider, std::string("CUDA failed while ") + action + " (" +
                                      (name == nullptr ? "an unknown error" : name) + ")");
}

int device_numbered(int number) {
  int device = 0;
  check(cuda().cuDeviceGet(&device, number), "finding the device");
  return device;
}

}  // namespace

int driver_version() {
  int version = 0;
  check(cuda().cuDriverGetVersion(&version), "reading the driver's version");
  return version;
}

std::vector<std::int64_t> compute_capabilities() {
  constexpr const char* kAction = "reading the device's generation";
  std::vector<std::int64_t> found;
  int device = 0;
  while (cuda().cuDeviceGet(&device, static_cast<int>(found.size())) == CudaResult::kSuccess) {
    int major = 0;
    int minor = 0;
    check(cuda().cuDeviceGetAttribute(&major, Attribute::kCapabilityMajor, device), kAction);
    check(cuda().cuDeviceGetAttribute(&minor, Attribute::kCapabilityMinor, device), kAction);
    found.push_back((10 * major) + minor);
  }
  return found;
}

std::string bus_id_of(int device) {
  std::array<char, 32> text{};
  check(cuda().cuDeviceGetPCIBusId(text.data(), text.size() - 1, device_numbered(device)),
        "finding the device");
  return text.data();
}

Stream::Stream(int device) : device_(device_numbered(device)) {
  // ONNX Runtime uses the primary context too.
  CUctx_st* context = nullptr;
  check(cuda().cuDevicePrimaryCtxRetain(&context, device_), "starting the device");
  check(cuda().cuCtxSetCurrent(context), "starting the device");
  check(cuda().cuStreamCreate(&stream_, kNonBlockingStream), "making a stream");
  for (CUevent_st*& event : events_) check(cuda().cuEventCreate(&event, 0), "making an event");
}

void Stream::upload(void* device, const void* host, std::size_t bytes) const {
  check(cuda().cuMemcpyHtoDAsync_v2(reinterpret_cast<Address>(device), host, bytes, stream_),
        "copying an input");
}

void Stream::download(void* host, const void* device, std::size_t bytes) const {
  check(cuda().cuMemcpyDtoHAsync_v2(host, reinterpret_cast<Address>(device), bytes, stream_),
        "copying an output");
}

void Stream::mark(Mark mark) const {
  check(cuda().cuEventRecord(events_.at(mark), stream_), "recording an event");
}

void Stream::wait() const { check(cuda().cuStreamSynchronize(stream_), "running the model"); }

std::int64_t Stream::ns_between(Mark earlier, Mark later) const {
  float milliseconds = 0;
  check(cuda().cuEventElapsedTime(&milliseconds, events_.at(earlier), events_.at(later)),
        "reading an event");
  return std::llround(static_cast<double>(milliseconds) * 1e6);
}

void Stream::flush_l2() {
  constexpr const char* kAction = "flushing the L2 cache";
  if (flushed_ == 0) {
    check(cuda().cuDeviceGetAttribute(&l2_bytes_, Attribute::kL2Bytes, device_), kAction);
    check(cuda().cuMemAlloc_v2(&flushed_, static_cast<std::size_t>(l2_bytes_)), kAction);
  }
  check(cuda().cuMemsetD8Async(flushed_, 0, static_cast<std::size_t>(l2_bytes_), stream_), kAction);
  wait();
}

}  // namespace ortbench::nvidia
